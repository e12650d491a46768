"""Random ONNX graphs, each with several sets of feeds and what onnxruntime makes of them, unoptimized."""

import base64
import random

import numpy as np
import onnx.parser
import onnxruntime
from cases import encode, expectation, main, nudges
from graph_builder import Graph, Value
from graph_control import CONTROL_RESHAPERS, layer, repeat
from graph_shapes import RESHAPERS
from onnxruntime.capi import onnxruntime_pybind11_state as errors

RUNS = 4
KNOBS = {
    "B": (1, 1, 2, 3),
    "S": (1, 2, 3, 4, 5, 9),
    "T": (0, 1, 2, 3, 7),
    "count0": range(4),
    "count1": range(4),
    "flag0": (False, True),
    "flag1": (False, True),
}
REFUSALS = (errors.Fail, errors.InvalidArgument, errors.RuntimeException, errors.NotImplemented)


def make_graph(seed: int) -> tuple[Graph, list[Value], str]:
    g = Graph(seed)
    width, channels = g.pick(*g.widths), 16 if g.is_wide else g.pick(1, 2, 3, 4, 8)
    sequence, image = ("B", "S", width), ("B", channels, "S", g.pick(1, 3, 4))
    odd = [] if g.is_wide else [(width, width), ("S", "S"), (2, channels, width)]
    x = g.input(g.pick(sequence, sequence, image, ("S", width), *odd))
    g.scope.pool.append(x)
    if g.is_wide and g.chance(0.5):
        x = repeat(g, x)
    for _ in range(g.pick(1, 2, 3, 4)):
        if g.chance(0.15):
            x = g.pick(*(y for y in g.scope.pool if y.dtype == "float" and 0 < y.rank <= 4))
        x = layer(g, x) if g.chance(0.7) else g.pick(*RESHAPERS, *CONTROL_RESHAPERS)(g, x)

    # A value in the middle of a pattern that is also an output must survive the pattern's fusion.
    rate = g.pick(0, 0, 0.03, 0.15)
    unread = [y for y in g.scope.pool if y.name not in g.read and y.name not in g.inputs]
    inner = [y for y in g.scope.pool if y.name not in g.inputs and g.chance(rate)]
    outputs = list(dict.fromkeys([x, *g.aside, *unread[-3:], *inner[-4:]]))
    initializers = "\n<\n  " + ",\n  ".join(g.initializers) + "\n>\n" if g.initializers else ""
    header = f'<ir_version: 10, opset_import: ["" : {g.opset}]>\n'
    return g, outputs, header + g.text("random", list(g.inputs.values()), outputs, initializers)


def feeds_of(g: Graph, knobs: dict, rng: np.random.Generator) -> dict[str, np.ndarray]:
    def feed(x: Value) -> np.ndarray:
        if x.name in knobs:
            return np.array(knobs[x.name], x.dtype)
        return np.asarray(rng.uniform(-2, 2, [knobs.get(size, size) for size in x.dims]), np.float32)

    return {name: feed(x) for name, x in g.inputs.items()}


def session_of(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def make_case(seed: int) -> dict:
    g, outputs, text = make_graph(seed)
    parsed = onnx.parser.parse_model(text)
    for tensor in parsed.graph.initializer:
        if tensor.name in g.unlisted:
            tensor.raw_data = g.unlisted[tensor.name].tobytes()
    model = parsed.SerializeToString()
    case = {"text": text, "model": base64.b64encode(model).decode(), "runs": []}
    try:
        session = session_of(model)
    except REFUSALS as error:
        return {**case, "refusal": str(error)}

    chooser, rng, knobs = random.Random(f"knobs {seed}"), np.random.default_rng(seed), {}
    for _ in range(RUNS):
        # Most stay as they were, since a stale plan shows when only one thing has changed.
        knobs = {k: knobs[k] if knobs and chooser.random() < 0.55 else chooser.choice(v) for k, v in KNOBS.items()}
        feeds = feeds_of(g, knobs, rng)
        run = {"feeds": {name: encode(array) for name, array in feeds.items()}, "expected": {}}
        case["runs"].append(run)
        try:
            results = [session.run(None, each) for each in (feeds, *nudges(feeds, rng))]
        except REFUSALS as error:
            case["refusal"] = run["refusal"] = str(error)
            continue
        for x, result, *nudged in zip(outputs, *results, strict=True):
            run["expected"][x.name] = expectation(result, nudged, g.aside.get(x, 0))
    return case


if __name__ == "__main__":
    main(make_case)
