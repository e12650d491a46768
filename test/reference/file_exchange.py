"""Files that Python and Lanewise hand each other.

file_exchange.py resnet18-timm    caches timm's safetensors file, with timm's own logits
file_exchange.py read FILE...     prints, as JSON, the arrays that Python's libraries find in each file
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from model_cache import download, main, save_manifest


def resnet18_timm(folder: Path) -> None:
    import timm

    from vision_models import photographs

    download("timm/resnet18.a1_in1k", "model.safetensors", folder / "model.safetensors")
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().requires_grad_(False)
    cases = {"photos": {"pixels": np.concatenate(photographs()[:2])}}
    save_manifest(folder, cases, lambda inputs: {"logits": network(torch.from_numpy(inputs["pixels"])).numpy()})


def describe(array: np.ndarray | torch.Tensor) -> dict:
    raw = array.flatten().view(torch.uint8).numpy() if isinstance(array, torch.Tensor) else array
    return {"dtype": str(array.dtype).removeprefix("torch."), "shape": array.shape, "hex": raw.tobytes().hex()}


def read(path: Path) -> object:
    match path.suffix:
        case ".npy":
            return describe(np.load(path))
        case ".png":
            return describe(np.asarray(Image.open(path)))
        case ".csv":
            with path.open(encoding="utf-8", newline="") as file:
                return list(csv.reader(file))
    arrays = np.load(path) if path.suffix == ".npz" else load_file(path)
    return {name: describe(array) for name, array in arrays.items()}


if __name__ == "__main__":
    if sys.argv[1:2] == ["read"]:
        print(json.dumps({Path(name).name: read(Path(name)) for name in sys.argv[2:]}))
    else:
        main({"resnet18-timm": resnet18_timm})
