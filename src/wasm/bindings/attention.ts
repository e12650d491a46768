import { ITEM_SIZE } from "../../core/dtype.js";
import { broadcastStrides, contiguousStrides } from "../../core/layout.js";
import { Value } from "../../core/value.js";
import { attentionOp } from "../../ops/attention.js";
import * as kernels from "../generated/kernels.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { inVectors } from "./lines.js";

/** Up to this many queries, packing the keys and filling a panel of 8 costs more than it saves. */
const MOST_QUERIES_BY_ROW = 4;

/** Each tile packs the keys and values again. Over this many queries that is 2% of its work. */
const MOST_QUERIES_PER_TILE = 128;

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

export const attentionBindings: readonly Binding[] = [
  bind(attentionOp, {
    supports([query, key, value, mask]) {
      if (!allFloat32([query, key, value]) || key.numel === 0) return false;
      if (!mask) return true;
      return (mask.dtype === "bool" || mask.dtype === "float32") && (mask.shape.at(-1) ?? 1) === key.shape[2];
    },
    prepare(steps, { inputs, outputs: [output], attrs }) {
      const [items, heads, queries, valueWidth] = output.shape;
      const [, keyHeads, keys, keyWidth] = inputs[1].shape;
      const operands = [0, 1, 2, 3].map((index) => inputs[index] && withAdjacentRows(steps, inputs[index]));
      const [query, key, value, mask] = operands.map((operand) => steps.at(operand));
      const pitches = operands.map(pitchesOf);
      const [queryPitch, keyPitch, valuePitch, maskQueryPitch] = pitches.map(([, , row]) => row);
      const byRow = queries <= MOST_QUERIES_BY_ROW;
      const blocks = Math.ceil(queries / (byRow ? 1 : MOST_QUERIES_PER_TILE));
      const queriesPerTile = byRow ? 1 : 8 * Math.ceil(queries / blocks / 8);
      const widths = inVectors(keyWidth) + inVectors(valueWidth);
      const scratchFloats = byRow ? keys : kernels.ATTENTION_KEY_BLOCK * (16 + widths) + queriesPerTile * (3 + widths);
      const launch = {
        tiles: items * heads * Math.ceil(queries / queriesPerTile),
        work: 2 * items * heads * queries * keys * widths,
        scratch: 80 + 4 * scratchFloats,
      };
      (byRow ? kernels.attendByRow : kernels.attendInBlocks)(steps, launch, {
        ...{ query, key, value, mask, output: steps.at(output) },
        ...{ queryPitch, keyPitch, valuePitch, maskQueryPitch },
        ...{ heads, headsPerKeyHead: heads / keyHeads, queries, queriesPerTile, keys, keyWidth, valueWidth },
        headPitches: steps.table(pitches.flatMap((operand) => operand.slice(0, 2))),
        scale: attrs.scale,
        causalOffset: attrs.causal ? Math.min(Math.max(attrs.causalOffset ?? 0, -queries), keys) : keys,
        maskIsBool: inputs[3]?.dtype === "bool",
        zeroMaskedRows: attrs.zeroMaskedRows ?? false,
      });
    },
  }),
];
