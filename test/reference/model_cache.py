"""Builds reference models into .cache/models/NAME, where test/models/support.js reads them.

A script passes its recipes to `main`. A recipe fills a folder with model.onnx and calls `save_cases`.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / ".cache" / "models"

Arrays = dict[str, np.ndarray]
Recipe = Callable[[Path], None]


def build(name: str, recipe: Recipe) -> Path:
    """Returns the model's folder, building it first unless it is cached. A failed build leaves nothing behind."""
    folder = MODELS / name
    if not folder.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=MODELS, prefix=".building-") as scratch:
            draft = Path(scratch) / name
            draft.mkdir()
            recipe(draft)
            if not folder.exists():  # Another process may have finished the same model meanwhile.
                draft.rename(folder)
    return folder


def main(recipes: dict[str, Recipe]) -> None:
    """Builds the models that the command line names, or all of them."""
    for name in sys.argv[1:] or recipes:
        if name not in recipes:
            sys.exit(f"no model is named {name}; this script builds {', '.join(recipes)}")
        print(build(name, recipes[name]))


def download(repository: str, file: str, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), target)


def export(folder: Path, module, inputs: Arrays, output_names: list[str], **options) -> None:
    """Exports a PyTorch module as its users would: with the default exporter, which writes external data."""
    import torch

    arguments = tuple(torch.from_numpy(array) for array in inputs.values())
    names = {"input_names": list(inputs), "output_names": output_names}
    program = torch.onnx.export(module.eval(), arguments, verbose=False, **names, **options)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, which hold this machine's paths.
    program.save(folder / "model.onnx", external_data=options.get("external_data", True))


def open_model(folder: Path) -> Callable[[Arrays], Arrays]:
    """A function that runs the folder's model.onnx in onnxruntime."""
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def save_cases(folder: Path, cases: dict[str, Arrays]) -> None:
    """Runs model.onnx in onnxruntime on each case's inputs, and stores both the inputs and the outputs."""
    save_manifest(folder, cases, open_model(folder))


def save_manifest(folder: Path, cases: dict[str, Arrays], run: Callable[[Arrays], Arrays]) -> None:
    manifest = {}
    for case, inputs in cases.items():
        manifest[case] = {
            "inputs": save_arrays(folder, f"{case}.input", inputs),
            "outputs": save_arrays(folder, f"{case}.output", run(inputs)),
        }
    files = sorted(path.name for path in folder.glob("model.onnx?*"))
    (folder / "manifest.json").write_text(json.dumps({"externalData": files, "cases": manifest}, indent=1))


def save_arrays(folder: Path, prefix: str, arrays: Arrays) -> dict[str, dict]:
    """Writes bare little-endian elements, so that every engine can read them without the library under test."""
    entries = {}
    for index, (name, array) in enumerate(arrays.items()):
        file = f"{prefix}{index}.bin"
        array.tofile(folder / file)
        entries[name] = {"dtype": array.dtype.name, "shape": array.shape, "file": file}
    return entries


def load_arrays(folder: Path, entries: dict[str, dict]) -> Arrays:
    return {name: np.fromfile(folder / x["file"], x["dtype"]).reshape(x["shape"]) for name, x in entries.items()}
