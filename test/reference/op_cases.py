"""Writes PyTorch's results and gradients for the op case table. scripts/op-cases.js runs it."""

import json
import math
import re
import sys
from pathlib import Path

import torch
import torch.nn.functional as F

# Enough digits for each dtype's tolerance in test/unit/ops/harness.js, and no more.
DIGITS = {torch.float64: 14, torch.float32: 7, torch.float16: 4, torch.bfloat16: 3}


def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def function_for(request: dict):
    if "torch" in request:
        return eval(request["torch"], {"torch": torch, "F": F})
    name = snake_case(request["name"])
    if name.startswith("nn."):
        return getattr(F, name.removeprefix("nn."))
    if name.startswith("linalg."):
        return getattr(torch.linalg, name.removeprefix("linalg."))
    if name.endswith("_"):
        return lambda x, *args, **options: getattr(x.clone(), name)(*args, **options)
    homes = (torch, torch.linalg, torch.Tensor, F)
    return next(getattr(home, name) for home in homes if callable(getattr(home, name, None)))


def decode(item, leaves: list):
    """An argument as PyTorch takes it. Tensors that want a gradient are added to `leaves`."""
    match item:
        case list():
            return [decode(entry, leaves) for entry in item]
        case {"$int": text}:
            return int(text)
        case {"$float": text}:
            return float(text)
        case {"$tensor": spec}:
            elements = decode(spec["elements"], leaves)
            tensor = torch.tensor(elements, dtype=getattr(torch, spec["dtype"])).reshape(spec["shape"])
            if spec["differentiable"]:
                leaves.append(tensor.requires_grad_())
            return tensor
        case dict():
            return {
                snake_case(key): getattr(torch, value) if key == "dtype" else decode(value, leaves)
                for key, value in item.items()
            }
    return item


def encode_element(element, dtype: torch.dtype):
    if not dtype.is_floating_point:
        return int(element) if abs(element) <= 2**53 else str(element)
    if not math.isfinite(element):
        return json.dumps(element)
    rounded = float(f"{element:.{DIGITS[dtype]}g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e7 else rounded


def encode(tensor: torch.Tensor) -> list:
    elements = [encode_element(element, tensor.dtype) for element in tensor.flatten().tolist()]
    return [str(tensor.dtype).removeprefix("torch."), list(tensor.shape), elements]


def weighted_sum(outputs: list) -> torch.Tensor:
    """The scalar that is differentiated. The harness uses the same weights."""
    total = torch.zeros((), dtype=torch.float64)
    for place, output in enumerate(outputs):
        if output.is_floating_point():
            weights = torch.cos(torch.arange(output.numel(), dtype=torch.float64) * 0.7 + place)
            total = total + (output * weights.reshape(output.shape).to(output.dtype)).sum()
    return total


def evaluate(request: dict) -> dict:
    leaves = []
    args = decode(request["args"], leaves)
    options = args.pop() if args and isinstance(args[-1], dict) else {}
    result = function_for(request)(*args, **options)
    outputs = [torch.as_tensor(output) for output in (result if isinstance(result, tuple | list) else [result])]
    expected = {"outputs": [encode(output) for output in outputs]}
    total = weighted_sum(outputs)
    if total.requires_grad:
        gradients = torch.autograd.grad(total, leaves, allow_unused=True, materialize_grads=True)
        expected["gradients"] = [encode(gradient) for gradient in gradients]
    return expected


def main() -> None:
    failures = []
    for path, requests in json.loads(Path(sys.argv[1]).read_text()).items():
        lines = []
        for key, request in requests.items():
            try:
                lines.append(f"{json.dumps(key)}:{json.dumps(evaluate(request), separators=(',', ':'))}")
            except Exception as error:  # One run should list every case that PyTorch refuses.
                failures.append(f"{key}: {error!r:.300}")
        Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
