"""Writes the small files in test/unit/io/vectors with NumPy, safetensors, Pillow, torchvision and PyTorch."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import save_file, save_model
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

VECTORS = Path(__file__).resolve().parents[1] / "unit/io/vectors"
DTYPES = ["float16", "float32", "float64", "bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]
ORIENTATION = 0x0112


def patterned(dtype: str) -> np.ndarray:
    """[2, 3] elements whose bytes test/unit/io/support.js can state without reading a file."""
    index = np.arange(6 * np.dtype(dtype).itemsize)
    return ((index * 37 + 11) % (2 if dtype == "bool" else 256)).astype(np.uint8).view(dtype).reshape(2, 3)


def npy_bytes(array: np.ndarray, version: tuple[int, int]) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


def write_arrays() -> None:
    arrays = {dtype: patterned(dtype) for dtype in DTYPES}
    np.savez(VECTORS / "stored.npz", **arrays)
    swapped = {name: array.byteswap().view(array.dtype.newbyteorder(">")) for name, array in arrays.items()}
    np.savez_compressed(VECTORS / "big-endian-fortran.npz", **{k: np.asfortranarray(v) for k, v in swapped.items()})
    for major in (1, 2, 3):
        (VECTORS / f"version{major}.npy").write_bytes(npy_bytes(arrays["float32"], (major, 0)))
    np.save(VECTORS / "pickled.npy", np.array([{}, None]))

    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 1  # So that a small archive takes the form of a large one.
    np.savez(VECTORS / "zip64.npz", scalar=np.float32(2.5), empty=np.zeros((0, 3), np.int8))
    zipfile.ZIP64_LIMIT = limit

    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    tensors["bfloat16"] = tensors["int16"].clone().view(torch.bfloat16)
    save_file(tensors, VECTORS / "dtypes.safetensors", {"format": "pt"})


def write_tied() -> None:
    model = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.Linear(2, 3, bias=False))
    model[0].weight.data = torch.arange(6.0).reshape(3, 2)
    model[1].weight = model[0].weight
    save_model(model, VECTORS / "tied.safetensors")


def write_images() -> None:
    """Each image's pixels as Pillow reads them go in pixels.npz."""
    y, x = np.mgrid[:12, :20]
    rgba = Image.fromarray(np.stack([12 * x, 20 * y, 255 - 6 * x - 9 * y, 255 - 5 * x], axis=-1).astype(np.uint8))
    images = {
        "rgba.png": rgba,
        "rgb.png": rgba.convert("RGB"),
        "gray.png": rgba.convert("L"),
        "gray-alpha.png": rgba.convert("LA"),
        "palette.png": rgba.convert("RGB").quantize(16),
        "gray.jpg": rgba.convert("L"),
    }
    for name, image in images.items():
        image.save(VECTORS / name)
    rgb = images["rgb.png"]
    rgb.save(VECTORS / "rgb.webp", lossless=True)
    rgb.save(VECTORS / "rgb.avif", quality=100, subsampling="4:4:4")
    rgb.save(VECTORS / "animated.gif", save_all=True, append_images=[rgb.rotate(180)])
    images |= dict.fromkeys(["rgb.webp", "rgb.avif", "animated.gif"])
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        images[f"exif{orientation}.jpg"] = None
        rgba.convert("RGB").save(VECTORS / f"exif{orientation}.jpg", exif=exif, optimize=True)

    def read(name: str, mode: str) -> np.ndarray:
        return np.atleast_3d(ImageOps.exif_transpose(Image.open(VECTORS / name)).convert(mode)).transpose(2, 0, 1)

    pixels = {f"rgb {name}": read(name, "RGB") for name in images}
    pixels |= {"rgba rgba.png": read("rgba.png", "RGBA"), "gray rgb.png": read("rgb.png", "L")}
    np.savez_compressed(VECTORS / "pixels.npz", **pixels)


def write_transforms() -> None:
    """Each key is the JSON of a call: the input, the function and its other arguments."""
    torch.manual_seed(0)
    inputs = {"bytes": torch.randint(0, 256, (3, 11, 14), dtype=torch.uint8), "floats": torch.rand(2, 1, 13, 9)}
    results = dict(inputs)
    for name, image in inputs.items():

        def record(result: torch.Tensor, *call: object, name: str = name) -> None:
            results[json.dumps([name, *call])] = result

        for size in (5, [4, 9], [15, 6]):
            for mode in ("bilinear", "bicubic", "nearest"):
                resized = transforms.resize(image.float(), size, InterpolationMode(mode))
                # torchvision's own uint8 path rounds between its two passes, on some processors only.
                result = resized if image.is_floating_point() else resized.round().clamp(0, 255).byte()
                record(result, "resize", size, {"interpolation": mode})
        record(transforms.resize(image, 6, max_size=7), "resize", 6, {"maxSize": 7})
        record(transforms.resize(image, 5, antialias=False), "resize", 5, {"antialias": False})
        for size in (4, 6, [5, 8], [14, 4], [16, 17]):
            record(transforms.center_crop(image, size), "centerCrop", size)
        record(transforms.crop(image, -1, 6, 4, 9), "crop", -1, 6, 4, 9)
        record(transforms.hflip(image), "hflip")
        record(transforms.vflip(image), "vflip")
        floats = transforms.to_dtype(image, torch.float32, scale=True)
        record(floats, "toFloat")
        mean, std = [0.485, 0.456, 0.406][: image.shape[-3]], [0.229, 0.224, 0.225][: image.shape[-3]]
        record(transforms.normalize(floats, mean, std), "normalize", mean, std)
    np.savez_compressed(VECTORS / "transforms.npz", **{key: result.numpy() for key, result in results.items()})


if __name__ == "__main__":
    VECTORS.mkdir(exist_ok=True)
    write_arrays()
    write_tied()
    write_images()
    write_transforms()
