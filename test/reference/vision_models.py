"""ImageNet classifiers, in float and as onnxruntime's static quantizer writes them."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
import timm
import torch
from onnxruntime import quantization
from PIL import Image, ImageOps

from model_cache import ROOT, Recipe, build, export, main, save_cases

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def preprocess(image: Image.Image) -> np.ndarray:
    """The centre square of a photograph, as a normalized [1, 3, 224, 224] batch."""
    pixels = np.asarray(ImageOps.fit(image.convert("RGB"), (224, 224), Image.Resampling.BICUBIC), np.float32)
    return np.ascontiguousarray(((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None])


def photographs() -> list[np.ndarray]:
    """The examples' cat, then other photographs that ship inside scikit-image."""
    others = [Image.fromarray(getattr(skimage.data, name)()) for name in ("coffee", "rocket", "astronaut", "camera")]
    return [preprocess(image) for image in [Image.open(ROOT / "examples/data/cat.jpg"), *others]]


def save_photograph_cases(folder: Path) -> None:
    photos = photographs()
    save_cases(folder, {"photo": {"pixels": photos[0]}, "batch3": {"pixels": np.concatenate(photos[1:4])}})


def export_for_photographs(folder: Path, network: torch.nn.Module, output: str = "logits") -> None:
    example = {"pixels": np.concatenate(photographs()[:2])}
    export(folder, network, example, [output], dynamic_shapes=({0: torch.export.Dim("batch")},))
    save_photograph_cases(folder)


def settle(network: torch.nn.Module) -> torch.nn.Module:
    """Gives a random network activations of ordinary size, so that its outputs can show a wrong answer."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            # With most units active, a rounding error does not grow from layer to layer.
            torch.nn.init.uniform_(layer.bias, 1.0, 2.0)
    with torch.no_grad():
        network.train()(torch.from_numpy(np.concatenate(photographs())))
    return network


def untrained(architecture: str, folder: Path, **options) -> None:
    torch.manual_seed(0)
    export_for_photographs(folder, settle(timm.create_model(architecture, **options)))


def pretrained(checkpoint: str, folder: Path) -> None:
    export_for_photographs(folder, timm.create_model(checkpoint, pretrained=True))
    classes = timm.data.ImageNetInfo()
    (folder / "labels.json").write_text(json.dumps([classes.index_to_description(index) for index in range(1000)]))


def quantized(name: str, folder: Path) -> None:
    class Calibration(quantization.CalibrationDataReader):
        feeds = ({"pixels": photo} for photo in photographs())

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(
        build(name, RECIPES[name]) / "model.onnx",
        folder / "model.onnx",
        Calibration(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    save_photograph_cases(folder)


RECIPES: dict[str, Recipe] = {
    "resnet18": partial(pretrained, "resnet18.a1_in1k"),
    "resnet50": partial(pretrained, "resnet50.a1_in1k"),
    "resnet50-random": partial(untrained, "resnet50", zero_init_last=False),
    "mobilenetv2": partial(untrained, "mobilenetv2_100"),
    "mobilenetv2-published": partial(pretrained, "mobilenetv2_100.ra_in1k"),
    **{
        f"{name}-int8": partial(quantized, name)
        for name in ("resnet50", "resnet50-random", "mobilenetv2", "mobilenetv2-published")
    },
}

if __name__ == "__main__":
    main(RECIPES)
