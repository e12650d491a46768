"""Small networks, in each form that onnxruntime's quantizer writes."""

import json
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType, matmul_nbits_quantizer
from torch import nn
from torch.nn import functional

from model_cache import Arrays, Recipe, build, main, save_cases, save_manifest
from operator_models import Row


class Medley(nn.Module):
    """One of each layer that the quantizer has a rule for."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 24, 3, stride=2, padding=1)
        self.depthwise = nn.Conv2d(24, 24, 3, padding=1, groups=24)
        self.grouped = nn.Conv2d(24, 24, 3, padding=2, dilation=2, groups=2)
        self.gate = nn.Conv2d(48, 48, 1)
        self.mixer = nn.Linear(16, 40, bias=False)
        self.head = nn.Linear(48, 40)

    def forward(self, x):
        x = functional.max_pool2d(functional.relu6(4 * self.stem(x)), 2)
        branch = functional.leaky_relu(self.grouped(functional.relu6(self.depthwise(x))), 0.1)
        x = functional.avg_pool2d(torch.cat([(x + branch).relu(), branch], 1), 3, stride=2, padding=1)
        x = x * self.gate(x).sigmoid()
        pooled = functional.adaptive_avg_pool2d(x, 1).flatten(1)
        return self.head(pooled), self.mixer(x.flatten(2)).softmax(-1)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(200, 64)
        self.lstm = nn.LSTM(64, 96, bidirectional=True)
        self.head = nn.Linear(192, 200)

    def forward(self, x):
        return self.head(self.lstm(self.embedding(x))[0])


def images(seed: int) -> Arrays:
    return {"x": np.random.default_rng(seed).standard_normal((2, 3, 32, 32), np.float32)}


def tokens(seed: int) -> Arrays:
    return {"x": np.random.default_rng(seed).integers(0, 200, (7, 2))}


def untrained(network, inputs, outputs: list[str], folder: Path) -> None:
    torch.manual_seed(0)
    example = tuple(torch.from_numpy(array) for array in inputs(0).values())
    names = {"input_names": ["x"], "output_names": outputs}
    torch.onnx.export(network().eval(), example, folder / "model.onnx", dynamo=False, opset_version=17, **names)
    save_cases(folder, {"noise": inputs(0)})


def static(form: QuantFormat, activations: QuantType, weights: QuantType, source: Path, target: Path) -> None:
    class Calibration(quantization.CalibrationDataReader):
        feeds = map(images, range(4))

        def get_next(self):
            return next(self.feeds, None)

    types = {"activation_type": activations, "weight_type": weights}
    quantization.quantize_static(source, target, Calibration(), form, per_channel=weights == QuantType.QInt8, **types)


def blockwise(source: Path, target: Path, **options) -> None:
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(onnx.load(source), block_size=32, **options)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def quantized(base: str, inputs, quantize, folder: Path) -> None:
    quantize(build(base, RECIPES[base]) / "model.onnx", folder / "model.onnx")
    # The graph as written: the optimizer would swap a softmax between conversions for a table that rounds otherwise.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    save_manifest(folder, {"noise": inputs(0)}, lambda feeds: dict(zip(names, session.run(names, feeds), strict=True)))


def layers(folder: Path) -> None:
    """The quantized forms of the layers that onnxruntime's optimizer fuses, and tables that are packed into bytes."""
    random, row = np.random.default_rng(0), Row(20)

    def codes(*shape: int, dtype=np.uint8) -> np.ndarray:
        return random.integers(0, 256, shape).astype(dtype)

    def scales(*shape: int) -> np.ndarray:
        return np.asarray(random.uniform(0.001, 0.003, shape), np.float32)

    bias, ids = random.standard_normal(96, np.float32), np.array([[5, 0, 8], [1, 1, 3]], np.int32)
    # Seven bits, since onnxruntime saturates on processors without VNNI.
    projection = codes(2, 3, 32), codes(32, 96, dtype=np.int8) // 2, bias, scales(), scales(96)
    row.add("com.microsoft.QAttention", *projection, np.array([3, 2], np.int32), codes(), fixed=[1], num_heads=4)

    weights = codes(9, 8), codes(4, 8), codes(2, 8), codes(8), codes(8)
    parameters = *(scales() for _ in weights), *(codes() for _ in weights)
    embedded = ids, ids % 2, *weights, np.ones_like(ids), *parameters
    stored = [*range(2, 7), *range(8, 18)]
    row.add("com.microsoft.QEmbedLayerNormalization", *embedded, outputs=range(2), fixed=stored, epsilon=1e-5)

    for bits, zeros in [(4, None), (4, codes(9, 2)), (8, codes(9, 3))]:
        table = codes(9, 6 * bits), ids, scales(9, 3), zeros
        row.add("com.microsoft.GatherBlockQuantized", *table, fixed=[0, 2], bits=bits, block_size=16)
    row.save(folder)


def prose(folder: Path) -> None:
    """GPT-2's tokens for the openings of four chapters of Python's language reference."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    texts = (" ".join(topics[chapter].split()[:400]) for chapter in ("objects", "execmodel", "exceptions", "types"))
    (folder / "tokens.json").write_text(json.dumps([tokenizer(text).input_ids[:256] for text in texts]))


U8, S8 = QuantType.QUInt8, QuantType.QInt8
MEDLEY_FORMS = {
    "qdq-u8s8": partial(static, QuantFormat.QDQ, U8, S8),
    "qdq-s8s8": partial(static, QuantFormat.QDQ, S8, S8),
    "qdq-u8u8": partial(static, QuantFormat.QDQ, U8, U8),
    "operators-u8s8": partial(static, QuantFormat.QOperator, U8, S8),
    "operators-s8s8": partial(static, QuantFormat.QOperator, S8, S8),
    "dynamic": partial(quantization.quantize_dynamic, weight_type=U8),
}
READER_FORMS = {
    "dynamic": partial(quantization.quantize_dynamic, per_channel=True),
    "int4": partial(blockwise, is_symmetric=False, op_types_to_quantize=("MatMul", "Gather")),
    "int4-symmetric": partial(blockwise, is_symmetric=True),
    "int4-qdq": partial(blockwise, is_symmetric=True, quant_format=QuantFormat.QDQ),
}
RECIPES: dict[str, Recipe] = {
    "medley": partial(untrained, Medley, images, ["logits", "shares"]),
    "reader": partial(untrained, Reader, tokens, ["logits"]),
    "quantized-layers": layers,
    "gpt2-prose": prose,
    **{f"medley-{form}": partial(quantized, "medley", images, how) for form, how in MEDLEY_FORMS.items()},
    **{f"reader-{form}": partial(quantized, "reader", tokens, how) for form, how in READER_FORMS.items()},
}

if __name__ == "__main__":
    main(RECIPES)
