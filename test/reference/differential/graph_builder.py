"""Writes a graph in ONNX's text syntax, and keeps track of each value's type and dimensions."""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

# A name stands for a size that varies. Dimensions of one name are equal in every run.
Dims = tuple[int | str, ...]

FED_SIZES = ("B", "S", "T")
WIDTHS = (1, 2, 3, 4, 4, 5, 6, 8, 8, 9, 12, 17)
# With these a product's weights pass 8 KB, from which size a planner may treat them otherwise.
WIDE_WIDTHS = (48, 48, 48, 50, 96)
MOST_LISTED = 300
TYPE_CODES = {"float": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "double": 11}
END = 2**63 - 1


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str
    dims: Dims

    @property
    def rank(self) -> int:
        return len(self.dims)

    def declaration(self) -> str:
        return f"{self.dtype}{f'[{joined(self.dims)}]' if self.dims else ''} {self.name}"


@dataclass
class Scope:
    """The nodes of one graph, and the values that later nodes may pick as operands."""

    pool: list[Value]
    lines: list[str] = field(default_factory=list)


class Text(str):
    """An attribute that is written as it stands."""


def joined(items) -> str:
    return ", ".join(map(str, items))


def replaced(dims: Dims, axis: int, *sizes: int | str) -> Dims:
    axis %= len(dims)
    return (*dims[:axis], *sizes, *dims[axis + 1 :])


def broadcast(*shapes: Dims) -> Dims:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(dims)) + dims for dims in shapes), strict=True)
    return tuple(next((size for size in column if size != 1), 1) for column in columns)


def is_fixed(*sizes: int | str) -> bool:
    return all(isinstance(size, int) for size in sizes)


def is_image(x: Value) -> bool:
    return x.rank in (3, 4) and is_fixed(x.dims[1]) and x.dims[1] <= 16


def attribute_text(content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Text) else f'"{content}"'
    return f"[{joined(content)}]" if isinstance(content, list) else str(content)


class Graph:
    """`rng` decides the structure and `weights` the numbers, so rewinding `rng` repeats a block with other weights."""

    def __init__(self, seed: int):
        self.rng, self.weights = random.Random(seed), random.Random(f"weights {seed}")
        self.opset = self.rng.choice([13, 17, 18, 21])
        self.is_wide = self.chance(0.2)
        self.widths = WIDE_WIDTHS if self.is_wide else WIDTHS
        self.scope = Scope([])
        self.depth = 0
        self.inputs: dict[str, Value] = {}
        self.initializers: list[str] = []
        # The elements of initializers that are too large to list in the text.
        self.unlisted: dict[str, np.ndarray] = {}
        self.read: set[str] = set()
        # Outputs that no node may pick as an operand, each with how far off it may be.
        self.aside: dict[Value, float] = {}
        self._constants: dict[tuple, Value] = {}
        self._names = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *options):
        return options[int(self.rng.random() * len(options))]

    def vary(self, *options):
        """A choice that now and then differs between the repeats of a block. It must not change any dimension."""
        usual = self.pick(*options)
        return self.weights.choice(options) if self.weights.random() < 0.08 else usual

    def has_width(self, x: Value) -> bool:
        """Whether the last dimension suits a product with a weight."""
        return is_fixed(x.dims[-1]) and x.dims[-1] <= max(self.widths)

    def axis(self, x: Value) -> int:
        return self.pick(*range(-x.rank, x.rank))

    def fresh(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def size(self) -> str:
        return self.fresh("n")

    def input(self, dims: Dims, dtype: str = "float", name: str | None = None) -> Value:
        value = Value(name or self.fresh("x"), dtype, dims)
        return self.inputs.setdefault(value.name, value)

    def count(self) -> Value:
        """A fed integer from 0 to 3."""
        return self.input((), "int64", self.pick("count0", "count1"))

    def flag(self) -> Value:
        return self.input((), "bool", self.pick("flag0", "flag1"))

    def constant(self, dtype: str, dims: Dims, elements: Sequence) -> Value:
        is_node = self.chance(0.2)
        value = Value(self.fresh("c"), dtype, dims)
        listed = f"{{{joined(elements)}}}"
        if is_node:
            tensor = Value("", dtype, dims).declaration()
            self.scope.lines.append(f"{value.name} = Constant <value = {tensor}{listed}> ()")
            return value
        known = self._constants.setdefault((dtype, dims, listed), value)
        if known is value:
            self.initializers.append(f"{value.declaration()} = {listed}")
        return known

    def _unlisted(self, dtype: str, dims: Dims, low: float, high: float) -> Value:
        """It has few distinct elements, so that the cached model compresses."""
        seed = self.weights.getrandbits(32)
        value = Value(self.fresh("c"), dtype, dims)
        known = self._constants.setdefault((dtype, dims, seed), value)
        if known is value:
            rng = np.random.default_rng(seed)
            levels = rng.uniform(low, high, 8).astype(dtype.replace("float", "float32"))
            self.unlisted[value.name] = rng.choice(levels, dims)
            self.initializers.append(f"{value.declaration()} = {{}}")
        return known

    def weight(self, dims: Dims, low: float = -1, high: float = 1) -> Value:
        if math.prod(dims) > MOST_LISTED:
            return self._unlisted("float", dims, low, high)
        return self.constant("float", dims, [f"{self.weights.uniform(low, high):.6f}" for _ in range(math.prod(dims))])

    def integers(self, dtype: str, dims: Dims, low: int, high: int) -> Value:
        if math.prod(dims) > MOST_LISTED:
            return self._unlisted(dtype, dims, low, high)
        return self.constant(dtype, dims, [self.weights.randint(low, high) for _ in range(math.prod(dims))])

    def _value_of(self, operand) -> Value | None:
        if isinstance(operand, list):
            return self.constant("int64", (len(operand),), operand)
        if isinstance(operand, float | int):
            return self.constant("float" if isinstance(operand, float) else "int64", (), [operand])
        return operand

    def node(self, op: str, operands: Sequence, results: Sequence[tuple[str, Dims]], **attributes) -> list[Value]:
        """Numbers and lists among the operands become constants. Attributes that are None are left out."""
        names = [value.name if value else '""' for value in map(self._value_of, operands)]
        while names and names[-1] == '""':
            names.pop()
        self.read.update(names)
        outputs = [Value(self.fresh("v"), dtype, dims) for dtype, dims in results]
        given = joined(f"{key} = {attribute_text(each)}" for key, each in attributes.items() if each is not None)
        head = f"{joined(value.name for value in outputs)} = {op}"
        self.scope.lines.append(f"{head}{f' <{given}>' if given else ''} ({joined(names)})")
        self.scope.pool.extend(outputs)
        return outputs

    def op(self, op: str, *operands, dims: Dims | None = None, dtype: str | None = None, **attributes) -> Value:
        """By default the result has the type of the first operand, and the dimensions of all of them broadcast."""
        values = [self._value_of(operand) for operand in operands]
        dims = broadcast(*(value.dims for value in values if value)) if dims is None else dims
        return self.node(op, values, [(dtype or values[0].dtype, dims)], **attributes)[0]

    def either_way(self, op: str, a, b) -> Value:
        return self.op(op, *self.pick((a, b), (b, a)))

    def cast(self, x: Value, dtype: str) -> Value:
        return self.op("Cast", x, dtype=dtype, to=TYPE_CODES[dtype])

    def reduce(self, op: str, x: Value, axes: list[int], keep: bool = True) -> Value:
        gone = {axis % x.rank for axis in axes}
        dims = tuple(1 if i in gone else size for i, size in enumerate(x.dims) if keep or i not in gone)
        if op == "ReduceSum" or self.opset >= 18:
            return self.op(op, x, axes, dims=dims, keepdims=int(keep))
        return self.op(op, x, dims=dims, axes=axes, keepdims=int(keep))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return self.op("Transpose", x, dims=tuple(x.dims[i] for i in order), perm=list(order))

    def shape(self, x: Value) -> Value:
        return self.op("Shape", x, dims=(x.rank,), dtype="int64")

    def size_of(self, x: Value, axis: int) -> Value:
        return self.op("Gather", self.shape(x), axis, dims=())

    def vector(self, *sizes: Value | int) -> Value:
        """Integers and scalars joined into a list, as exporters do it."""
        parts = [[size] if isinstance(size, int) else self.op("Unsqueeze", size, [0], dims=(1,)) for size in sizes]
        return self.op("Concat", *parts, dims=(len(sizes),), axis=0)

    def partner(self, x: Value) -> Value:
        """Floats that broadcast to `x`: an earlier value, a weight or a new input."""
        fits = [
            other
            for other in self.scope.pool
            if other.dtype == "float"
            and other.rank <= x.rank
            and all(size in (1, own) for size, own in zip(other.dims[::-1], x.dims[::-1], strict=False))
        ]
        source, earlier = self.rng.random(), self.pick(*fits or [x])
        if source < 0.45:
            return earlier
        is_fed = source < 0.6
        kept = x.dims[self.pick(0, 0, max(x.rank - 1, 0), *range(x.rank + 1)) :]
        dims = tuple(n if (is_fixed(n) or (is_fed and n in FED_SIZES)) and self.chance(0.8) else 1 for n in kept)
        return self.input(dims) if is_fed else self.weight(dims)

    def set_aside(self, x: Value) -> None:
        """For a value that may be empty: onnxruntime mishandles many operators on those."""
        self.scope.pool.remove(x)
        if self.depth == 0:
            self.aside[x] = 0

    @contextmanager
    def subgraph(self, *inputs: Value) -> Iterator[Scope]:
        outer, self.scope = self.scope, Scope([*self.scope.pool, *inputs])
        self.depth += 1
        yield self.scope
        self.depth -= 1
        self.scope = outer

    def body(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Text:
        """The text of the subgraph that is being written. Its outputs must be results of its own nodes."""
        own = {line.split(" =")[0] for line in self.scope.lines}
        results = [x if x.name in own and outputs.count(x) == 1 else self.op("Identity", x) for x in outputs]
        self.read.update(x.name for x in results)
        return Text(self.text(self.fresh("body"), inputs, results))

    def text(self, name: str, inputs: Sequence[Value], outputs: Sequence[Value], initializers: str = "") -> str:
        def declared(values: Sequence[Value]) -> str:
            unnamed = (tuple(n if is_fixed(n) or n in FED_SIZES else "?" for n in x.dims) for x in values)
            return joined(Value(x.name, x.dtype, dims).declaration() for x, dims in zip(values, unnamed, strict=True))

        nodes = "\n".join(self.scope.lines).replace("\n", "\n  ")
        return f"{name} ({declared(inputs)}) => ({declared(outputs)}) {initializers}{{\n  {nodes}\n}}"
