"""Records a program of tensor calls while PyTorch runs it. It can then be run again, and written as JavaScript."""

import json
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 8, 9, 17)

# Past this, a sum's rounding swamps its small terms, and integers are on their way to overflow.
LARGEST = 1e3

NAMESPACES = {"lw": torch, "nn": torch.nn.functional}


class UnusableError(Exception):
    """PyTorch refuses a call, or its result is not one that two libraries must agree on."""


@dataclass(eq=False)
class Memory:
    """What views share."""

    is_outside: bool = False
    # Whether some result may or may not be a view of it, which makes the effect of a write unspecified.
    is_frozen: bool = False


@dataclass(eq=False)
class Var:
    name: str
    tensor: torch.Tensor
    memory: Memory = field(default_factory=Memory)
    is_expanded: bool = False

    @property
    def shape(self) -> list[int]:
        return list(self.tensor.shape)

    @property
    def rank(self) -> int:
        return self.tensor.ndim

    @property
    def is_float(self) -> bool:
        return self.tensor.is_floating_point()

    @property
    def is_writable(self) -> bool:
        root = self.tensor._base if self.tensor._is_view() else self.tensor
        return not (self.memory.is_frozen or self.is_expanded or (root.requires_grad and root.is_leaf))


def camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def javascript(item) -> str:
    if isinstance(item, Var):
        return item.name
    if isinstance(item, list):
        return f"[{', '.join(map(javascript, item))}]"
    if isinstance(item, dict):
        return f"{{ {', '.join(f'{camel_case(key)}: {javascript(each)}' for key, each in item.items())} }}"
    if isinstance(item, torch.dtype):
        return json.dumps(str(item).removeprefix("torch."))
    return "undefined" if item is None else json.dumps(item)


def resolved(item, tensors: Callable[[Var], torch.Tensor]):
    if isinstance(item, list):
        return [resolved(each, tensors) for each in item]
    if isinstance(item, dict):
        return {key: resolved(each, tensors) for key, each in item.items()}
    return tensors(item) if isinstance(item, Var) else item


def vars_in(item) -> list[Var]:
    found = []
    resolved(item, found.append)
    return found


def is_tame(tensor: torch.Tensor) -> bool:
    return tensor.dtype in (torch.bool, torch.uint8) or not tensor.numel() or tensor.detach().abs().max() <= LARGEST


@dataclass
class Step:
    name: str
    function: Callable
    arguments: list
    options: dict
    part: int | None

    def run(self, tensors: Callable[[Var], torch.Tensor]) -> torch.Tensor:
        try:
            result = self.function(*resolved(self.arguments, tensors), **resolved(self.options, tensors))
            result = result if self.part is None else result[self.part]
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            raise UnusableError from error
        if not is_tame(result) or result.numel() > 3000:
            raise UnusableError
        return result


@dataclass
class Source:
    """A tensor from outside: an argument, which is new at each call, or a weight, which the function closes over."""

    var: Var
    draw: Callable[[], np.ndarray]
    first: np.ndarray
    is_weight: bool
    requires_grad: bool


class Program:
    def __init__(self, seed: int):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.has_gradients = self.chance(0.6)
        self.sources: list[Source] = []
        self.steps: list[Step] = []
        self.lines: list[str] = []
        self.pool: list[Var] = []
        self.read: set[Var] = set()
        self.is_exportable = True
        self.overwrites_operand = False

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *options):
        if not options:
            raise UnusableError
        return self.rng.choice(options)

    def dim(self, x: Var) -> int:
        return self.pick(*range(-x.rank, x.rank))

    def source(self, draw: Callable[[], np.ndarray], is_operand: bool = True) -> Var:
        first, is_weight = draw(), bool(self.sources) and self.chance(0.5)
        requires_grad = self.has_gradients and first.dtype.kind == "f" and self.chance(0.7)
        tensor = torch.tensor(first, requires_grad=requires_grad)
        var = Var(f"{'w' if is_weight else 'x'}{len(self.sources)}", tensor, Memory(is_outside=True))
        self.sources.append(Source(var, draw, first, is_weight, requires_grad))
        if is_operand:
            self.pool.append(var)
        return var

    def fresh(self, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Var:
        name = str(dtype).removeprefix("torch.")
        if dtype.is_floating_point:
            return self.source(lambda: np.asarray(self.numbers.uniform(-2, 2, shape), name))
        low, high = {"bool": (0, 2), "uint8": (0, 9)}.get(name, (-6, 7))
        return self.source(lambda: np.asarray(self.numbers.integers(low, high, shape), name))

    def indices(self, shape: Sequence[int], limit: int, distinct_along: int | None = None) -> Var:
        def draw() -> np.ndarray:
            if distinct_along is None:
                return np.asarray(self.numbers.integers(0, limit, shape))
            whole = list(shape)
            whole[distinct_along] = limit
            order = self.numbers.random(whole).argsort(distinct_along)
            return np.ascontiguousarray(order.take(range(shape[distinct_along]), distinct_along))

        if limit == 0:
            raise UnusableError
        return self.source(draw, is_operand=False)

    def like(self, x: Var, shape: Sequence[int] | None = None) -> Var:
        """An operand with the dtype of `x` and this shape. It is often `x` itself, or a view of it."""
        shape = x.shape if shape is None else list(shape)
        fits = [y for y in self.pool if y.shape == shape and y.tensor.dtype == x.tensor.dtype]
        return self.pick(*fits) if fits and self.chance(0.65) else self.fresh(shape, x.tensor.dtype)

    def partner(self, x: Var) -> Var:
        """An operand that broadcasts to `x`, now and then of another dtype."""
        if self.chance(0.5):
            return self.like(x)
        if self.chance(0.2):
            return self.pick(*(y for y in self.pool if y.shape == x.shape[x.rank - y.rank :]))
        return self.like(x, [size if self.chance(0.7) else 1 for size in x.shape[self.pick(*range(x.rank + 1)) :]])

    def record(self, text: str, function: Callable, arguments: list, options: dict, part: int | None = None) -> Var:
        step = Step(f"v{len(self.steps)}", function, arguments, options, part)
        result = Var(step.name, step.run(lambda var: var.tensor))
        self.steps.append(step)
        self.lines.append(f"const {step.name} = {text};")
        self.read.update(vars_in([arguments, options]))
        self.pool.append(result)
        return result

    def call(self, target: Var | str, name: str, *arguments, part: int | str | None = None, **options) -> Var:
        """Calls a method, or a function of "lw" or "nn". `part` picks one of several results."""
        listed = ", ".join(map(javascript, [*arguments, options] if options else arguments))
        is_method = isinstance(target, Var)
        text = f"{target.name if is_method else target}.{camel_case(name)}({listed})"
        if part is not None:
            text += f".{part}" if isinstance(part, str) else f"[{part}]"
        function = getattr(torch.Tensor if is_method else NAMESPACES[target], name)
        index = {"values": 0, "indices": 1}.get(part, part)
        return self.record(text, function, [target] * is_method + list(arguments), options, index)

    def view(self, x: Var, name: str, *arguments, **options) -> Var:
        return self.as_view(self.call(x, name, *arguments, **options), x)

    def as_view(self, view: Var, x: Var) -> Var:
        view.memory, view.is_expanded = x.memory, x.is_expanded
        return view

    def maybe_view(self, x: Var, name: str, *arguments, **options) -> Var:
        view = self.view(x, name, *arguments, **options)
        x.memory.is_frozen = True
        return view

    def update(self, x: Var, name: str, *arguments, **options) -> Var:
        """Calls a method, or half of the time its form that writes in place."""
        if not (x.is_writable and hasattr(torch.Tensor, f"{name}_") and self.chance(0.5)):
            return self.call(x, name, *arguments, **options)
        # A write cannot be taken back, so its result is tried first.
        Step("", getattr(torch.Tensor, name), [x, *arguments], options, None).run(lambda var: var.tensor)
        return self.write(x, f"{name}_", *arguments, **options)

    def write(self, x: Var, name: str, *arguments, **options) -> Var:
        """PyTorch leaves open what a write does to operands that overlap it. Here they are read first."""
        # A compiled function refuses to give a history to a tensor from outside.
        is_tracked = any(operand.tensor.requires_grad for operand in vars_in(list(arguments)))
        if not x.is_writable or (x.memory.is_outside and is_tracked):
            raise UnusableError
        overlaps = [isinstance(each, Var) and each.memory is x.memory for each in arguments]

        def function(target: torch.Tensor, *operands, **keywords) -> torch.Tensor:
            copies = (each.clone() if is_shared else each for each, is_shared in zip(operands, overlaps, strict=True))
            return getattr(target, name)(*copies, **keywords)

        listed = ", ".join(map(javascript, [*arguments, options] if options else arguments))
        result = self.record(f"{x.name}.{camel_case(name)}({listed})", function, [x, *arguments], options)
        self.is_exportable &= not x.memory.is_outside
        self.overwrites_operand |= any(overlaps)
        return self.as_view(result, x)
