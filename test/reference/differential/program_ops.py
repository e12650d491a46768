"""The moves of a random program. Each takes a tensor and adds a few calls; one that PyTorch refuses is dropped."""

import math

import torch
from program_builder import SIZES, Program, UnusableError, Var


def require(condition: bool) -> None:
    if not condition:
        raise UnusableError


def with_size(x: Var, dim: int, size: int) -> list[int]:
    shape = x.shape
    shape[dim] = size
    return shape


def number(p: Program, x: Var) -> float:
    """Never a whole float, which JavaScript could not tell from an integer."""
    return p.pick(0.5, -1.25, 2, 3, -1, 0.37) if x.is_float else p.pick(2, 3, 1)


def positive(p: Program, x: Var) -> Var:
    return p.update(p.call(x, "abs"), "add", 0.5 if x.is_float else 1)


def view(p: Program, x: Var) -> Var:
    kind = p.pick("transpose", "permute", "narrow", "select", "slice", "unsqueeze", "squeeze", "expand", "split")
    if kind == "unsqueeze" or x.rank == 0:
        require(x.rank < 5)
        return p.view(x, "unsqueeze", p.pick(*range(x.rank + 1)))
    dim = p.dim(x)
    size = x.shape[dim]
    start = p.pick(*range(size))
    if kind == "transpose":
        return p.view(x, "transpose", dim, p.dim(x))
    if kind == "permute":
        return p.view(x, "permute", p.rng.sample(range(x.rank), x.rank))
    if kind == "narrow":
        return p.view(x, "narrow", dim, start, 0 if p.chance(0.05) else p.pick(*range(1, size - start + 1)))
    if kind == "slice":
        bounds = [dim, start // 2, p.pick(size, 100, -1 if size > 2 else size), p.pick(1, 2, 3)]
        text = f"{x.name}.slice({', '.join(map(str, bounds))})"
        return p.as_view(p.record(text, torch.ops.aten.slice, [x, *bounds], {}), x)
    if kind == "split":
        return p.view(x, "split", [start, size - start], dim, part=1)
    if kind == "expand":
        expanded = p.view(x, "expand", [2] * (x.rank < 3) + [p.pick(1, 3) if n == 1 else n for n in x.shape])
        expanded.is_expanded = True
        return expanded
    return p.view(x, "select", dim, start - p.pick(0, size)) if kind == "select" else p.view(x, "squeeze", dim)


def rearrange(p: Program, x: Var) -> Var:
    kind = p.pick("reshape", "reshape", "contiguous", "clone", "flip", "roll", "join", "repeat", "pad", "rare")
    if kind == "reshape":
        shape = p.pick([-1], x.shape[::-1], [*x.shape[:-2], -1], [-1, *x.shape[-1:]], p.rng.sample(x.shape, x.rank))
        return p.maybe_view(x, "reshape", shape)
    if kind == "contiguous":
        return p.maybe_view(x, "contiguous")
    if kind == "clone":
        return p.call(x, "clone")
    dim = p.dim(x)
    if kind == "flip":
        return p.call(x, "flip", [dim])
    if kind == "roll":
        return p.call(x, "roll", p.pick(1, -2, 5), dim)
    if kind == "join":
        return p.call("lw", p.pick("cat", "stack"), [x, *(p.like(x) for _ in range(p.pick(0, 1, 1, 2)))], dim)
    if kind == "repeat":
        counts = [p.pick(1, 1, 2) for _ in x.shape]
        return p.call(x, "repeat", counts) if p.chance(0.5) else p.call(x, "repeat_interleave", 2, dim)
    if kind == "pad":
        counts, mode = [p.pick(0, 1, 2) for _ in range(p.pick(2, 4))], p.pick("constant", "reflect", "replicate")
        text = f'{x.name}.pad({counts}, {{ mode: "{mode}" }})'
        return p.record(text, torch.nn.functional.pad, [x, counts], {"mode": mode})
    if p.chance(0.5):
        return p.update(x, p.pick("tril", "triu"), p.pick(-1, 0, 1))
    return p.maybe_view(x, *p.pick(("diagonal", p.pick(0, 1), dim, p.dim(x)), ("unfold", dim, 2, p.pick(1, 2))))


def unary(p: Program, x: Var) -> Var:
    if p.chance(0.2):
        return p.update(positive(p, x), p.pick("sqrt", "rsqrt", "log", "reciprocal", "log1p"))
    if x.is_float and p.chance(0.25):
        return p.call("nn", p.pick("gelu", "silu", "hardswish", "softplus", "leaky_relu", "elu", "relu6", "mish"), x)
    if x.is_float and p.chance(0.1):
        # Off the whole numbers, where a sigmoid that is nearly 1 would round either way.
        return p.update(p.call(x, "add", 0.3183), p.pick("floor", "round", "trunc", "sign"))
    return p.update(x, p.pick("neg", "abs", "relu", "relu", "sigmoid", "tanh", "sin", "cos", "exp", "square", "erf"))


def binary(p: Program, x: Var) -> Var:
    kind = p.pick("add", "add", "sub", "mul", "mul", "div", "extreme", "clamp", "ternary", "pow", "remainder")
    other = number(p, x) if p.chance(0.25) else p.partner(x)
    if kind in ("add", "sub") and p.chance(0.2):
        return p.update(x, kind, other, alpha=number(p, x))
    if kind == "div":
        return p.update(x, "div", positive(p, other) if isinstance(other, Var) else other)
    if kind == "extreme":
        return p.call(x, p.pick("maximum", "minimum"), p.partner(x))
    if kind == "clamp":
        bounds = p.pick((-0.45, 0.8), (None, 0.45), (-1.3, None)) if x.is_float else (1, 4)
        return p.update(x, "clamp", *bounds)
    if kind == "ternary":
        if p.chance(0.5):
            return p.update(x, "lerp", p.like(x), p.pick(0.25, p.like(x)))
        return p.update(x, "addcmul", p.like(x), p.partner(x), value=number(p, x))
    if kind == "pow":
        return p.update(x, "pow", p.pick(2, 3)) if p.chance(0.6) else p.update(positive(p, x), "pow", -0.5)
    if kind == "remainder":
        return p.update(x, p.pick("remainder", "fmod"), p.pick(0.7183, -1.4142) if x.is_float else p.pick(2, 3))
    return p.call(other, kind, x) if isinstance(other, Var) and p.chance(0.3) else p.update(x, kind, other)


def mask_of(p: Program, x: Var) -> Var:
    if x.tensor.dtype == torch.bool:
        return p.update(x, p.pick("logical_and", "logical_or", "logical_xor"), p.partner(x))
    if p.chance(0.3):
        return p.fresh(x.shape[p.pick(0, 0, 1) :], torch.bool)
    if x.is_float:
        return p.call(p.partner(x), p.pick("gt", "le"), p.pick(0.137, -0.291))
    return p.call(x, p.pick("eq", "ne", "lt", "ge"), p.partner(x))


def choose(p: Program, x: Var) -> Var:
    mask = mask_of(p, x)
    if p.chance(0.5):
        return p.update(x, "masked_fill", mask, number(p, x))
    return p.call("lw", "where", mask, *p.rng.sample([x, p.pick(p.partner(x), number(p, x))], 2))


def cast(p: Program, x: Var) -> Var:
    name = p.pick("float", "float", "double", "int", "long")
    return p.maybe_view(p.call(x, "add", 0.3183) if x.is_float and name in ("int", "long") else x, name)


def overwrite(p: Program, x: Var) -> Var:
    """Writes through a view, often from another view of the same memory, and goes on with the whole."""
    x = x if x.is_writable else p.call(x, "clone")
    target, source = view(p, x) if p.chance(0.7) else x, None
    if p.chance(0.3):
        dim = p.dim(x)
        target, source = (p.view(x, "narrow", dim, start, x.shape[dim] - 1) for start in p.rng.sample([0, 1], 2))
    kind = p.pick("copy_", "copy_", "add_", "mul_", "fill_", "zero_")
    operands = {"zero_": lambda: [], "fill_": lambda: [number(p, x)]}.get(kind, lambda: [source or p.partner(target)])
    p.write(target, kind, *operands())
    return x


def without_ties(p: Program, x: Var) -> Var:
    return p.call(x, "add", p.fresh(x.shape))


def reduce(p: Program, x: Var) -> Var:
    kind = p.pick("sum", "sum", "mean", "amax", "amin", "var", "logsumexp", "prod", "along", "along", "order")
    if x.rank == 0 or p.chance(0.1):
        return p.call(x, p.pick("sum", "mean", "max"))
    dim = p.dim(x)
    if kind == "along":
        name = p.pick("softmax", "log_softmax", "cumsum", "cumprod")
        p.is_exportable &= name != "cumprod"
        return p.call(x, name, dim)
    if kind == "order":
        name, part = p.pick("max", "min", "sort", "topk"), p.pick("values", "values", "indices")
        return p.call(without_ties(p, x), name, *[min(2, x.shape[dim])] * (name == "topk"), dim, part=part)
    dims = dim if kind == "prod" or p.chance(0.6) else p.rng.sample(range(x.rank), p.pick(*range(1, x.rank + 1)))
    return p.call(x, kind, dims, keepdim=p.chance(0.5))


def index(p: Program, x: Var) -> Var:
    kind = p.pick("index_select", "gather", "scatter", "scatter_add", "scatter_reduce", "index_add", "index_copy")
    dim = p.dim(x)
    size = x.shape[dim]
    count = p.pick(size, size, *range(1, size + 1))
    shape = with_size(x, dim, count)
    if kind == "index_select":
        indices = p.indices([count], size)
        return p.call(x, kind, dim, indices) if p.chance(0.7) else p.update(x, "index_fill", dim, indices, number(p, x))
    if kind == "gather":
        return p.call(x, kind, dim, p.indices(shape, size))
    source = x if count == size and p.chance(0.5) else p.like(x, shape)
    if kind.startswith("index"):
        return p.update(x, kind, dim, p.indices([count], size, 0 if kind == "index_copy" else None), source)
    if kind == "scatter_reduce":
        reduction = p.pick("sum", "prod", "amax", "amin", "mean")
        includes_self = p.chance(0.5)
        # PyTorch shares the gradient of an extreme with an equal element of `x`, even one that is left out.
        source = source if includes_self else without_ties(p, source)
        return p.update(x, kind, dim, p.indices(shape, size), source, reduction, include_self=includes_self)
    return p.update(x, kind, dim, p.indices(shape, size, dim if kind == "scatter" else None), source)


def epilogue(p: Program, y: Var) -> Var:
    for _ in range(p.pick(0, 1, 2, 3)):
        y = p.update(y, p.pick("add", "mul"), p.partner(y)) if p.chance(0.7) else unary(p, y)
    return y


def product(p: Program, x: Var) -> Var:
    require(x.is_float and x.rank > 0)
    depth, width = x.shape[-1], p.pick(*SIZES)
    kind = p.pick("matmul", "matmul", "linear", "gram", "left")
    if kind == "linear":
        return epilogue(p, p.call("nn", "linear", x, p.like(x, [width, depth]), p.pick(None, p.like(x, [width]))))
    if kind == "gram":
        transposed = p.view(x, "transpose", -1, -2)
        return epilogue(p, p.call(x, "matmul", p.maybe_view(transposed, "contiguous") if p.chance(0.3) else transposed))
    if kind == "left":
        return epilogue(p, p.call(p.like(x, [width, x.shape[max(-2, -x.rank)]]), "matmul", x))
    shape = p.pick([depth, width], [depth, depth], [depth], [*x.shape[:-2], depth, width], [2, 1, depth, width])
    return epilogue(p, p.call(x, "matmul", p.like(x, shape)))


def image(p: Program, x: Var) -> Var:
    require(x.is_float and x.rank in (3, 4) and x.tensor.numel() > 0)
    channels, spatial, size = x.shape[1], x.rank - 2, p.pick(1, 2, 3)
    kind = p.pick("conv", "conv", "conv_transpose", "max_pool", "avg_pool", "interpolate")
    window = {"stride": p.pick(1, 1, 2), "padding": p.pick(0, size // 2)}
    if kind == "interpolate":
        mode = p.pick("nearest", "bilinear" if spatial == 2 else "linear")
        return p.call("nn", kind, x, scale_factor=p.pick(2, 0.5), mode=mode)
    if kind.endswith("pool"):
        x = without_ties(p, x) if kind == "max_pool" else x
        return p.call("nn", f"{kind}{spatial}d", x, size, **window, ceil_mode=p.chance(0.3))
    groups = p.pick(1, 1, channels)
    filters = groups * p.pick(1, 2) if groups > 1 else p.pick(1, 3, channels)
    sides = [filters, channels // groups] if kind == "conv" else [channels, filters // groups]
    weight, bias = p.like(x, sides + [size] * spatial), p.pick(None, p.like(x, [filters]))
    y = p.call("nn", f"{kind}{spatial}d", x, weight, bias, **window, groups=groups, dilation=p.pick(1, 1, 2))
    return epilogue(p, y)


def norm(p: Program, x: Var) -> Var:
    require(x.is_float and x.rank > 0 and x.tensor.numel() > 0)
    kind = p.pick("layer_norm", "rms_norm", "group_norm", "batch_norm", "spelled", "spelled")
    if kind == "spelled":
        dim = p.pick(-1, -1, p.dim(x))
        deviation = p.update(x, "sub", p.call(x, "mean", dim, keepdim=True)) if p.chance(0.6) else x
        variance = p.call(p.call(deviation, "mul", deviation), "mean", dim, keepdim=True)
        padded = p.update(interrupted(p, variance, x), "add", 0.01)
        step, op = p.pick(("sqrt", "div"), ("rsqrt", "mul"))
        return epilogue(p, p.update(deviation, op, p.update(padded, step)))
    is_last = kind in ("layer_norm", "rms_norm")
    shape = x.shape[-p.pick(1, 1, 2) :] if is_last else x.shape[1:2]
    names = ["weight"] * p.chance(0.7) + ["bias"] * (kind != "rms_norm" and p.chance(0.6))
    options = {name: p.like(x, shape) for name in names} | {"eps": 0.01}
    if kind == "batch_norm":
        return epilogue(p, p.call("nn", kind, x, None, None, training=True, **options))
    return epilogue(p, p.call("nn", kind, x, shape if is_last else p.pick(1, *shape), **options))


def interrupted(p: Program, middle: Var, start: Var) -> Var:
    """Now and then writes to a pattern's input halfway, which a fusion that reads it later would see."""
    if start.is_writable and p.chance(0.25):
        p.write(start, "mul_", 0.5)
    return middle


def spelled_activation(p: Program, x: Var) -> Var:
    require(x.is_float)
    if p.chance(0.5):
        return p.update(interrupted(p, p.call(x, "sigmoid"), x), "mul", x)
    gate = p.update(p.update(p.call(x, "div", math.sqrt(2)), "erf"), "add", 1)
    return p.update(p.call(x, "mul", interrupted(p, gate, x)), "mul", 0.5)


def attention(p: Program, x: Var) -> Var:
    require(x.is_float and 2 <= x.rank <= 4 and x.tensor.numel() > 0)
    shape = with_size(x, -2, p.pick(x.shape[-2], *SIZES))
    key, value = p.like(x, shape), p.like(x, shape)
    if p.chance(0.4):
        options = p.pick({}, {"is_causal": True}, {"scale": 0.3}, None)
        options = {"attn_mask": p.like(x, [x.shape[-2], shape[-2]])} if options is None else options
        return p.call("nn", "scaled_dot_product_attention", x, key, value, **options)
    scores = p.update(p.call(x, "matmul", p.view(key, "transpose", -1, -2)), "mul", 0.5)
    scores = p.update(scores, "add", p.partner(scores)) if p.chance(0.4) else scores
    return p.call(interrupted(p, p.call(scores, "softmax", -1), p.pick(x, key)), "matmul", value)


def history(p: Program, x: Var) -> Var:
    """Cuts a value's history, or goes on with a gradient, which makes the program's own a second derivative."""
    require(x.tensor.requires_grad and not p.overwrites_operand)
    if p.chance(0.4):
        return p.maybe_view(x, "detach")
    leaf = p.pick(*(source.var for source in p.sources if source.requires_grad))

    def gradient(y: torch.Tensor, of: torch.Tensor) -> torch.Tensor:
        return torch.autograd.grad(y.sin().sum(), of, create_graph=True)[0].clone()

    text = f"lw.grad({x.name}.sin().sum(), {leaf.name}, {{ createGraph: true, allowUnused: true }})[0].clone()"
    result = p.record(text, gradient, [x, leaf], {})
    p.is_exportable = False
    return result


MOVES = (
    *(view, view, view, rearrange, rearrange, unary, unary, binary, binary, binary, choose, cast, overwrite, overwrite),
    *(reduce, reduce, index, index, product, product, image, image, norm, spelled_activation, attention, history),
)
