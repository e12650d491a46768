import { ITEM_SIZE } from "../../core/dtype.js";
import { broadcastStrides, contiguousStrides, stridesInOrder } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import { numel, range } from "../../core/shape.js";
import { Value } from "../../core/value.js";
import {
  type AttentionAttrs,
  type AttentionBackwardInputs,
  type AttentionInputs,
  attentionBackwardOp,
  attentionOp,
} from "../../ops/attention.js";
import { keptBy } from "../../ops/dropout.js";
import { type LinearAttentionInputs, linearAttentionOp } from "../../ops/linear-attention.js";
import { sumOp } from "../../ops/reduce.js";
import { type RopeAttrs, type RopeInputs, ropeOp } from "../../ops/rope.js";
import * as kernels from "../generated/kernels.js";
import type { Pointer } from "../step-code.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { inVectors, perTile } from "./lines.js";
import { packedSize } from "./products/gemm.js";
import { evenBlock, roundUp } from "./products/loops.js";
import { stripRows } from "./products/tiling.js";

type AttentionNode = Node<AttentionInputs, AttentionAttrs>;

/** The arguments that every attention kernel takes. */
type SharedArgs = Omit<kernels.AttentionSpanArgs, "partials" | "partialPitch" | "spans">;

/** Up to this many queries, packing the keys and values costs more than it saves. */
const MOST_QUERIES_BY_ROW = 4;

/** Each tile packs the keys and values again. Over this many queries, of all its heads, that is about 2% of its work. */
const MOST_ROWS_PER_TILE = 768;

/** With fewer, the threads would not end together. */
const TILES_PER_THREAD = 6;
const LEAST_ROWS_PER_TILE = 64;

/** The packed keys and values of a block stay in the second-level cache, and a strip's scores in the first. */
const BLOCK_FLOATS = 65536;
const MOST_KEYS_PER_BLOCK = 512;
const LEAST_KEYS_PER_BLOCK = 64;

/** With fewer heads than this, the backward pass cuts long ones into parts, so that more threads can take a share. */
const GRADIENT_TILES = 8;
const LEAST_QUERIES_PER_PART = 256;

/** Past every key that memory can hold, and small enough that positions do not overflow. */
const FARTHEST = 2 ** 29;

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

function rowMajor(steps: Steps, value: Value): Pointer {
  return steps.at(steps.arranged(value, contiguousStrides(value.shape)));
}

function lengthPitch(lengths: Value | undefined): number {
  return lengths && lengths.numel > 1 ? 4 * lengths.strides[0] : 0;
}

function kernelArgs(steps: Steps, inputs: AttentionInputs, output: Value, attrs: AttentionAttrs): SharedArgs {
  const [, heads, queries, valueWidth] = output.shape;
  const [, keyHeads, keys, keyWidth] = inputs[1].shape;
  const operands = [0, 1, 2, 3].map((index) => inputs[index] && withAdjacentRows(steps, inputs[index]));
  const [lengths, sinks] = [inputs[4], inputs[5]];
  const [query, key, value, mask] = operands.map((operand) => steps.at(operand));
  const pitches = operands.map(pitchesOf);
  const [keptShare, keptScale] = keptBy(attrs.dropout ?? 0);
  return {
    query,
    key,
    value,
    mask,
    lengths: steps.at(lengths),
    sinks: sinks && rowMajor(steps, sinks),
    output: steps.at(output),
    headPitches: steps.table([...pitches.flatMap((operand) => operand.slice(0, 2)), lengthPitch(lengths), 0]),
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
    softcap: attrs.softcap ?? 0,
    offset: clamped(attrs.causalOffset ?? 0, -FARTHEST, FARTHEST),
    causal: attrs.causal,
    window: Math.min(attrs.window ?? 0, FARTHEST),
    maskIsBool: inputs[3]?.dtype === "bool",
    zeroMaskedRows: sinks !== undefined || (attrs.zeroMaskedRows ?? false),
    zeroNanRows: attrs.zeroNanRows ?? false,
    generator: steps.at(inputs[6]),
    keptShare,
    keptScale,
  };
}

function prepareByRow(steps: Steps, args: SharedArgs, items: number, work: number): void {
  const { keys, valueWidth, headsPerKeyHead } = args;
  const rows = items * args.heads * args.queries;
  const spans = Math.min(Math.ceil(keys / kernels.SPAN_BLOCK), kernels.MOST_SPANS);
  const partialPitch = 16 + 4 * inVectors(valueWidth);
  const spanArgs = { ...args, partials: steps.workspace(rows * spans * partialPitch), partialPitch, spans };
  const scratch = 64 + 4 * headsPerKeyHead * kernels.SPAN_BLOCK;
  kernels.attendToSpan(steps, { tiles: (rows / headsPerKeyHead) * spans, work, scratch }, spanArgs);
  kernels.mergeSpans(steps, { tiles: rows, work: rows * spans * valueWidth, scratch: 128 }, spanArgs);
}

function prepareInBlocks(steps: Steps, args: SharedArgs, items: number, work: number): void {
  const { queries, keys, headsPerKeyHead } = args;
  const groups = (items * args.heads) / headsPerKeyHead;
  const { threads } = steps.settings;
  const rows = stripRows(steps.settings);
  const share = threads > 1 ? (items * args.heads * queries) / (TILES_PER_THREAD * threads) : Infinity;
  const rowsPerTile = clamped(share, LEAST_ROWS_PER_TILE, MOST_ROWS_PER_TILE);
  const queriesPerTile = evenBlock(queries, Math.max(rowsPerTile / headsPerKeyHead, rows), rows);
  const floatsPerKey = args.keyWidth + args.valueWidth;
  const mostKeys = clamped(BLOCK_FLOATS / floatsPerKey, LEAST_KEYS_PER_BLOCK, MOST_KEYS_PER_BLOCK);
  const keysPerBlock = evenBlock(keys, mostKeys, 16);
  const floats = keysPerBlock * (floatsPerKey + kernels.PANEL_COLUMNS) + 2 * queriesPerTile * headsPerKeyHead;
  const scratch = 2 * kernels.PRODUCT_SCRATCH + 64 + 4 * floats;
  const launch = { tiles: groups * Math.ceil(queries / queriesPerTile), work, scratch };
  kernels.attendInBlocks(steps, launch, { ...args, queriesPerTile, keysPerBlock, stripRows: rows });
}

function prepareAttention(steps: Steps, node: AttentionNode): void {
  const args = kernelArgs(steps, node.inputs, node.outputs[0], node.attrs);
  const [items] = node.outputs[0].shape;
  const work = 2 * items * args.heads * args.queries * args.keys * (args.keyWidth + args.valueWidth);
  (args.queries <= MOST_QUERIES_BY_ROW && !args.generator ? prepareByRow : prepareInBlocks)(steps, args, items, work);
}

function prepareGradient(steps: Steps, node: Node<AttentionBackwardInputs, AttentionAttrs>): void {
  const [[grad, ...inputs], [byQuery, ...byKey]] = [node.inputs, node.outputs];
  const args = kernelArgs(steps, inputs, steps.arranged(grad, stridesInOrder(grad.shape, [0, 2, 1, 3])), node.attrs);
  const { queries, keys } = args;
  const [items] = grad.shape;
  const heads = items * args.heads;
  const parts = clamped(Math.floor(queries / LEAST_QUERIES_PER_PART), 1, Math.ceil(GRADIENT_TILES / heads));
  const terms = byKey.map((total) => {
    const { dtype, shape, strides, numel } = total;
    return parts > 1 ? steps.temporary({ dtype, shape: [parts, ...shape], strides: [numel, ...strides] }) : total;
  });
  const [gradQuery, gradKey, gradValue] = [byQuery, ...terms].map((result) => steps.at(result));
  const scoresPitch = 4 * (roundUp(keys, 16) + 32);
  const widths = args.keyWidth + args.valueWidth;
  const panels =
    packedSize(widths, keys) + packedSize(keys, args.keyWidth) + packedSize(kernels.GRADIENT_BLOCK, widths);
  const scratch = kernels.PRODUCT_SCRATCH + 64 + (2 * kernels.GRADIENT_BLOCK + 1) * scoresPitch + 4 * panels;
  kernels.attentionGradient(
    steps,
    { tiles: heads * parts, work: 5 * heads * queries * keys * widths, scratch },
    { ...args, gradQuery, gradKey, gradValue, items, parts, scoresPitch, stripRows: stripRows(steps.settings) },
  );
  if (parts > 1)
    for (const [i, total] of byKey.entries()) steps.emit(sumOp, [terms[i]], { dims: [0], keepdim: false }, [total]);
}

function canAttend([query, key, value, mask, , sinks]: AttentionInputs): boolean {
  if (!allFloat32([query, key, value, sinks]) || key.numel === 0) return false;
  if (!mask) return true;
  return (mask.dtype === "bool" || mask.dtype === "float32") && (mask.shape.at(-1) ?? 1) === key.shape[2];
}

function prepareRope(steps: Steps, { inputs, outputs: [output], attrs }: Node<RopeInputs, RopeAttrs>): void {
  const [items, heads, length, width] = output.shape;
  const input = withAdjacentRows(steps, inputs[0]);
  const [itemPitch, headPitch, tokenPitch] = pitchesOf(input);
  const [, cos, sin, positions] = inputs;
  const rows = numel(cos.shape.slice(0, -1));
  const [tokens, tokensPerTile] = [items * length, perTile(heads * width)];
  kernels.rope(
    steps,
    { tiles: Math.ceil(tokens / tokensPerTile), work: 3 * output.numel },
    {
      input: steps.at(input),
      itemPitch,
      headPitch,
      tokenPitch,
      output: steps.at(output),
      cos: rowMajor(steps, cos),
      sin: rowMajor(steps, sin),
      rows,
      pairs: cos.shape[cos.rank - 1],
      positions: positions && rowMajor(steps, positions),
      widePositions: positions?.dtype === "int64",
      isPerItem: (positions?.numel ?? rows) > length,
      interleaved: attrs.interleaved,
      length,
      heads,
      width,
      tokens,
      tokensPerTile,
    },
  );
}

function prepareLinearAttention(steps: Steps, { inputs, outputs }: Node<LinearAttentionInputs, undefined>): void {
  const [items, heads, length, keyWidth] = inputs[1].shape;
  const valueWidth = inputs[2].shape[3];
  const [query, key, value, past, decay, rates] = range(6).map((i) => inputs[i] && rowMajor(steps, inputs[i]));
  const [output, present] = outputs.map((result) => steps.at(result));
  const group = inputs[0].shape[1] / heads;
  kernels.linearAttention(
    steps,
    {
      tiles: items * heads * Math.ceil(valueWidth / kernels.STATE_COLUMNS),
      work: (4 + 2 * group) * length * outputs[1].numel,
      scratch: 4 * (keyWidth + 1) * (kernels.STATE_COLUMNS + 1),
    },
    { query, key, value, past, decay, rates, output, present, group, length, keyWidth, valueWidth },
  );
}

export const attentionBindings: readonly Binding[] = [
  bind(attentionOp, { supports: canAttend, prepare: prepareAttention }),
  bind(attentionBackwardOp, { supports: ([, ...inputs]) => canAttend(inputs), prepare: prepareGradient }),
  bind(linearAttentionOp, { supports: allFloat32, prepare: prepareLinearAttention }),
  bind(ropeOp, { supports: ([x, cos, sin]) => allFloat32([x, cos, sin]), prepare: prepareRope }),
];
