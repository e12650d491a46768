"""QDQ and dynamically quantized layers.

Scales are powers of two wherever a result is used again. onnxruntime's float arithmetic is then exact, and integer
kernels must give the very same codes, ties included.
"""

from graph_builder import END, Graph, Value, is_image, replaced
from graph_layers import epilogue

Parameters = tuple[float, str, int | None]


def some_parameters(g: Graph) -> Parameters:
    """A scale, a type and a zero point, which uint8 may leave out."""
    dtype, zero = g.pick(("uint8", 128), ("uint8", 100), ("uint8", 0), ("uint8", None), ("int8", 0), ("int8", -20))
    return g.vary(1 / 8, 1 / 16, 1 / 32, 1 / 64), dtype, zero


def requantized(g: Graph, x: Value, parameters: Parameters) -> Value:
    scale, dtype, zero = parameters
    point = None if zero is None else g.constant(dtype, (), [zero])
    codes = g.op("QuantizeLinear", x, scale, point, dtype=dtype)
    return g.op("DequantizeLinear", codes, scale if g.chance(0.95) else 2 * scale, point, dtype="float")


def quantized_weight(g: Graph, dims: tuple[int, ...], channel_axis: int) -> Value:
    dtype, middle = g.pick(("int8", 0), ("int8", 0), ("int8", 3), ("uint8", 128))
    axis = g.pick(None, None, channel_axis, channel_axis, g.pick(*range(-len(dims), len(dims))))
    shape = () if axis is None else (dims[axis],)
    scale = g.constant("float", shape, [g.weights.choice([1 / 128, 1 / 256]) for _ in range(shape[0] if shape else 1)])
    zero = None if middle == 0 and g.chance(0.3) else g.integers(dtype, shape, middle - (middle != 0), middle)
    if zero and g.chance(0.15):
        codes = g.op("QuantizeLinear", g.weight(dims, -0.4, 0.4), scale, zero, dims=dims, dtype=dtype, axis=axis)
    else:
        codes = g.integers(dtype, dims, *((-128, 127) if dtype == "int8" else (0, 255)))
    return g.op("DequantizeLinear", codes, scale, zero, dims=dims, dtype="float", axis=axis)


def quantized_bias(g: Graph, width: int) -> Value | None:
    """A whole number of the sums' units, to which a fused kernel rounds it."""
    if g.chance(0.3):
        return None
    if g.chance(0.3):
        return g.constant("float", (width,), [g.weights.randint(-64, 64) / 64 for _ in range(width)])
    return g.op("DequantizeLinear", g.integers("int32", (width,), -300, 300), 1 / 256, dtype="float")


def exact_operator(g: Graph, x: Value) -> Value:
    kind = g.pick("product", "product", "convolution", "convolution", "add", "move", "concat", "clamp")
    width, spatial = x.dims[-1], x.rank - 2
    if kind == "convolution" and is_image(x):
        channels, size = x.dims[1], g.pick(1, 3)
        groups = g.pick(1, channels)
        weight = quantized_weight(g, (channels, channels // groups, *[size] * spatial), 0)
        pads = [size // 2] * 2 * spatial
        return g.op("Conv", x, weight, quantized_bias(g, channels), dims=x.dims, group=groups, pads=pads)
    if kind in ("product", "convolution") and g.has_width(x):
        if x.rank == 2 and g.chance(0.6):
            transposed = g.pick(0, 1)
            operands = x, quantized_weight(g, (width, width), 1 - transposed), quantized_bias(g, width)
            return g.op("Gemm", *operands, dims=x.dims, transB=transposed, alpha=g.vary(1.0, 1.0, 1.0, 0.5))
        return g.op("MatMul", x, quantized_weight(g, (width, width), 1), dims=x.dims)
    if kind == "add":
        return g.either_way(g.pick("Add", "Add", "Mul"), x, requantized(g, g.partner(x), some_parameters(g)))
    if kind == "move" and is_image(x):
        return g.op("MaxPool", x, kernel_shape=[2] * spatial, pads=[1] * spatial + [0] * spatial)
    if kind == "move":
        return g.op("Slice", x, [-1], [-END], [g.axis(x)], [-1], dims=x.dims)
    if kind == "concat":
        axis, other = g.axis(x), g.pick(x, None) or requantized(g, g.op("Neg", x), some_parameters(g))
        both = g.op("Concat", x, other, dims=replaced(x.dims, axis, g.size()), axis=axis)
        return g.op("Slice", requantized(g, both, some_parameters(g)), [0], [END], [axis], [2], dims=x.dims)
    return x


def qdq(g: Graph, x: Value) -> Value:
    parameters = some_parameters(g)
    x = requantized(g, x, parameters)
    for _ in range(g.pick(1, 2, 3)):
        y = exact_operator(g, x)
        for _ in range(g.pick(0, 0, 1, 1, 2)):
            y = g.op("Relu", y) if g.chance(0.5) else g.op("Clip", y, *g.pick((-0.3, 0.7), (0.0, 6.0), (None, -0.1)))
        if g.chance(0.1):
            return y
        parameters = parameters if g.chance(0.4) else some_parameters(g)
        x = requantized(g, y, parameters)
    if g.depth == 0 and g.chance(0.5):
        inexact_output(g, x)
    return x


def inexact_output(g: Graph, x: Value) -> None:
    """Any scale, and averages, which may be a code off."""
    if is_image(x) and g.chance(0.5):
        spatial = x.rank - 2
        window = {"kernel_shape": [3] * spatial, "pads": [1] * 2 * spatial, "count_include_pad": g.pick(0, 1)}
        whole = (*x.dims[:2], *[1] * spatial)
        y = g.op("AveragePool", x, **window) if g.chance(0.6) else g.op("GlobalAveragePool", x, dims=whole)
    else:
        y = exact_operator(g, x)
    scale, known = round(g.weights.uniform(0.01, 0.05), 5), len(g.scope.pool)
    result = requantized(g, y, (scale, *some_parameters(g)[1:]))
    del g.scope.pool[known:]
    g.aside[result] = 2.01 * scale


def dynamic(g: Graph, x: Value) -> Value:
    """The weights are within 7 bits, since onnxruntime's sums of pairs saturate on some processors."""
    is_convolution = is_image(x) and g.chance(0.6)
    axis = 1 if is_convolution else -1
    width = x.dims[axis]
    if not (is_convolution or g.has_width(x)):
        return qdq(g, x)
    # Its range comes from the data, and the codes of data that was quantized before would tie.
    source = g.op("Sin", g.op("Add", x, 0.3183)) if g.chance(0.8) else g.op("Exp", g.op("Sin", x))
    codes, scale, zero = g.node("DynamicQuantizeLinear", [source], [("uint8", x.dims), ("float", ()), ("uint8", ())])
    dtype, middle = ("uint8", 64) if is_convolution or g.chance(0.3) else ("int8", 0)
    weight = g.integers(dtype, (width, width, *[1] * (x.rank - 2) * is_convolution), middle - 63, middle + 63)
    zeros = g.pick(zero, zero, zero, zero, None), g.constant(dtype, (), [middle])
    sums = g.op("ConvInteger" if is_convolution else "MatMulInteger", codes, weight, *zeros, dims=x.dims, dtype="int32")
    channel = (width, *[1] * (x.rank - 2) * is_convolution)
    scales = g.weight(g.pick((), (1,), channel, channel), *g.pick(*[(0.002, 0.01)] * 6, (-0.01, 0.01), (0, 0)))
    y = g.either_way("Mul", g.cast(sums, "float"), g.either_way("Mul", scale, scales))
    return epilogue(g, g.either_way("Add", y, g.weight(channel)) if g.chance(0.6) else y, axis)


QUANTIZED_LAYERS = (qdq, qdq, dynamic)
