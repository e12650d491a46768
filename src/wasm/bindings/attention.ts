import { ITEM_SIZE } from "../../core/dtype.js";
import { broadcastStrides, contiguousStrides } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import { Value } from "../../core/value.js";
import { type AttentionAttrs, type AttentionInputs, attentionOp } from "../../ops/attention.js";
import * as kernels from "../generated/kernels.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { evenBlock } from "./products/loops.js";
import { stripRows } from "./products/tiling.js";

type AttentionNode = Node<AttentionInputs, AttentionAttrs>;

/** Up to this many queries, packing the keys and values costs more than it saves. */
const MOST_QUERIES_BY_ROW = 4;

/** Each tile packs the keys and values again. Over this many queries that is a few percent of its work. */
const MOST_QUERIES_PER_TILE = 240;

/** The packed keys and values of a block, and its scores, stay in the second-level cache. */
const MOST_KEYS_PER_BLOCK = 256;

/** `value` with adjacent elements in each row. A copy keeps the other broadcast dimensions as they are. */
function withAdjacentRows(steps: Steps, value: Value): Value {
  if (value.rank === 0 || value.shape.at(-1) === 1 || value.strides.at(-1) === 1) return value;
  const shape = value.shape.map((size, dim) => (value.strides[dim] === 0 && dim < value.rank - 1 ? 1 : size));
  const distinct = new Value(value.storage, value.dtype, { shape, strides: value.strides, offset: value.offset });
  return steps.arranged(distinct, contiguousStrides(shape));
}

/** The bytes from one item, head and row to the next. */
function pitchesOf(value: Value | undefined): number[] {
  if (!value) return [0, 0, 0];
  return broadcastStrides(value, [0, 0, 0, 0]).map((stride) => stride * ITEM_SIZE[value.dtype]);
}

function kernelArgs(steps: Steps, { inputs, outputs: [output], attrs }: AttentionNode): kernels.AttentionArgs {
  const [, heads, queries, valueWidth] = output.shape;
  const [, keyHeads, keys, keyWidth] = inputs[1].shape;
  const operands = [0, 1, 2, 3].map((index) => inputs[index] && withAdjacentRows(steps, inputs[index]));
  const [query, key, value, mask] = operands.map((operand) => steps.at(operand));
  const pitches = operands.map(pitchesOf);
  return {
    query,
    key,
    value,
    mask,
    output: steps.at(output),
    headPitches: steps.table(pitches.flatMap((operand) => operand.slice(0, 2))),
    queryPitch: pitches[0][2],
    keyPitch: pitches[1][2],
    valuePitch: pitches[2][2],
    maskQueryPitch: pitches[3][2],
    heads,
    headsPerKeyHead: heads / keyHeads,
    queries,
    keys,
    keyWidth,
    valueWidth,
    scale: attrs.scale,
    causalOffset: attrs.causal ? Math.min(Math.max(attrs.causalOffset ?? 0, -queries), keys) : keys,
    maskIsBool: inputs[3]?.dtype === "bool",
    zeroMaskedRows: attrs.zeroMaskedRows ?? false,
    zeroNanRows: attrs.zeroNanRows ?? false,
  };
}

function prepareAttention(steps: Steps, node: AttentionNode): void {
  const args = kernelArgs(steps, node);
  const { queries, keys, keyWidth, valueWidth } = args;
  const allHeads = node.outputs[0].shape[0] * args.heads;
  const work = 2 * allHeads * queries * keys * (keyWidth + valueWidth);
  if (queries <= MOST_QUERIES_BY_ROW) {
    kernels.attendByRow(steps, { tiles: allHeads * queries, work, scratch: 128 + 4 * keys }, args);
    return;
  }
  const queriesPerTile = evenBlock(queries, MOST_QUERIES_PER_TILE, kernels.QUERY_GROUP);
  const keysPerBlock = evenBlock(keys, MOST_KEYS_PER_BLOCK, 16);
  const floatsPerKey = keyWidth + valueWidth + kernels.PANEL_COLUMNS + kernels.QUERY_GROUP;
  const scratch = kernels.PRODUCT_SCRATCH + 64 + 4 * (keysPerBlock * floatsPerKey + 2 * queriesPerTile);
  const launch = { tiles: allHeads * Math.ceil(queries / queriesPerTile), work, scratch };
  kernels.attendInBlocks(steps, launch, {
    ...args,
    queriesPerTile,
    keysPerBlock,
    stripRows: stripRows(steps.settings),
  });
}

export const attentionBindings: readonly Binding[] = [
  bind(attentionOp, {
    supports([query, key, value, mask]) {
      if (!allFloat32([query, key, value]) || key.numel === 0) return false;
      if (!mask) return true;
      return (mask.dtype === "bool" || mask.dtype === "float32") && (mask.shape.at(-1) ?? 1) === key.shape[2];
    },
    prepare: prepareAttention,
  }),
];
