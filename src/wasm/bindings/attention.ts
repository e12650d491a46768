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

/** Each tile packs the keys and values again. Over this many queries that is about 2% of its work. */
const MOST_QUERIES_PER_TILE = 768;

/** With fewer, the threads would not end together. */
const TILES_PER_THREAD = 6;
const LEAST_QUERIES_PER_TILE = 64;

/** The packed keys and values of a block stay in the second-level cache, and a strip's scores in the first. */
const BLOCK_FLOATS = 65536;
const MOST_KEYS_PER_BLOCK = 512;
const LEAST_KEYS_PER_BLOCK = 64;

const clamped = (value: number, least: number, most: number): number => Math.min(Math.max(value, least), most);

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
    causalOffset: attrs.causal ? clamped(attrs.causalOffset ?? 0, -queries, keys) : keys,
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
  const { threads } = steps.settings;
  const rows = stripRows(steps.settings);
  const share = threads > 1 ? (allHeads * queries) / (TILES_PER_THREAD * threads) : queries;
  const queriesPerTile = evenBlock(queries, clamped(share, LEAST_QUERIES_PER_TILE, MOST_QUERIES_PER_TILE), rows);
  const floatsPerKey = keyWidth + valueWidth;
  const mostKeys = clamped(BLOCK_FLOATS / floatsPerKey, LEAST_KEYS_PER_BLOCK, MOST_KEYS_PER_BLOCK);
  const keysPerBlock = evenBlock(keys, mostKeys, 16);
  const floats = keysPerBlock * (floatsPerKey + kernels.PANEL_COLUMNS) + 2 * queriesPerTile;
  const scratch = 2 * kernels.PRODUCT_SCRATCH + 64 + 4 * floats;
  const launch = { tiles: allHeads * Math.ceil(queries / queriesPerTile), work, scratch };
  kernels.attendInBlocks(steps, launch, { ...args, queriesPerTile, keysPerBlock, stripRows: rows });
}

export const attentionBindings: readonly Binding[] = [
  bind(attentionOp, {
    supports([query, key, value, mask, lengths, sinks], { window, softcap }) {
      if (lengths || sinks || window || softcap) return false;
      if (!allFloat32([query, key, value]) || key.numel === 0) return false;
      if (!mask) return true;
      return (mask.dtype === "bool" || mask.dtype === "float32") && (mask.shape.at(-1) ?? 1) === key.shape[2];
    },
    prepare: prepareAttention,
  }),
];
