// Running a model on calibration data: for the ranges of its values, and for their errors once it is quantized.

import type { Device } from "../core/device.js";
import { describe, fail, locate } from "../core/errors.js";
import { makeNode, makeValueInfo } from "../onnx/format/build.js";
import { encode } from "../onnx/format/encode.js";
import type { Model } from "../onnx/format/file.js";
import { GraphIndex } from "../onnx/graph-index.js";
import { loadOnnx } from "../onnx/load.js";
import { scope } from "../tensor/handle.js";
import type { Tensor } from "../tensor.js";
import type { Ranges } from "./static-mode.js";
import { relativeError } from "./weights.js";

export type Feeds = Readonly<Record<string, Tensor>>;

/** Runs a model that is loaded for this alone. */
async function withModel<Result>(
  proto: Model,
  device: Device | undefined,
  use: (run: (feeds: Feeds, item: number) => Record<string, Tensor>) => Promise<Result> | Result,
): Promise<Result> {
  const model = await loadOnnx(encode("model", proto), { device });
  try {
    return await use((feeds, item) => {
      try {
        return model.runSync(feeds);
      } catch (error) {
        throw locate(error, `item ${item} of quantizeOnnx's calibration`);
      }
    });
  } finally {
    model.dispose();
  }
}

/** The least and the greatest element of each named value. The graph reduces them itself, so none need be kept. */
export function measureRanges(
  model: Model,
  names: readonly string[],
  calibration: AsyncIterable<Feeds>,
  device: Device | undefined,
): Promise<Ranges> {
  const index = new GraphIndex(model.graph);
  const probes = names.map((name) =>
    ["ReduceMin", "ReduceMax"].map((opType) =>
      makeNode(opType, [name], [index.freshName(opType + name)], { keepdims: 0 }),
    ),
  );
  const output = probes.flat().map((probe) => makeValueInfo(probe.output[0], "float32", []));
  const graph = { ...model.graph, node: [...model.graph.node, ...probes.flat()], output };
  return withModel({ ...model, graph }, device, async (run) => {
    const ranges = new Map(names.map((name): [string, [number, number]] => [name, [0, 0]]));
    let item = 0;
    for await (const feeds of calibration) {
      scope(() => {
        const results = run(feeds, item);
        names.forEach((name, i) => {
          const [least, most] = probes[i].map((probe) => Number(results[probe.output[0]].item()));
          const [low, high] = ranges.get(name) as [number, number];
          const widened: [number, number] = [Math.min(low, least), Math.max(high, most)];
          if (!widened.every(Number.isFinite)) {
            fail("ARGUMENT", `quantizeOnnx: ${describe(name)} is not finite on item ${item} of the calibration`);
          }
          ranges.set(name, widened);
        });
      });
      item++;
    }
    return ranges;
  });
}

/** The relative error of each named value of `quantized`, against the same value of `float`. */
export async function measureErrors(
  [float, quantized]: readonly [Model, Model],
  names: readonly string[],
  feeds: Feeds,
  device: Device | undefined,
): Promise<number[]> {
  const output = [...new Set(names)].map((name) => ({ name }));
  const elementsIn = (model: Model): Promise<ArrayLike<number | bigint>[]> =>
    withModel({ ...model, graph: { ...model.graph, output } }, device, (run) =>
      scope(() => {
        const results = run(feeds, 0);
        return names.map((name) => results[name].dataSync());
      }),
    );
  const [expected, actual] = [await elementsIn(float), await elementsIn(quantized)];
  return expected.map((exact, place) => {
    let [squaredError, squaredSize] = [0, 0];
    for (let i = 0; i < exact.length; i++) {
      squaredError += (Number(actual[place][i]) - Number(exact[i])) ** 2;
      squaredSize += Number(exact[i]) ** 2;
    }
    return relativeError(squaredError, squaredSize);
  });
}
