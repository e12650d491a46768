"""Operators that change a shape: by constants, by arithmetic on shapes, by fed integers and by the data itself."""

from graph_builder import END, Graph, Value, is_fixed, is_image, replaced
from graph_layers import comparison, epilogue, project


def transpose(g: Graph, x: Value) -> Value:
    return g.transpose(x, g.rng.sample(range(x.rank), x.rank))


def reshape(g: Graph, x: Value) -> Value:
    if x.rank == 1 or (x.rank < 4 and g.chance(0.2)):
        axis = g.pick(*range(x.rank + 1))
        return g.op("Unsqueeze", x, [axis], dims=(*x.dims[:axis], 1, *x.dims[axis:]))
    axis = g.pick(*range(x.rank - 1))
    pair = x.dims[axis : axis + 2]
    dims = (*x.dims[:axis], pair[0] * pair[1] if is_fixed(*pair) else g.size(), *x.dims[axis + 2 :])
    merged = g.vector(g.pick(-1, None) or g.op("Mul", g.size_of(x, axis), g.size_of(x, axis + 1)))
    before = g.op("Slice", g.shape(x), [0], [axis], dims=(axis,))
    if g.opset >= 15 and g.chance(0.5):
        after = g.op("Shape", x, dims=(x.rank - axis - 2,), dtype="int64", start=axis + 2)
    else:
        after = g.op("Slice", g.shape(x), [axis + 2], [END], dims=(x.rank - axis - 2,))
    return g.op("Reshape", x, g.op("Concat", before, merged, after, dims=(x.rank - 1,), axis=0), dims=dims)


def some_length(g: Graph, x: Value, axis: int) -> Value:
    """At least 1, and fed, worked out from the shape, or counted in the data."""
    kind = g.pick("fed", "shape", "data")
    if kind == "data":
        total = g.reduce("ReduceSum", g.cast(comparison(g, x), "int64"), list(range(x.rank)), keep=False)
        return g.op("Add", g.op("Mod", total, 3), 1)
    return g.op("Add", g.count() if kind == "fed" else g.op("Div", g.size_of(x, axis), 2), 1)


def slice_axis(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    if g.chance(0.5):
        length = some_length(g, x, axis)
        start, end = ([0], g.vector(length)) if g.chance(0.5) else (g.vector(g.op("Neg", length)), [END])
        return g.op("Slice", x, start, end, [axis], dims=replaced(x.dims, axis, g.size()))
    start, end, step = g.pick((0, END, 2), (-1, END, 1), (-1, -END - 1, -2), (-3, 100, 1), (0, 2, 1))
    size = len(range(x.dims[axis])[start:end:step]) if is_fixed(x.dims[axis]) else g.size()
    return g.op("Slice", x, [start], [end], [axis], [step], dims=replaced(x.dims, axis, size))


def concat(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    rest = replaced(x.dims, axis)
    fits = [y for y in g.scope.pool if y.dtype == "float" and y.rank == x.rank and replaced(y.dims, axis) == rest]
    parts = [x, g.pick(x, *fits)]
    sizes = [part.dims[axis] for part in parts]
    dims = replaced(x.dims, axis, sum(sizes) if is_fixed(*sizes) else g.size())
    if g.chance(0.2):
        sequence = g.op("SequenceConstruct", *parts, dims=(), dtype="sequence")
        g.scope.pool.remove(sequence)
        return g.op("ConcatFromSequence", sequence, dims=dims, dtype="float", axis=axis)
    return g.op("Concat", *parts, dims=dims, axis=axis)


def split(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    size = g.size_of(x, axis)
    first = g.op("Div", size, 2)
    results = [("float", replaced(x.dims, axis, g.size())) for _ in range(2)]
    parts = g.node("Split", [x, g.vector(first, g.op("Sub", size, first))], results, axis=axis)
    g.set_aside(parts[0])
    return parts[1]


def gather(g: Graph, x: Value) -> Value:
    axis, kind = g.axis(x), g.pick("constant", "fed", "best")
    if kind == "constant":
        indices = g.integers("int64", g.pick((2,), (3,), (1,)), -1, 0)
    elif kind == "fed":
        indices = g.op("Mod", g.count(), g.size_of(x, axis))
        indices = indices if x.rank > 1 else g.vector(indices)
    else:
        best = g.op("ArgMax", jittered(g, x), dims=replaced(x.dims, axis, 1), dtype="int64", axis=axis)
        return g.op("GatherElements", x, best, dims=best.dims, axis=axis)
    return g.op("Gather", x, indices, dims=replaced(x.dims, axis, *indices.dims), axis=axis)


def jittered(g: Graph, x: Value) -> Value:
    """Without ties, which rounding would break one way or the other."""
    count = g.op("Size", x, dims=(), dtype="int64")
    ramp = g.op("Sin", g.cast(g.op("Range", 0, count, 1, dims=(g.size(),)), "float"))
    return g.op("Add", x, g.op("Reshape", ramp, g.shape(x), dims=x.dims))


def grow(g: Graph, x: Value) -> Value:
    axis, kind = g.axis(x) % x.rank, g.pick("pad", "tile", "expand", "resize")
    dims, length = replaced(x.dims, axis, g.size()), some_length(g, x, axis)
    if kind == "pad":
        pads = g.vector(*(length if i == axis else 0 for i in range(x.rank)), *[0] * x.rank)
        return g.op("Pad", x, pads, dims=dims, mode=g.vary("constant", "edge"))
    if kind == "expand" and x.rank < 4:
        return g.op("Expand", x, g.vector(length, *[1] * x.rank), dims=(g.size(), *x.dims))
    if kind == "resize":
        sizes = (g.op("Mul", g.size_of(x, i), 2) if i == axis else g.size_of(x, i) for i in range(x.rank))
        return g.op("Resize", x, None, None, g.vector(*sizes), dims=dims, mode="nearest")
    return g.op("Tile", x, g.vector(*(g.op("Min", length, 2) if i == axis else 1 for i in range(x.rank))), dims=dims)


def reduce(g: Graph, x: Value) -> Value:
    op = g.vary("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp")
    return g.reduce(op, x, [g.axis(x)], keep=x.rank == 1 or g.chance(0.5))


def downsample(g: Graph, x: Value) -> Value:
    if not is_image(x):
        return epilogue(g, project(g, x, g.pick(*g.widths)), -1) if g.has_width(x) else reduce(g, x)
    spatial, sizes = x.rank - 2, [g.size() for _ in x.dims[2:]]
    window = {"kernel_shape": [3] * spatial, "strides": [2] * spatial, "pads": [1] * 2 * spatial}
    if g.chance(0.4):
        return g.op(g.vary("MaxPool", "AveragePool"), x, dims=(*x.dims[:2], *sizes), **window)
    filters = g.pick(1, 4, 16)
    weight = g.weight((filters, x.dims[1], *[3] * spatial), -0.3, 0.3)
    return epilogue(g, g.op("Conv", x, weight, dims=(x.dims[0], filters, *sizes), **window), 1)


def select(g: Graph, x: Value) -> Value:
    """A result whose size depends on the data. What may be empty is joined to `x`, to make it no longer so."""
    axis, kind = g.axis(x) % x.rank, g.pick("top", "nonzero", "compress", "unique")
    if kind == "top":
        k, dims = g.op("Min", some_length(g, x, axis), g.size_of(x, axis)), replaced(x.dims, axis, g.size())
        results = [("float", dims), ("int64", dims)]
        return g.node("TopK", [jittered(g, x), g.vector(k)], results, axis=axis, largest=g.vary(0, 1))[0]
    if kind == "unique":
        whole = g.op("Floor", g.op("Add", g.op("Mul", x, 1.414), 0.318))
        return g.op("Mul", g.op("Unique", whole, dims=(g.size(),)), 0.377)
    if kind == "nonzero":
        found = g.op("NonZero", comparison(g, x), dims=(x.rank, g.size()), dtype="int64")
        chosen = g.op("GatherND", x, g.transpose(found, [1, 0]), dims=found.dims[1:])
        rest, axis = g.weight((1,)), 0
    else:
        others = [i for i in range(x.rank) if i != axis]
        line = g.reduce("ReduceMean", x, others, keep=False) if others else x
        chosen = g.op("Compress", x, comparison(g, line), dims=replaced(x.dims, axis, g.size()), axis=axis)
        rest = g.reduce("ReduceMax", x, [axis])
    g.set_aside(chosen)
    return g.op("Concat", chosen, rest, dims=replaced(chosen.dims, axis, g.size()), axis=axis)


RESHAPERS = (
    *(transpose, transpose, reshape, reshape, slice_axis, concat, split, gather, grow, reduce, downsample),
    *(select, select),
)
