"""Random tensor programs as JavaScript, with what PyTorch gives for two calls of each, gradients included."""

import contextlib
import warnings

import numpy as np
import torch
from cases import encode, expectation, main, nudges
from program_builder import SIZES, Program, UnusableError, Var
from program_ops import MOVES

Arrays = dict[str, np.ndarray]

CALLS = 2


def make_program(seed: int) -> tuple[Program, list[Var]]:
    p = Program(seed)
    shape = [p.pick(*SIZES[: 11 if rank < 1 else 8]) for rank in range(p.pick(1, 2, 2, 3, 3, 3, 4, 4))]
    p.rng.shuffle(shape)
    x = p.fresh(shape, p.pick(*[torch.float32] * 12, torch.float64, torch.int32, torch.int64, torch.uint8))
    length = p.pick(3, 6, 10, 16)
    while len(p.steps) < length:
        with contextlib.suppress(UnusableError):
            x = p.pick(*MOVES)(p, x if p.chance(0.7) else p.pick(*p.pool))

    used = [source.var for source in p.sources if source.var in p.read]
    p.sources = [source for source in p.sources if source.var in used]
    made = [y for y in p.pool if y.name.startswith("v")]
    unread, inner = [y for y in made if y not in p.read], [y for y in made if p.chance(0.08)]
    return p, list(dict.fromkeys([made[-1], *unread[-3:], *inner]))


def run(p: Program, outputs: list[Var], calls: list[Arrays]) -> list[Arrays]:
    """The results of each call in turn, for as long as they stay tame. What is written to a weight stays there."""
    tensors, results = {}, []
    for arrays in calls:
        for source in p.sources:
            if source.var.name in arrays:
                tensors[source.var.name] = torch.tensor(arrays[source.var.name], requires_grad=source.requires_grad)
        try:
            for step in p.steps:
                tensors[step.name] = step.run(lambda var: tensors[var.name])
        except UnusableError:
            break
        written = [source.var for source in p.sources if not source.requires_grad]
        found = {var.name: tensors[var.name] for var in outputs + written}
        # The same loss as in programs.test.js.
        terms = [tensors[var.name].sin().sum() for var in outputs if var.tensor.requires_grad]
        if terms:
            leaves = {source.var.name: tensors[source.var.name] for source in p.sources if source.requires_grad}
            gradients = torch.autograd.grad(sum(terms), list(leaves.values()), materialize_grads=True)
            found |= {f"{name}.grad": gradient for name, gradient in zip(leaves, gradients, strict=True)}
        results.append({name: tensor.detach().numpy().copy() for name, tensor in found.items()})
    return results


def saving_copies() -> torch.autograd.graph.saved_tensors_hooks:
    """Under these, backward gives the true gradient even if what it needs has been overwritten."""
    return torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach().clone(), lambda copy: copy)


def make_case(seed: int) -> dict:
    p, outputs = make_program(seed)
    calls = [{source.var.name: source.first for source in p.sources}]
    calls += [{s.var.name: s.draw() for s in p.sources if not s.is_weight} for _ in range(CALLS - 1)]
    variants = [calls, *zip(*(nudges(arrays, p.numbers) for arrays in calls), strict=True)]
    may_refuse = p.overwrites_operand
    try:
        results = [run(p, outputs, each) for each in variants]
    except RuntimeError:
        may_refuse = True
        try:
            with saving_copies():
                results = [run(p, outputs, each) for each in variants]
        except RuntimeError:
            results = [[]]

    def declared(source) -> str:
        array = source.first
        return f"// {source.var.name}: {array.dtype} {list(array.shape)}{', requiresGrad' * source.requires_grad}"

    returned = f"return {{ {', '.join(var.name for var in outputs)} }};"
    return {
        "text": "\n".join([*map(declared, p.sources), *p.lines, returned]),
        "weights": [source.var.name for source in p.sources if source.is_weight],
        "leaves": [source.var.name for source in p.sources if source.requires_grad],
        "isExportable": p.is_exportable,
        "mayRefuseGradient": may_refuse,
        "calls": [
            {
                "given": {name: encode(array) for name, array in arrays.items()},
                "expected": {name: expectation(y, [each[name] for each in nudged]) for name, y in found.items()},
            }
            for arrays, found, *nudged in zip(calls, *results, strict=False)
        ],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    main(make_case)
