// Max pooling, and the weighted sums that resize and average. Tables say which inputs each output reads.

import { contiguousStrides, physicalOrder } from "../../core/layout.js";
import { range, replaceAt } from "../../core/shape.js";
import { maxPoolIndicesOp, maxPoolOp } from "../../ops/pool.js";
import { windowsOf } from "../../ops/pool-geometry.js";
import { resampleOp } from "../../ops/resample.js";
import type { Taps } from "../../ops/taps.js";
import { Shader } from "../shader.js";
import { domainOf } from "../wgsl/elements.js";
import { primitive } from "../wgsl/library.js";
import { type KernelEntry, kernel } from "./kernel.js";

/** Strides that give the index along `dim`, for `Shader.walk`. */
function indexAlong(rank: number, dim: number): number[] {
  return range(rank).map((other) => Number(other === dim));
}

const ONE_PLACE = { inputSize: 1, firsts: [0], counts: [1], step: 1 };

function pooling(op: typeof maxPoolOp, result: string): KernelEntry {
  return kernel(op, {
    prepare(steps, { inputs: [x], attrs, outputs: [y] }) {
      const windows = [ONE_PLACE, ONE_PLACE, ...windowsOf(x.shape, attrs)].slice(-3);
      const [depth, height] = windows.map(({ firsts }) => firsts.length);
      const table = windows.flatMap(({ firsts, counts }) => [...firsts].flatMap((first, i) => [first, counts[i]]));
      const [plane, row, column] = [3, 2, 1].map((back) => indexAlong(y.rank, y.rank - back < 2 ? -1 : y.rank - back));
      const isFloat = domainOf(x.dtype) === "float";
      const wins = isFloat
        ? "is_nan(element) || lt_f(best, element) != 0"
        : `${primitive("lt", x.dtype)}(best, element).x != 0`;
      const shader = new Shader()
        .read({ x, windows: steps.table(Int32Array.from(table)) })
        .write({ y })
        .integers({
          starts: [0, depth, depth + height],
          dilation: windows.map(({ step }) => step),
          strides: [0, 0, ...x.strides.slice(2)].slice(-3),
          placeStrides: contiguousStrides(windows.map(({ inputSize }) => inputSize)),
        })
        .walk(
          "locate",
          y.shape,
          { x: x.strides.map((stride, dim) => (dim < 2 ? stride : 0)), y: y.strides, plane, row, column },
          physicalOrder(y),
        )
        .define(
          "fn entries(at: vec3i) -> vec3i { return vec3i(vec3u(windows(at.x).x, windows(at.y).x, windows(at.z).x)); }",
        );
      const launch = shader.forEach(
        y.numel,
        `
        let at = locate(id);
        let window = 2 * (u.starts.xyz + vec3i(at.plane, at.row, at.column));
        let first = entries(window);
        let count = entries(window + 1);
        var bestPlace = first;
        var best = x(at.x + dot(first, u.strides.xyz));
        for (var i = 0; i < count.x; i++) {
          for (var j = 0; j < count.y; j++) {
            for (var k = 0; k < count.z; k++) {
              let place = first + vec3i(i, j, k) * u.dilation.xyz;
              let element = x(at.x + dot(place, u.strides.xyz));
              if (${wins}) { best = element; bestPlace = place; }
            }
          }
        }
        set_y(at.y, ${result});`,
      );
      steps.launch(launch);
    },
  });
}

/** The terms of all results, one result after another: where each result's begin, and each term's input and weight. */
function termsOf({ inputSize, firsts, counts, step, width, weights }: Taps, transposed: boolean) {
  const forEachTerm = (visit: (result: number, input: number, weight: number) => void): void => {
    for (const [output, first] of firsts.entries()) {
      for (let tap = 0; tap < counts[output]; tap++) {
        const [input, weight] = [first + tap * step, weights[output * width + (width > 1 ? tap : 0)]];
        visit(transposed ? input : output, transposed ? output : input, weight);
      }
    }
  };
  const starts = new Int32Array((transposed ? inputSize : firsts.length) + 1);
  forEachTerm((result) => starts[result + 1]++);
  for (let i = 1; i < starts.length; i++) starts[i] += starts[i - 1];
  const count = starts[starts.length - 1];
  const terms = { starts, inputs: new Int32Array(count), weights: new Float32Array(count) };
  const next = starts.slice();
  forEachTerm((result, input, weight) => {
    terms.inputs[next[result]] = input;
    terms.weights[next[result]++] = weight;
  });
  return terms;
}

export const windowKernels = (): KernelEntry[] => [
  pooling(maxPoolOp, "best"),
  pooling(maxPoolIndicesOp, "widen(dot(bestPlace, u.placeStrides.xyz))"),
  kernel(resampleOp, {
    prepare(steps, { inputs: [x], attrs: { dim, taps, transposed }, outputs: [y] }) {
      const [starts, inputs, weights] = Object.values(termsOf(taps, transposed)).map((table) => steps.table(table));
      const strides = { x: replaceAt(x.strides, dim, 0), y: y.strides, output: indexAlong(y.rank, dim) };
      const shader = new Shader()
        .read({ x, starts, inputs, weights })
        .integers({ xStep: x.strides[dim] })
        .write({ y })
        .walk("locate", y.shape, strides, physicalOrder(y));
      const launch = shader.forEach(
        y.numel,
        `
        let at = locate(id);
        var total = 0.0;
        for (var i = i32(starts(at.output).x); i < i32(starts(at.output + 1).x); i++) {
          total += weights(i) * x(at.x + i32(inputs(i).x) * u.xStep);
        }
        set_y(at.y, total);`,
      );
      steps.launch(launch);
    },
  }),
];
