"""Writes test/unit/quant/vectors/blocks.npz: blocks of each GGUF format, and what the `gguf` package makes of them.

.cache/venv/bin/python test/reference/block_formats.py
"""

from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize, quantize

FORMATS = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]

# Where each block has a float16. Random bits there would often be infinite or NaN.
HALVES = {
    "Q4_1": [0, 2],
    "Q5_1": [0, 2],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
}

BLOCKS = 5

random = np.random.default_rng(0)
arrays = {}
for name in FORMATS:
    kind = GGMLQuantizationType[name]
    blocks = random.integers(0, 256, (BLOCKS, GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    for at in HALVES.get(name, [0]):
        scales = random.uniform(0.002, 0.01, BLOCKS) * [1, -1, 1, 1e-3, 1]
        blocks[:, at : at + 2] = scales.astype(np.float16).view(np.uint8).reshape(BLOCKS, 2)
    arrays[f"{name.lower()}.blocks"] = blocks
    arrays[f"{name.lower()}.floats"] = dequantize(blocks, kind)

# Multiples of 1/64 below 4 are exact in every float format, and often fall halfway between two codes.
floats = (random.integers(-255, 256, (7, 96)) / 64).astype(np.float32)
floats[1, :32] = 0
floats[2, :2] = [-3.984375, 3.984375]
floats[3, 33:35] = [3.984375, -3.984375]
floats[4] = random.integers(-127, 128, 96) / 64
floats[4, ::32] = 254 / 64
arrays["unquantized"] = floats
for name in ["Q8_0", "Q4_0"]:
    kind = GGMLQuantizationType[name]
    arrays[f"{name.lower()}.rounded"] = dequantize(quantize(floats, kind), kind)

np.savez_compressed(Path(__file__).parent.parent / "unit/quant/vectors/blocks.npz", **arrays)
