"""Layers as exporters spell them, and near misses of them. Each keeps the shape, but for added dimensions of 1."""

import math

from graph_builder import END, FED_SIZES, Graph, Value, is_fixed, is_image, replaced

LOWEST_FLOAT = -3.4028234663852886e38


def nearly(g: Graph, number: float, x: Value) -> Value:
    """Mostly the scalar that a pattern wants. Otherwise another one, a vector, or a scalar that adds a dimension."""
    if g.chance(0.03) and is_fixed(x.dims[-1]):
        return g.weight(x.dims[-1:], number, 1.2 * number)
    rank = g.pick(*[0] * 16, 1, x.rank, min(x.rank + 1, 5))
    return g.constant("float", (1,) * rank, [float(g.vary(*[number] * 20, 1.02 * number, 2 * number))])


def or_other(g: Graph, x: Value) -> Value:
    """Mostly `x`, where a pattern wants the same value again."""
    if g.chance(0.92):
        return x
    if x.rank > 1 and x.dims[-1] == x.dims[-2]:
        return g.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    return g.op("Slice", x, [-1], [-END], [g.axis(x)], [-1], dims=x.dims) if g.chance(0.5) else g.op("Sin", x)


def scaled(g: Graph, x: Value, factor: float) -> Value:
    if g.chance(0.5):
        return g.op("Div", x, nearly(g, 1 / factor, x))
    return g.either_way("Mul", x, nearly(g, factor, x))


def comparison(g: Graph, x: Value) -> Value:
    return g.op(g.vary("Less", "Greater", "LessOrEqual"), x, g.vary(0.137, -0.291), dtype="bool")


def activation(g: Graph, x: Value) -> Value:
    kind = g.pick("plain", "plain", "leaky", "clip", "spelled")
    if kind == "leaky":
        return g.op(g.pick("LeakyRelu", "Elu", "HardSigmoid"), x, alpha=g.vary(0.1, 0.3))
    if kind == "clip":
        return g.op("Clip", x, *g.pick((0.0, 6.0), (g.vary(-0.5, 0.25), None), (None, 0.75), (0.5, -0.5)))
    if kind == "spelled":
        return spelled_activation(g, x)
    newer = ["HardSwish"] * (g.opset >= 14) + ["Gelu"] * (g.opset >= 20)
    return g.op(g.vary("Relu", "Relu", "Sigmoid", "Tanh", "Softplus", "Abs", "Neg", "Erf", "Cos", *newer), x)


def spelled_activation(g: Graph, x: Value) -> Value:
    kind, inner = g.pick("silu", "hard swish", "erf", "tanh"), or_other(g, x)
    if kind == "silu":
        return g.either_way("Mul", x, g.op("Sigmoid", scaled(g, inner, 1.702) if g.chance(0.2) else inner))
    if kind == "hard swish" and g.chance(0.4):
        return g.either_way("Mul", x, g.op("HardSigmoid", inner, alpha=g.vary(1 / 6, 1 / 6, 0.2), beta=0.5))
    if kind == "hard swish":
        shifted = g.either_way("Add", inner, nearly(g, 3, x))
        gate, factor = g.op("Clip", shifted, g.vary(0.0, 0.0, 0.0, 2.5), g.vary(6.0, 6.0, 6.0, 3.5)), 1 / 6
    else:
        if kind == "erf":
            curve = g.op("Erf", scaled(g, inner, math.sqrt(0.5)))
        else:
            cube = g.op("Pow", inner, 3.0) if g.chance(0.6) else g.op("Mul", g.op("Mul", x, x), inner)
            cubic = g.either_way("Add", x, g.either_way("Mul", cube, nearly(g, 0.044715, x)))
            curve = g.op("Tanh", g.either_way("Mul", cubic, nearly(g, math.sqrt(2 / math.pi), x)))
        gate, factor = g.either_way("Add", curve, nearly(g, 1, x)), 0.5
    if g.chance(0.5):
        return scaled(g, g.either_way("Mul", x, gate), factor)
    return g.either_way("Mul", scaled(g, x, factor), gate)


def arithmetic(g: Graph, x: Value) -> Value:
    for _ in range(g.pick(1, 2, 4)):
        kind, other = g.pick("binary", "binary", "binary", "where", "divide", "round", "activation"), g.partner(x)
        if kind == "binary":
            x = g.either_way(g.vary("Add", "Sub", "Mul", "Max", "Min"), x, other)
        elif kind == "where":
            x = g.op("Where", comparison(g, other), *g.pick((x, other), (other, x), (x, 0.0)), dtype="float")
        elif kind == "divide":
            x = g.op("Div", x, g.op("Add", g.op("Abs", other), 0.5))
        elif kind == "round":
            spread = g.op("Add", g.op("Mul", other, 2.7183), 0.3183)
            whole = g.op(g.vary("Floor", "Round"), spread) if g.chance(0.5) else g.cast(spread, "int32")
            x = g.op("Add", x, g.op("Mul", g.cast(whole, "float"), 0.2113))
        else:
            x = activation(g, x)
    return x


def affine(g: Graph, x: Value) -> Value:
    for op in g.pick(("Mul", "Add"), ("Mul", "Add"), ("Mul",), ("Add", "Mul"), ("Mul", "Mul"), ()):
        is_usual = is_fixed(x.dims[-1]) and g.chance(0.8)
        x = g.either_way(op, x, g.weight(x.dims[-1:]) if is_usual else g.partner(x))
    return x


def norm(g: Graph, x: Value) -> Value:
    epsilon = g.vary(1e-2, 1e-3, 0.1)
    if g.opset >= 17 and is_fixed(x.dims[-1]) and g.chance(0.2):
        bias = g.weight(x.dims[-1:]) if g.chance(0.5) else None
        return affine(g, g.op("LayerNormalization", x, g.weight(x.dims[-1:]), bias, epsilon=epsilon))

    def some_axes() -> list[int]:
        return g.pick([-1], [-1], [-1], [x.rank - 1], [g.axis(x)], list(range(x.rank))[-2:], [0, -1][-x.rank :])

    axes = some_axes()
    deviation = g.op("Sub", x, g.reduce("ReduceMean", or_other(g, x), axes)) if g.chance(0.7) else x
    again = or_other(g, deviation)
    square = g.op("Pow", again, 2.0) if g.chance(0.7) else g.op("Mul", again, again)
    # Without its kept dimension, the mean of a square matrix broadcasts along the other axis.
    keep = not (x.rank == 2 and x.dims[0] == x.dims[1] and g.chance(0.3))
    variance = g.reduce(g.pick(*["ReduceMean"] * 9, "ReduceSum"), square, axes if g.chance(0.9) else some_axes(), keep)
    root = g.op("Sqrt", g.either_way("Add", variance, nearly(g, epsilon, x)))
    if g.chance(0.6):
        return affine(g, g.op("Div", deviation, root))
    inverse = g.op("Reciprocal", root) if g.chance(0.5) else g.op("Div", nearly(g, 1, x), root)
    return affine(g, g.either_way("Mul", deviation, inverse))


def epilogue(g: Graph, y: Value, channel_axis: int) -> Value:
    channel = (y.dims[channel_axis], *[1] * (y.rank - 1 - channel_axis % y.rank))
    for _ in range(g.pick(0, 1, 2, 3, 4)):
        if g.chance(0.25):
            y = activation(g, y)
        else:
            operand = g.weight(channel) if g.chance(0.55) else g.partner(y)
            y = g.either_way(g.pick("Add", "Add", "Mul", "Sub"), y, operand)
    return y


def project(g: Graph, x: Value, width: int) -> Value:
    depth = x.dims[-1]
    dims, bound = replaced(x.dims, -1, width), 1.5 / math.sqrt(depth)
    kind = g.pick("plain", "plain", "plain", "transposed", "fed", "scaled", "gemm")
    if kind == "gemm" and x.rank == 2:
        weight, bias = g.weight((width, depth), -bound, bound), g.weight(g.pick((width,), (1, width), ()))
        return g.op("Gemm", x, weight, bias, dims=dims, transB=1, alpha=g.vary(1.0, 0.5), beta=g.vary(1.0, 0.5))
    if kind == "transposed":
        weight = g.transpose(g.weight((width, depth), -bound, bound), [1, 0])
    else:
        is_fed = kind == "fed" and not g.is_wide
        weight = g.input((depth, width)) if is_fed else g.weight((depth, width), -bound, bound)
    return g.op("MatMul", x, g.op("Mul", weight, g.weight((width,))) if kind == "scaled" else weight, dims=dims)


def dense(g: Graph, x: Value) -> Value:
    width = x.dims[-1]
    if not g.has_width(x):
        return arithmetic(g, x)
    hidden = epilogue(g, project(g, x, g.pick(*g.widths)), -1) if g.chance(0.4) else x
    y = epilogue(g, project(g, hidden, width), -1)
    return g.either_way("Add", y, x) if g.chance(0.4) else y


def convolution(g: Graph, x: Value) -> Value:
    if not is_image(x):
        return dense(g, x)
    channels, spatial, size = x.dims[1], x.rank - 2, g.pick(1, 3, 3)
    groups, dilation = g.pick(1, 1, channels), g.pick(1, 1, 2)
    window = {"pads": [dilation * (size // 2)] * 2 * spatial, "dilations": [dilation] * spatial}
    bound = 1.5 / math.sqrt(channels // groups * size**spatial)
    weight = g.weight((channels, channels // groups, *[size] * spatial), -bound, bound)
    bias = g.weight((channels,)) if g.chance(0.6) else None
    y = g.op(g.pick("Conv", "Conv", "ConvTranspose"), x, weight, bias, dims=x.dims, group=groups, **window)
    if g.chance(0.4):
        statistics = [g.weight((channels,), low, 1) for low in (-1, -1, -1, 0.3)]
        y = g.op("BatchNormalization", y, *statistics, dims=x.dims, epsilon=g.vary(1e-5, 0.1))
    if g.chance(0.2):
        y = g.op(g.vary("MaxPool", "AveragePool"), y, kernel_shape=[3] * spatial, pads=[1] * 2 * spatial)
    return epilogue(g, y, 1)


def recurrent(g: Graph, x: Value) -> Value:
    if x.rank != 3 or not g.has_width(x) or x.dims[-1] > 50:
        return dense(g, x)
    (op, gates), width = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4)), x.dims[-1]
    bound = 1 / math.sqrt(width)
    weights = [g.weight((1, gates * width, width), -bound, bound) for _ in range(2)]
    bias = g.weight((1, 2 * gates * width)) if g.chance(0.5) else None
    direction = g.vary("forward", "reverse")
    y = g.op(op, x, *weights, bias, dims=(x.dims[0], 1, *x.dims[1:]), hidden_size=width, direction=direction)
    return g.op("Squeeze", y, [1], dims=x.dims)


def positions(g: Graph, x: Value, axis: int) -> Value:
    return g.op("Range", 0, g.size_of(x, axis), 1, dims=(x.dims[axis],))


def attention_weights(g: Graph, scores: Value) -> Value:
    kind, axis = g.pick("none", "added", "causal", "causal", "padding"), g.pick(*[-1] * 8, scores.rank - 1, -2)
    if kind == "none":
        return g.op("Softmax", scores, axis=axis)
    if kind == "added":
        return g.op("Softmax", g.either_way("Add", scores, g.partner(scores)), axis=axis)
    columns = positions(g, scores, -1)
    if kind == "causal":
        rows = g.op("Unsqueeze", positions(g, scores, -2), [1], dims=(scores.dims[-2], 1))
        seen = g.op("LessOrEqual", columns, g.op("Add", rows, g.count()) if g.chance(0.3) else rows, dtype="bool")
    else:
        seen = g.op("Less", columns, g.count(), dtype="bool")
    hidden = g.pick(-math.inf, -math.inf, LOWEST_FLOAT, -20.0)
    spelling = g.pick("keep", "hide", "add")
    if spelling == "add":
        masked = g.either_way("Add", scores, g.op("Where", seen, 0.0, hidden, dtype="float"))
    else:
        operands = (seen, scores, hidden) if spelling == "keep" else (g.op("Not", seen), hidden, scores)
        masked = g.op("Where", *operands, dtype="float")
    weights = g.op("Softmax", masked, axis=axis)
    if hidden == -math.inf and (kind == "padding" or axis == -2 or g.chance(0.3)):
        weights = g.op(
            "Where", g.op("IsNaN", weights, dtype="bool"), g.vary(0.0, 0.0, 0.0, 0.5), weights, dtype="float"
        )
    # What the mask leaves infinite must not reach other operators, for ONNX does not say what they do with it.
    g.scope.pool[:] = [*g.scope.pool[: g.scope.pool.index(scores) + 1], weights]
    return weights


def attention(g: Graph, x: Value) -> Value:
    width = x.dims[-1]
    if x.rank not in (2, 3, 4) or not g.has_width(x):
        return norm(g, x)
    query, key, value = (project(g, x, width) if g.chance(0.5) else x for _ in range(3))
    has_heads = x.rank == 3 and width % 2 == 0 and g.chance(0.7)
    if has_heads:
        sizes = g.pick([0, 0, 2, -1], None) or g.vector(g.size_of(x, 0), g.size_of(x, 1), 2, width // 2)
        split = (g.op("Reshape", each, sizes, dims=(*x.dims[:2], 2, width // 2)) for each in (query, key, value))
        query, key, value = (g.transpose(each, [0, 2, 1, 3]) for each in split)
    rank = query.rank
    if all(is_fixed(size) or size in FED_SIZES for size in x.dims) and g.chance(0.4):
        dims, past = replaced(key.dims, -2, g.size()), replaced(key.dims, -2, "T")
        key, value = (g.op("Concat", g.input(past), each, dims=dims, axis=-2) for each in (key, value))
    if rank > 2 and g.chance(0.15):
        key = g.reduce("ReduceMean", key, [rank - 3])
    key = g.transpose(key, [*range(rank - 2), rank - 1, rank - 2])
    query, key = (g.op("Mul", each, g.vary(0.7, -0.7)) if g.chance(0.3) else each for each in (query, key))
    scores = g.op("MatMul", query, key, dims=replaced(query.dims, -1, key.dims[-1]))
    if g.chance(0.6):
        scores = g.op(g.pick("Mul", "Div"), scores, g.vary(0.5, 2.0, -1.5))
    y = g.op("MatMul", attention_weights(g, scores), value, dims=query.dims)
    return g.op("Reshape", g.transpose(y, [0, 2, 1, 3]), g.shape(x), dims=x.dims) if has_heads else y


def twins(g: Graph, x: Value) -> Value:
    """The same work twice, or nearly the same."""
    op = g.pick("Softmax", "LogSoftmax", "CumSum", "ReduceMax", "ReduceSum", "LeakyRelu", "Mul")
    axis, number = g.axis(x), g.pick(0.5, 0.0, -2.0)

    def once() -> Value:
        source, (own_axis, own_number) = or_other(g, x), (axis, number) if g.chance(0.6) else (g.axis(x), 0.25)
        if op.startswith("Reduce"):
            return g.reduce(op, source, [own_axis])
        if op == "CumSum":
            return g.op(op, source, own_axis, reverse=g.vary(0, 0, 1), exclusive=g.vary(0, 0, 1))
        if op == "Mul":
            return g.op(op, source, own_number)
        return g.op(op, source, alpha=own_number) if op == "LeakyRelu" else g.op(op, source, axis=own_axis)

    return g.op("Add", g.op("Mul", once(), x), once())


def scatter(g: Graph, x: Value) -> Value:
    """Rotates a value along an axis, onto itself or another."""
    axis = g.axis(x) % x.rank
    moved = g.op("Mod", g.op("Add", positions(g, x, axis), g.pick(1, None) or g.count()), g.size_of(x, axis))
    if g.chance(0.25):
        return g.op("Gather", x, moved, dims=x.dims, axis=axis)
    lined_up = g.op("Reshape", moved, [-1] + [1] * (x.rank - 1 - axis), dims=(*moved.dims, *[1] * (x.rank - 1 - axis)))
    indices = g.op("Expand", lined_up, g.shape(x), dims=x.dims)
    reduction = g.pick(None, "add", "mul") if g.opset >= 16 else None
    source = g.op("Tanh", x)
    return g.op("ScatterElements", source, indices, g.pick(source, source, x), axis=axis, reduction=reduction)


def sizes_as_numbers(g: Graph, x: Value) -> Value:
    """A shape or a fed integer that reaches the elements, where a plan for another run would hold a stale number."""
    axis = g.axis(x) % x.rank
    kind = g.pick("scale", "scale", "positions", "table", "embedding", "filled", "triangle")
    size = g.count() if g.chance(0.3) else g.size_of(g.pick(x, *(y for y in g.scope.pool[:3] if y.rank > axis)), axis)
    for _ in range(g.pick(0, 0, 1, 2)):
        size = g.op(g.vary("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"), size, g.vary(2, 3, -2))
    if kind == "triangle" and x.rank > 1 and g.opset >= 14:
        return g.op("Trilu", x, size, upper=g.vary(0, 1))
    if kind == "filled":
        ones = g.op("Expand", g.cast(size, "float"), g.shape(x), dims=x.dims)
        return g.op("Add", x, g.op("Sin", g.op("CumSum", ones, axis)))
    if kind == "table" and (x.dims[axis] in FED_SIZES or (is_fixed(x.dims[axis]) and x.dims[axis] < 18)):
        start, trailing = g.count(), [1] * (x.rank - 1 - axis)
        bounds = g.vector(start), g.vector(g.op("Add", start, g.size_of(x, axis)))
        return g.op("Add", x, g.op("Slice", g.weight((21, *trailing)), *bounds, dims=(x.dims[axis], *trailing)))
    if kind == "embedding" and g.has_width(x):
        return g.op("Add", x, g.op("Gather", g.weight((50, x.dims[-1])), g.op("Mod", size, 50), dims=x.dims[-1:]))
    if kind == "positions":
        return g.op("Add", x, g.op("Cos", g.cast(g.op("Add", positions(g, x, -1), size), "float")))
    return g.op("Mul", x, g.op("Cos", g.cast(size, "float")))


LAYERS = (
    *(activation, spelled_activation, arithmetic, norm, norm, dense, dense, convolution, attention, attention),
    *(recurrent, twins, scatter, sizes_as_numbers, sizes_as_numbers),
)
PRODUCT_LAYERS = (dense, dense, convolution, attention)
