"""The contrib operators that today's exporters write, as onnxruntime computes them. See operator_models.py."""

import itertools
from pathlib import Path

import numpy as np

from model_cache import main
from operator_models import Row, exactly, floats, int32, random

GROUPED = "com.microsoft.GroupQueryAttention"
HEADS = {"num_heads": 4, "kv_num_heads": 2}


def latest(batch: int, length: int) -> list[np.ndarray]:
    return [floats(batch, length, width) for width in (64, 32, 32)]


def past(batch: int, room: int) -> list[np.ndarray]:
    return [floats(batch, 2, room, 16) for _ in range(2)]


def lengths(*totals: int, bound: int = 0) -> list[np.ndarray]:
    return [int32(*totals) - 1, np.array(max(bound, *totals), np.int32)]


def caches(folder: Path) -> None:
    row, tables = Row(23), [floats(24, 8), floats(24, 8)]
    sliding = HEADS | {"sliding_window_cache": 1, "local_window_size": 4, "do_rotary": 1}
    # The new tokens, and each item's tokens with them. Rows that hold no position are unspecified, so a cache that
    # comes out is compared only where it is full.
    steps = [(3, (3,)), (9, (9,)), (1, (5,)), (1, (7, 12)), (1, (9, 6)), (3, (8,)), (8, (15,))]
    for capacity, (length, totals) in itertools.product([4, 6], steps):
        batch = len(totals)
        inputs = [*latest(batch, length), *past(batch, capacity), *lengths(*totals), *tables]
        is_full = all(total >= capacity and (total - capacity) % (capacity - 3) == 0 for total in totals)
        row.add(GROUPED, *inputs, outputs=range(3), unused=() if is_full else (1, 2), **sliding)
        row.add(GROUPED, *inputs, None, floats(1, 4, length, max(totals)), outputs=range(3), unused=(1, 2), **sliding)

    every = {"outputs": range(3), "unused": (1, 2)}
    # The rows of padding are unspecified too, so these chunks have none. Their items begin at different places.
    chunk = [*latest(2, 3), *past(2, 10), *lengths(3, 8, bound=10), *tables, *[None] * 7, int32(3, 3)]
    row.add(GROUPED, *chunk, do_rotary=1, **every, **HEADS)
    row.add(GROUPED, *latest(2, 1), *past(2, 9), *lengths(6, 3), causal=0, **every, **HEADS)
    row.add(GROUPED, *latest(1, 3), *past(1, 9), *lengths(7), None, None, None, floats(1, 1, 3, 7), **every, **HEADS)
    row.add(GROUPED, *latest(1, 1), *past(1, 4), *lengths(5), outputs=range(4), qk_output=2, **HEADS)
    borrowed = [latest(1, 2)[0], floats(1, 0, 32), floats(1, 0, 32), *past(1, 6), *lengths(6), *tables]
    row.add(GROUPED, *borrowed, outputs=range(3), do_rotary=1, **HEADS)

    places = random.integers(24, size=(3, 2, 5))
    for layout, interleaved in itertools.product([0, 1], [0, 1]):
        how = {"mrope_section": [4, 3, 1], "mrope_layout": layout, "interleaved": interleaved}
        row.add("com.microsoft.MRotaryEmbedding", floats(2, 3, 5, 16), places, *tables, **how)
    how = {"mrope_section": [2, 3, 3], "num_heads": 2, "rotary_embedding_dim": 16, "scale": 0.5}
    row.add("com.microsoft.MRotaryEmbedding", floats(2, 5, 48), places, *tables, **how)
    row.save(folder)


def states(folder: Path) -> None:
    row = Row(23)
    # The heads of queries, keys and values, and the widths of keys and values.
    sizes = [(2, 2, 2, 8, 8), (4, 2, 2, 5, 37), (2, 2, 4, 16, 64), (1, 1, 3, 4, 3)]
    for rule, size, length in itertools.product(["linear", "gated", "delta", "gated_delta"], sizes, [1, 5]):
        queries, keys, heads, width, value_width = size
        inputs = [floats(2, length, queries * width), floats(2, length, keys * width, scale=width**-0.5)]
        inputs += [floats(2, length, heads * value_width), floats(2, heads, width, value_width) if length == 1 else None]
        inputs += [-abs(floats(2, length, heads * (width if width == 8 else 1))) if "gated" in rule else None]
        inputs += [abs(floats(2, length, 1 if width == 4 else heads, scale=0.5)) if "delta" in rule else None]
        how = {"q_num_heads": queries, "kv_num_heads": heads, "update_rule": rule}
        row.add("com.microsoft.LinearAttention", *inputs, outputs=range(2), **how)

    op, weight, bias = "com.microsoft.CausalConvWithState", floats(6, 1, 4), floats(6)
    row.add(op, floats(2, 6, 5), weight, outputs=range(2))
    row.add(op, floats(2, 6, 1), weight, bias, floats(2, 6, 3), outputs=range(2), activation="silu")
    row.add(op, floats(2, 6, 4), weight, bias, floats(2, 6, 6), outputs=range(2), dilation=2)
    row.add(op, floats(2, 5, 2, 3), weight, bias, floats(2, 3, 2, 3), outputs=range(2), channels_last=1)

    gates = floats(2, 3, 4, scale=9), floats(4), floats(4), floats(2, 3, 4)
    row.add("com.microsoft.LinearAttentionGate", *gates, outputs=range(2))
    for activation in ["silu", "sigmoid"]:
        row.add("com.microsoft.GatedRMSNorm", floats(2, 3, 12), floats(4), floats(2, 3, 12), activation=activation)
    row.save(folder)


if __name__ == "__main__":
    main({"contrib-caches": caches, "contrib-states": states})
