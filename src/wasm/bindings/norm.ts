import { channelsLastStrides, contiguousStrides, isContiguous } from "../../core/layout.js";
import type { Inputs, Node, Op } from "../../core/op.js";
import { numel } from "../../core/shape.js";
import { Value } from "../../core/value.js";
import { type ChannelNormAttrs, channelNormBackwardOp, channelNormOp } from "../../ops/channel-norm.js";
import { layerNormOp, type NormAttrs, type NormInputs, normBackwardOp, rmsNormOp } from "../../ops/norm.js";
import { sumOp } from "../../ops/reduce.js";
import * as kernels from "../generated/kernels.js";
import type { Launch, Pointer } from "../step-code.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { inVectors, perTile } from "./lines.js";

/** Operations for each element. */
const WORK = 8;

/** Room for a `Moments`. */
const ROW_SCRATCH = 16;

/** Each tile of the backward pass writes two rows of partial sums. With this many rows, that is a small share. */
const LEAST_BACKWARD_ROWS = 32;

function hasFloat32Elements(inputs: Inputs): boolean {
  return allFloat32(inputs) && inputs[0]?.numel !== 0;
}

function rowMajor(steps: Steps, value: Value | undefined): Pointer | undefined {
  return value && steps.at(isContiguous(value) ? value : steps.arranged(value, contiguousStrides(value.shape)));
}

function rowsOf(
  x: Value,
  size: number,
  leastPerTile = 1,
): [Launch, { rows: number; rowsPerTile: number; size: number }] {
  const [rows, rowsPerTile] = [x.numel / size, Math.max(perTile(size), leastPerTile)];
  const launch = { tiles: Math.ceil(rows / rowsPerTile), work: WORK * x.numel, scratch: ROW_SCRATCH };
  return [launch, { rows, rowsPerTile, size }];
}

function bindNorm(op: Op<NormInputs, NormAttrs>, centered: boolean): Binding {
  return bind(op, {
    supports: (inputs) => allFloat32(inputs),
    prepare(steps, { inputs, outputs: [y], attrs: { dims, eps } }) {
      const [input, weight, bias] = inputs.map((value) => rowMajor(steps, value));
      const [launch, rows] = rowsOf(y, numel(y.shape.slice(y.rank - dims)));
      kernels.normalizeRows(steps, launch, { input, output: steps.at(y), ...rows, weight, bias, eps, centered });
    },
  });
}

const normBackward = bind(normBackwardOp, {
  supports: (inputs) => hasFloat32Elements(inputs),
  prepare(steps, { inputs, outputs: [gradX, ...parameterGrads], attrs: { eps, centered } }) {
    const [input, grad, weight] = inputs.map((value) => rowMajor(steps, value));
    const { shape, strides, numel: size } = parameterGrads[0];
    const [launch, rows] = rowsOf(gradX, size, LEAST_BACKWARD_ROWS);
    const pitch = inVectors(size);
    const partials = steps.temporary({ dtype: "float32", shape: [launch.tiles, 2, pitch] });
    const pointers = { input, grad, weight, output: steps.at(gradX), partials: steps.at(partials) };
    kernels.normalizeRowsBackward(steps, launch, { ...pointers, ...rows, pitch: 4 * pitch, eps, centered });
    for (const [row, total] of parameterGrads.entries()) {
      const layout = { shape: [launch.tiles, ...shape], strides: [2 * pitch, ...strides], offset: row * pitch };
      steps.emit(sumOp, [new Value(partials.storage, "float32", layout)], { dims: [0], keepdim: false }, [total]);
    }
  },
});

function normalizeGroupRows(steps: Steps, { inputs, outputs, attrs }: Node<NormInputs, ChannelNormAttrs>): void {
  const [x] = inputs;
  const { groups, eps } = attrs;
  const [input, weight, bias] = inputs.map((value) => rowMajor(steps, value));
  const [output, mean, variance] = outputs.map((value) => steps.at(value));
  const [launch, rows] = rowsOf(x, x.numel / (x.shape[0] * groups));
  const pointers = { input, output, weight, bias, mean, variance };
  kernels.normalizeGroupRows(steps, launch, { ...pointers, ...rows, groups, groupChannels: x.shape[1] / groups, eps });
}

/** The three steps of either direction. `findCoefficients` adds the middle one, which is all that differs. */
function normalizeChannels(
  steps: Steps,
  [x, gradient]: readonly [Value, Value?],
  result: Value,
  { groups, acrossBatch }: ChannelNormAttrs,
  findCoefficients: (launch: Launch, args: kernels.ChannelArgs) => void,
): void {
  const channels = x.shape[1];
  const items = acrossBatch ? 1 : x.shape[0];
  const places = x.numel / (items * channels);
  // A chunk is summed in float32, so it must be short; its sums are read one by one, so it must not be too short.
  const chunkPlaces = Math.min(Math.max(perTile(channels), 64), 256);
  const launch = { tiles: items * Math.ceil(places / chunkPlaces), work: (WORK / 2) * x.numel };
  const pitch = 4 * inVectors(channels);
  const strides = channelsLastStrides(x.shape);
  const [input, grad] = [x, gradient].map((value) => value && steps.at(steps.arranged(value, strides)));
  const sums = steps.workspace(2 * pitch * launch.tiles);
  const coefficients = steps.workspace(4 * pitch * items);
  const args = { input, grad, sums, coefficients, pitch, items, places, channels, chunkPlaces };
  kernels.sumChannels(steps, launch, args);
  findCoefficients({ tiles: groups, work: 50 * launch.tiles * channels }, args);
  kernels.rescaleChannels(steps, launch, { ...args, output: steps.at(result) });
}

export const normBindings: readonly Binding[] = [
  bindNorm(layerNormOp, true),
  bindNorm(rmsNormOp, false),
  normBackward,
  bind(channelNormOp, {
    supports: (inputs) => hasFloat32Elements(inputs),
    prepare(steps, node) {
      const { inputs, outputs, attrs } = node;
      if (!attrs.acrossBatch && isContiguous(outputs[0])) return normalizeGroupRows(steps, node);
      const [weight, bias] = [inputs[1], inputs[2]].map((value) => rowMajor(steps, value));
      const [, mean, variance] = outputs.map((value) => steps.at(value));
      normalizeChannels(steps, [inputs[0]], outputs[0], attrs, (launch, args) =>
        kernels.groupCoefficients(steps, launch, { ...args, ...attrs, weight, bias, mean, variance }),
      );
    },
  }),
  bind(channelNormBackwardOp, {
    supports: (inputs) => hasFloat32Elements(inputs),
    prepare(steps, { inputs: [x, grad, ...perGroup], outputs, attrs }) {
      const [mean, variance, weight] = perGroup.map((value) => rowMajor(steps, value));
      const [, gradWeight, gradBias] = outputs.map((value) => steps.at(value));
      const pointers = { weight, mean, variance, gradWeight, gradBias };
      normalizeChannels(steps, [x, grad], outputs[0], attrs, (launch, args) =>
        kernels.groupCoefficientsBackward(steps, launch, { ...args, ...attrs, ...pointers }),
      );
    },
  }),
];
