"""What the generators share: how far a result can be trusted, and the files that test/differential reads."""

import base64
import gzip
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

# Some hundreds of times a float32's rounding error, so that it crosses any threshold which rounding could.
NUDGE = 5e-5


def nudges(arrays: dict[str, np.ndarray], rng: np.random.Generator) -> list[dict[str, np.ndarray]]:
    """The arrays twice, with each float moved a little: one way, and then the other."""
    up, down = dict(arrays), dict(arrays)
    for name, array in arrays.items():
        if array.dtype.kind == "f":
            change = array * rng.uniform(-NUDGE, NUDGE, array.shape)
            up[name], down[name] = (np.asarray(array + sign * change, array.dtype) for sign in (1, -1))
    return [up, down]


def encode(array: np.ndarray) -> dict:
    return {"dtype": array.dtype.name, "shape": array.shape, "bytes": base64.b64encode(array.tobytes()).decode()}


def expectation(result: np.ndarray, nudged: Sequence[np.ndarray], slack: float = 0) -> dict | None:
    """A result with its slack: the most that nudging the inputs moved it. None if rounding could decide it."""
    for other in nudged:
        if other.shape != result.shape:
            return None
        if result.dtype.kind != "f":
            if not np.array_equal(other, result):
                return None
        elif result.size:
            slack = max(float(np.abs(other - result).max()), slack)
            if not np.isfinite(slack):
                return None
    return {**encode(result), "slack": slack}


def main(make_case: Callable[[int], dict]) -> None:
    """Takes a folder, the size of a batch and the first seed of each. A batch appears whole or not at all."""
    folder, size = Path(sys.argv[1]), int(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    np.seterr(all="ignore")
    for first in map(int, sys.argv[3:]):
        batch = [{"seed": seed, **make_case(seed)} for seed in range(first, first + size)]
        draft = folder / f".{first}-{os.getpid()}"
        draft.write_bytes(gzip.compress(json.dumps(batch).encode(), 1))
        draft.rename(folder / f"{first}.json.gz")
