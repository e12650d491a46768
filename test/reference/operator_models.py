"""Operators and settings that ONNX's own cases leave out, as onnxruntime computes them.

Each model is a row of unconnected nodes. An output's name begins with the title of its node.
"""

import itertools
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from model_cache import main, save_cases

random = np.random.default_rng(0)


def floats(*shape: int, scale: float = 1) -> np.ndarray:
    return (random.standard_normal(shape) * scale).astype(np.float32)


def exactly(*elements, dtype=np.float32) -> np.ndarray:
    return np.array(elements, dtype)


def int32(*elements) -> np.ndarray:
    return np.array(elements, np.int32)


class Row:
    def __init__(self, opset: int):
        self.opset, self.nodes, self.feeds, self.constants, self.results = opset, [], {}, [], []

    def add(self, op: str, *inputs, outputs=(0,), fixed=(), unused=(), **attributes) -> None:
        """The inputs at `fixed` are initializers, and the others are fed. `outputs` are the indices to name.

        Those of them that are `unused` are no outputs of the model.
        """
        domain, _, op_type = op.rpartition(".")
        title = f"{len(self.nodes)} {op_type} {attributes}"
        names = ["" if array is None else f"{len(self.nodes)}.{i}" for i, array in enumerate(inputs)]
        for i, (name, array) in enumerate(zip(names, inputs, strict=True)):
            if i in fixed:
                self.constants.append(numpy_helper.from_array(array, name))
            elif name:
                self.feeds[name] = array
        results = [f"{title} {i}" if i in outputs else "" for i in range(max(outputs) + 1)]
        self.results += [name for i, name in enumerate(results) if name and i not in unused]
        self.nodes.append(helper.make_node(op_type, names, results, title, domain=domain, **attributes))

    def save(self, folder: Path) -> None:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.results]
        graph = helper.make_graph(self.nodes, "row", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
        save_cases(folder, {"all": self.feeds})


def images(folder: Path) -> None:
    row = Row(20)
    x = floats(2, 3, 7, 10)
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    for transform, sizes in itertools.product(transforms, [(2, 3, 16, 25), (2, 3, 5, 4)]):
        how = {"coordinate_transformation_mode": transform}
        inputs = x, None, None, exactly(*sizes, dtype=np.int64)
        for mode in ["linear", "cubic"]:
            row.add("Resize", *inputs, mode=mode, **how)
        for rounding in ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]:
            row.add("Resize", *inputs, nearest_mode=rounding, **how)
    row.add("Resize", x, None, exactly(1, 1, 0.6, 0.7), mode="linear", antialias=1)
    row.add("Resize", x, None, exactly(1, 1, 0.6, 1.75), mode="linear", coordinate_transformation_mode="align_corners")
    row.add("Resize", floats(1, 2, 3, 4, 5), None, exactly(1, 1, 2, 1.5, 3), mode="linear")
    row.add("Resize", int32([2**31 - 1, -5], [7, 2**24 + 1]), None, exactly(2, 3))

    for mode, padding, corners in itertools.product(["linear", "nearest"], ["zeros", "border", "reflection"], [0, 1]):
        how = {"mode": mode, "padding_mode": padding, "align_corners": corners}
        row.add("GridSample", x, floats(2, 5, 6, 2, scale=2), **how)
    row.add("GridSample", x, floats(2, 5, 6, 2), mode="cubic")
    row.add("GridSample", x, floats(2, 5, 6, 2, scale=2), mode="cubic", padding_mode="reflection")
    row.add("GridSample", floats(2, 2, 3, 4, 5), floats(2, 2, 3, 4, 3))
    row.add("AffineGrid", floats(2, 2, 3), exactly(2, 3, 4, 5, dtype=np.int64))

    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
    deformed = floats(2, 4, 7, 10), floats(6, 2, 3, 2), floats(2, 24, 4, 9), floats(6), floats(2, 12, 4, 9)
    row.add("DeformConv", *deformed, group=2, offset_group=2, **window)
    row.add("Col2Im", floats(2, 18, 36), exactly(7, 10, dtype=np.int64), exactly(3, 2, dtype=np.int64), **window)

    boxes = exactly([1, 2, 15, 9], [-6, -4, 5.5, 3], [12, 8, 30, 20], [4, 4, 4.5, 4.25])
    for mode, ratio, transform in itertools.product(["avg", "max"], [0, 2], ["half_pixel", "output_half_pixel"]):
        how = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": transform}
        items = exactly(0, 1, 1, 0, dtype=np.int64)
        row.add("RoiAlign", x, boxes, items, output_height=2, output_width=3, spatial_scale=0.5, **how)
    row.add("MaxRoiPool", x, np.c_[exactly(0, 1, 1, 0), boxes], pooled_shape=[2, 3], spatial_scale=0.5)
    for centered in [0, 1]:
        limits = exactly(20, dtype=np.int64), exactly(0.2), exactly(-0.5)
        row.add("NonMaxSuppression", abs(floats(2, 60, 4)), floats(2, 3, 60), *limits, center_point_box=centered)
    row.save(folder)


def old_resizes(folder: Path) -> None:
    row = Row(10)
    for mode, scales in itertools.product(["nearest", "linear"], [(1, 1, 2, 1.5), (1, 1, 0.6, 0.7)]):
        row.add("Resize", floats(1, 2, 7, 10), exactly(*scales), mode=mode)
    row.add("RoiAlign", floats(1, 2, 7, 10), exactly([1, 2, 8, 5]), exactly(0, dtype=np.int64), output_width=2)
    row.save(folder)


def sequences(folder: Path) -> None:
    row = Row(20)
    cells = [
        ("RNN", 1, {}),
        ("RNN", 1, {"activations": ["LeakyRelu", "Softsign"], "activation_alpha": [0.3]}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.5}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"input_forget": 1}),
        ("LSTM", 4, {"activations": ["HardSigmoid", "Tanh", "Softsign"] * 2}),
    ]
    for (op, gates, how), fixed in itertools.product(cells, [(), (1, 2, 3)]):
        weights = floats(2, gates * 5, 4), floats(2, gates * 5, 5, scale=0.5), floats(2, gates * 10)
        inputs = [floats(6, 3, 4), *weights, int32(6, 1, 4), floats(2, 3, 5)]
        inputs += [floats(2, 3, 5), floats(2, 15)] if op == "LSTM" else []
        outputs = range(3 if op == "LSTM" else 2)
        row.add(op, *inputs, outputs=outputs, fixed=fixed, hidden_size=5, direction="bidirectional", **how)
    row.add("GRU", floats(6, 3, 4), floats(1, 15, 4), floats(1, 15, 5), hidden_size=5, direction="reverse")

    for length, parts, inverse in itertools.product([7, 16, 30], [1, 2], [0, 1]):
        row.add("DFT", floats(2, length, parts), inverse=inverse)
    row.add("DFT", floats(2, 10, 1), np.array(13), onesided=1)
    row.add("DFT", floats(2, 10, 3, 2), np.array(6), np.array(1))
    row.add("STFT", floats(2, 100, 1), np.array(7), floats(20))
    row.add("STFT", floats(1, 100, 1), np.array(16), None, np.array(32), onesided=0)
    row.save(folder)


def add_attention(row: Row) -> None:
    def hidden(length: int = 3, width: int = 32) -> np.ndarray:
        return floats(2, length, width)

    op, projection = "com.microsoft.Attention", (floats(32, 96, scale=0.2), floats(96))
    for mask in [
        None,
        int32(3, 2),
        int32(3, 2, 1, 0),
        int32([1, 1, 1], [0, 1, 1]),
        np.tril(np.ones((2, 3, 3), np.int32)),
    ]:
        row.add(op, hidden(), *projection, mask, num_heads=4)
    row.add(op, hidden(), *projection, None, None, floats(1, 4, 3, 3), num_heads=4, scale=0.5)
    row.add(op, hidden(), *projection, None, floats(2, 2, 4, 5, 8), outputs=(0, 1), num_heads=4, unidirectional=1)
    row.add(op, hidden(), floats(32, 80, scale=0.2), floats(80), num_heads=4, qkv_hidden_sizes=[32, 32, 16])

    op, past = "com.microsoft.MultiHeadAttention", (floats(2, 4, 5, 8), floats(2, 4, 5, 8))
    row.add(op, hidden(), hidden(5), hidden(5, 16), floats(80), int32(5, 2), floats(2, 4, 3, 5), num_heads=4)
    row.add(op, hidden(), *past, floats(96), num_heads=4)
    for length in [1, 3]:
        inputs = hidden(length), hidden(length), hidden(length), None, None, None, *past
        row.add(op, *inputs, outputs=range(3), num_heads=4, unidirectional=1)

    tables = floats(12, 8), floats(12, 8)
    settings = [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.1},
        {"local_window_size": 2},
        {"softcap": 1.5},
        {"smooth_softmax": 1},
    ]
    # The batch, the new tokens, the length of the past, and the last position of each item.
    steps = [(2, 4, 0, (3, 3)), (2, 1, 5, (5, 5)), (1, 3, 5, (7,)), (2, 1, 9, (5, 2))]
    for how, (batch, length, room, lasts) in itertools.product(settings, steps):
        latest = floats(batch, length, 64), floats(batch, length, 32), floats(batch, length, 32)
        is_filled = np.arange(room)[:, None] < (int32(*lasts) + 1 - length)[:, None, None, None]
        past = [floats(batch, 2, room, 16) * is_filled for _ in range(2)]
        inputs = [*latest, *past, int32(*lasts), np.array(max(lasts) + 1, np.int32)]
        inputs += tables if "do_rotary" in how else []
        row.add("com.microsoft.GroupQueryAttention", *inputs, outputs=range(3), num_heads=4, kv_num_heads=2, **how)
    packed = hidden(3, 128), None, None, None, None, int32(2, 2), np.array(3, np.int32), None, None, None
    extras = floats(2, 4, 3, 3), floats(4)
    row.add("com.microsoft.GroupQueryAttention", *packed, *extras, outputs=range(3), num_heads=4, kv_num_heads=2)

    op, places = "com.microsoft.RotaryEmbedding", exactly([0, 4, 2], [9, 10, 11], dtype=np.int64)
    row.add(op, hidden(), places, *tables)
    row.add(op, floats(2, 2, 3, 16), exactly(5, dtype=np.int64), *tables, interleaved=1)
    row.add(op, hidden(3, 64), places, *tables, num_heads=2, rotary_embedding_dim=16)


def microsoft(folder: Path) -> None:
    row = Row(20)
    add_attention(row)
    x, skip, gamma, beta, bias = floats(2, 3, 8), floats(2, 3, 8), floats(8), floats(8), floats(8)
    row.add("com.microsoft.Gelu", x)
    row.add("com.microsoft.BiasGelu", x, bias)
    row.add("com.microsoft.FastGelu", x, bias)
    row.add("com.microsoft.QuickGelu", x)
    row.add("SimplifiedLayerNormalization", x, gamma, epsilon=1e-3)
    row.add("com.microsoft.SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=(0, 3))
    row.add("com.microsoft.SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=(0, 3), epsilon=1e-3)
    ids, flags = int32([4, 0, 2], [1, 1, 3]), int32([1, 1, 0], [1, 0, 0])
    tables = floats(5, 8), floats(4, 8), floats(2, 8)
    row.add("com.microsoft.EmbedLayerNormalization", ids, flags, *tables, gamma, beta, flags, outputs=range(3))
    row.add("com.microsoft.FusedMatMul", x, skip, transB=1, alpha=0.5)
    row.add("com.microsoft.FusedMatMul", floats(8, 2, 3), floats(8, 2, 5), transA=1, transBatchA=1, transBatchB=1)
    row.add("com.microsoft.FusedGemm", x[0], floats(8, 8), bias, activation="LeakyRelu", activation_alpha=0.2)
    convolved = floats(1, 2, 5, 5), floats(8, 2, 3, 3), bias, floats(1, 8, 3, 3)
    row.add("com.microsoft.FusedConv", *convolved, activation="Clip", activation_params=[-1.0, 2.0])
    row.save(folder)


if __name__ == "__main__":
    main(
        {
            "operators-images": images,
            "operators-opset10": old_resizes,
            "operators-sequences": sequences,
            "operators-microsoft": microsoft,
        }
    )
