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
    # A first prompt begins at 0, even where seqlens_k is its length and not one less.
    row.add(GROUPED, *latest(1, 3), *past(1, 8), int32(3), np.array(3, np.int32), **every, **HEADS)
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
        inputs += [
            floats(2, length, heads * value_width),
            floats(2, heads, width, value_width) if length == 1 else None,
        ]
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


def float_experts(hidden: int, inner: int, fused: int = 1) -> list[np.ndarray]:
    """The weights and biases of five experts' two layers."""
    first = floats(5, fused * inner, hidden, scale=0.3), floats(5, fused * inner)
    return [*first, floats(5, hidden, inner, scale=0.3), floats(5, hidden)]


def codes(*shape: int) -> np.ndarray:
    return random.integers(256, size=shape, dtype=np.uint8)


def quantized_layer(rows: int, depth: int, bits: int, block: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The codes, scales and biases of five experts, then their zero points. A block of 0 is a whole row."""
    scales = (rows, depth // block) if block else (rows,)
    zeros = codes(5, *scales[:-1], -(-scales[-1] * bits // 8))
    return [codes(5, rows, depth * bits // 8), abs(floats(5, *scales, scale=2**-bits)), floats(5, rows)], zeros


def experts(folder: Path) -> None:
    row = Row(23)
    swiglu = {"activation_type": "swiglu", "swiglu_fusion": 1}
    limited = swiglu | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 1.5}
    op = "com.microsoft.MoE"
    for tokens, normalizes in itertools.product([1, 2, 3, 17], [0, 1]):
        inputs = floats(1, tokens, 8), floats(tokens, 5), *float_experts(8, 6, 2)
        row.add(op, *inputs, k=2, normalize_routing_weights=normalizes, **limited)
    for activation in ["relu", "gelu", "silu", "identity"]:
        row.add(op, floats(4, 8), floats(4, 5), *float_experts(8, 6), activation_type=activation)
    # Every token picks the last experts, and then they are spread as evenly as they can be.
    for scores in [np.tile(exactly(0, 1, 2, 3, 4), (11, 1)), np.eye(5, dtype=np.float32)[np.arange(11) % 5]]:
        row.add(op, floats(11, 8), scores, *float_experts(8, 6, 2), **swiglu)

    op = "com.microsoft.QMoE"
    for bits, block, has_zeros, tokens in itertools.product([2, 4, 8], [0, 32], [False, True], [1, 7]):
        (first, first_zeros), (second, second_zeros) = (
            quantized_layer(*size, bits, block) for size in [(64, 96), (96, 32)]
        )
        inputs = [floats(tokens, 96), floats(tokens, 5), *first, *second, None, None, None]
        inputs += [first_zeros, second_zeros] if has_zeros else []
        how = {"k": 2, "expert_weight_bits": bits, "normalize_routing_weights": 1} | (
            {"block_size": block} if block else {}
        )
        row.add(op, *inputs, fixed=[i for i in range(2, len(inputs)) if inputs[i] is not None], **how, **limited)
    layers = [*quantized_layer(64, 32, 4, 16)[0], *quantized_layer(32, 32, 4, 16)[0]]
    # Without router_weights, onnxruntime normalizes even where the attribute says not to.
    for shares, normalizes in [(None, 1), (abs(floats(3, 5)), 0), (abs(floats(3, 5)), 1)]:
        inputs = floats(3, 32), floats(3, 5), *layers, *[None] * 6, shares
        row.add(op, *inputs, fixed=range(2, 8), k=2, block_size=16, normalize_routing_weights=normalizes, **swiglu)
    row.add("com.microsoft.GatedAdd", floats(2, 3, 4), floats(2, 3, 4), floats(2, 3, 1))
    row.save(folder)


def extras(folder: Path) -> None:
    row = Row(23)
    for kind, (columns, depth) in itertools.product([0, 1], [(8, 32), (5, 7)]):
        weight = codes((columns * depth + 1) // 2), abs(floats(-(-columns * depth // 16)))
        how = {"N": columns, "K": depth, "block_size": 16, "quant_type": kind}
        row.add("com.microsoft.MatMulBnb4", floats(2, 3, depth), *weight, fixed=(1, 2), **how)
    # With g_idx, onnxruntime passes over packed zero points. A unit test has those.
    for zeros in [None, floats(6, 3)]:
        groups = random.permutation(48).astype(np.int32) // 16
        inputs = floats(2, 48), codes(6, 3, 8), floats(6, 3), zeros, groups, floats(6)
        row.add("com.microsoft.MatMulNBits", *inputs, fixed=(1, 2, 4), N=6, K=48, block_size=16)

    row.add("com.microsoft.Inverse", floats(2, 4, 4) + 3 * np.eye(4, dtype=np.float32))
    for mode in ["bilinear", "nearest", "bicubic"]:
        row.add("com.microsoft.GridSample", floats(2, 3, 7, 10), floats(2, 5, 6, 2), mode=mode)
    row.add("com.microsoft.Trilu", floats(2, 4, 5))
    row.add("com.microsoft.Trilu", floats(2, 4, 5), np.array(-1), upper=0)
    row.add("com.microsoft.GatherND", floats(3, 4, 5), int32([2, 1], [0, 3]))
    row.add("com.microsoft.TransposeMatMul", floats(2, 3, 4), floats(2, 5, 4), transB=1, alpha=0.5)
    row.save(folder)


if __name__ == "__main__":
    main({"contrib-caches": caches, "contrib-states": states, "contrib-experts": experts, "contrib-extras": extras})
