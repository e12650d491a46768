"""If, Loop, Scan and repeated blocks, around any other layers."""

from graph_builder import Graph, Value, replaced
from graph_layers import LAYERS, PRODUCT_LAYERS, comparison
from graph_quantized import QUANTIZED_LAYERS
from graph_shapes import RESHAPERS, slice_axis


def layer(g: Graph, x: Value) -> Value:
    """Any layer, with the dimensions of `x`."""
    is_control = g.depth < 2 and g.chance(0.1 if g.depth else 0.25)
    plain = PRODUCT_LAYERS if g.is_wide and g.chance(0.45) else LAYERS + QUANTIZED_LAYERS
    y = g.pick(*(CONTROL_LAYERS if is_control else plain))(g, x)
    if g.chance(0.08):
        # A size that varies in the middle of a block, and leaves no trace in the shape of its result.
        detour = g.pick(*RESHAPERS)(g, y)
        y = g.op("Add", y, g.reduce("ReduceMean", detour, list(range(detour.rank)), keep=False))
    return y if y.dims == x.dims else g.op("Reshape", y, g.shape(x), dims=x.dims)


def condition(g: Graph, x: Value) -> Value:
    kind = g.pick("flag", "flag", "count", "shape", "shape", "data", "data", "constant", "both")
    if kind == "flag":
        return g.flag()
    if kind == "constant":
        return g.constant("bool", (), [g.vary(0, 1)])
    if kind == "both":
        return g.op(g.vary("And", "Or", "Xor"), g.flag(), condition(g, x))
    if kind == "data":
        return comparison(g, g.reduce("ReduceMean", x, list(range(x.rank)), keep=False))
    number = g.count() if kind == "count" else g.size_of(x, g.axis(x))
    return g.op(g.vary("Equal", "Greater"), number, g.vary(1, 2), dtype="bool")


def branch(g: Graph, x: Value, changes_size: bool = False) -> Value:
    chosen, has_second = condition(g, x), g.chance(0.3)
    dims = tuple(g.size() for _ in x.dims) if changes_size else x.dims
    bodies = {}
    for name in ("then_branch", "else_branch"):
        with g.subgraph():
            y = x if g.chance(0.2) else layer(g, x)
            y = slice_axis(g, y) if changes_size and g.chance(0.7) else y
            second = [g.pick(g.count, lambda: g.size_of(x, 0), lambda: g.integers("int64", (), 0, 3))()] * has_second
            bodies[name] = g.body([], [y, *second])
    y, *second = g.node("If", [chosen], [("float", dims), *[("int64", ())] * has_second], **bodies)
    if second:
        g.op("Slice", y, [0], g.vector(g.op("Add", second[0], 1)), dims=replaced(dims, 0, g.size()))
    return y


def loop(g: Graph, x: Value, grows: bool = False) -> Value:
    kind = g.pick("constant", "fed", "fed", "shape", "while")
    trips = {"constant": lambda: g.pick(1, 2, 3), "fed": g.count, "while": lambda: None}.get(
        kind, lambda: g.op("Min", g.size_of(x, g.axis(x)), 4)
    )()
    stops_early = kind == "while" or g.chance(0.3)
    start = condition(g, x) if stops_early and g.chance(0.3) else g.constant("bool", (), [1])
    axis, has_history = g.axis(x), g.chance(0.4)
    dims = replaced(x.dims, axis, g.size()) if grows else x.dims
    turn, going = Value(g.fresh("turn"), "int64", ()), Value(g.fresh("going"), "bool", ())
    state, other = Value(g.fresh("state"), "float", dims), Value(g.fresh("state"), "float", x.dims)
    with g.subgraph(state, other):
        y = g.op("Tanh", layer(g, state))
        use = g.pick("none", "number", "row", "prefix", "branch")
        if use == "number":
            y = g.op("Add", y, g.op("Cos", g.cast(turn, "float")))
        elif use == "row":
            y = g.op("Mul", y, g.op("Gather", g.weight((4,)), turn, dims=()))
        elif use == "prefix":
            prefix = g.op("Slice", g.weight((4,)), [0], g.vector(g.op("Add", turn, 1)), dims=(g.size(),))
            y = g.op("Add", y, g.reduce("ReduceSum", prefix, [0]))
        elif use == "branch":
            y = g.op("Where", g.op("Equal", turn, 1, dtype="bool"), state, y, dtype="float")
        if grows:
            last = g.op("Slice", y, [-1], [2**31], [axis], dims=replaced(dims, axis, 1))
            y = g.op("Concat", state, last, dims=replaced(dims, axis, g.size()), axis=axis)
        goes_on = g.op("And", g.op("Less", turn, 3, dtype="bool"), condition(g, y)) if stops_early else going
        # The two states may swap places, so that each is written while the other is still to be read.
        states = [y, other] if grows else g.pick([y, other], [y, state], [other, y])
        history = [g.reduce("ReduceMax", y, [axis])] * has_history
        body = g.body([turn, going, state, other], [goes_on, *states, *history])
    results = [("float", replaced(dims, axis, g.size()) if grows else dims), ("float", x.dims)]
    results += [("float", (g.size(), *each.dims)) for each in history]
    y, _, *histories = g.node("Loop", [trips, start, x, g.pick(x, None) or g.op("Neg", x)], results, body=body)
    for each in histories:
        g.set_aside(each)
    return y


def scan(g: Graph, x: Value) -> Value:
    if x.rank == 1:
        return loop(g, x)
    axis = g.axis(x) % x.rank
    dims = replaced(x.dims, axis)
    start = g.reduce("ReduceMean", x, [axis], keep=False)
    state, item = (Value(g.fresh(name), "float", dims) for name in ("state", "item"))
    with g.subgraph(state, item):
        y = g.op("Tanh", layer(g, g.op(g.vary("Add", "Sub"), state, item)))
        body = g.body([state, item], [y, g.pick(y, state, None) or g.op("Mul", y, item)])
    directions = {"scan_input_directions": [g.vary(0, 1)], "scan_output_directions": [g.vary(0, 1)]}
    axes = {"scan_input_axes": [axis], "scan_output_axes": [axis]}
    results = [("float", dims), ("float", x.dims)]
    return g.node("Scan", [start, x], results, body=body, num_scan_inputs=1, **axes, **directions)[1]


def repeat(g: Graph, x: Value) -> Value:
    """One block several times, as a transformer has it. Now and then two of the repeats share their weights too."""
    count, length = g.pick(2, 3, 4), g.pick(1, 1, 2, 3)
    structure, weights = g.rng.getstate(), g.weights.getstate()
    shared, made = list(g.scope.pool), []
    g.depth += 1
    for _ in range(count):
        g.rng.setstate(structure)
        if g.weights.random() < 0.1:
            g.weights.setstate(weights)
        g.scope.pool[:] = [*shared, x]
        for _ in range(length):
            x = layer(g, x)
        x = g.op("Tanh", x)
        made += g.scope.pool[len(shared) + 1 :]
    g.depth -= 1
    g.scope.pool[:] = shared + made
    return x


CONTROL_LAYERS = (branch, branch, loop, loop, scan, repeat, repeat, repeat)
CONTROL_RESHAPERS = (lambda g, x: branch(g, x, changes_size=True), lambda g, x: loop(g, x, grows=True))
