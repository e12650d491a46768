// The page of ../page-tasks.js. A `place` is "background" or "here". The engine is imported as part of the work.
import { mapValues } from "../../test/models/arrays.js";
import { locate } from "./files.js";
import { median } from "./statistics.js";
import { checkOutputs, readModel } from "./tasks.js";

const ROUNDS = 10;
const RUNS_IN_A_ROUND = 100;

const nextTask = () => new Promise((resolve) => setTimeout(resolve));

/** A function from arrays to arrays. */
async function load(place, path) {
  if (place === "background")
    return (await (await import("../../dist/background/index.js")).loadOnnx(locate(path))).run;
  const [{ tensor }, { loadOnnx }] = await Promise.all([
    import("../../dist/index.js"),
    import("../../dist/onnx/index.js"),
  ]);
  const model = await loadOnnx(locate(path));
  return async (arrays) => {
    const feeds = mapValues(arrays, ({ data, dtype, shape }) => tensor(data, { dtype, shape }));
    const outputs = await model.run(feeds);
    const results = mapValues(outputs, (output) => ({ data: output.dataSync() }));
    for (const each of [feeds, outputs].flatMap(Object.values)) each.dispose();
    return results;
  };
}

/** Marks the trace, and keeps what comes before and after out of the work's own tasks. */
async function marked(work) {
  await nextTask();
  performance.mark("work-start");
  const result = await work();
  performance.mark("work-end");
  await nextTask();
  return result;
}

export async function loadAndRun(place, workload) {
  const { files, cases } = await readModel(workload);
  const [{ inputs, outputs: expected }] = cases;
  const outputs = await marked(async () => (await load(place, `${files.folder}/model.onnx`))(inputs));
  checkOutputs(
    workload,
    mapValues(outputs, ({ data }) => data),
    expected,
  );
}

export async function chat(place, { path }) {
  await marked(async () => {
    const { loadLlm } = await (place === "background"
      ? import("../../dist/background/index.js")
      : import("../../dist/llm/index.js"));
    const llm = await loadLlm(locate(path));
    const messages = [{ role: "user", content: "What is the capital of France? Say a little about it." }];
    for await (const piece of llm.chat(messages, { temperature: 0, maxTokens: 32 })) document.body.append(piece);
  });
  if (!document.body.textContent.includes("Paris")) throw new Error(`wrong answer: ${document.body.textContent}`);
}

/** The median time of a run in each place. They take turns, so that a slow spell falls on both. */
export async function roundTrips(places) {
  const feeds = { images: { data: new Float32Array(28 * 28).fill(0.5), dtype: "float32", shape: [1, 1, 28, 28] } };
  const runs = await Promise.all(places.map((place) => load(place, "examples/data/fashion-mnist/model.onnx")));
  const [expected, actual] = await Promise.all(runs.map((run) => run(feeds)));
  checkOutputs({}, { logits: actual.logits.data }, expected);
  const times = places.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, run] of runs.entries()) {
      for (let i = 0; i < RUNS_IN_A_ROUND; i++) {
        const start = performance.now();
        await run(feeds);
        times[index].push(performance.now() - start);
      }
    }
  }
  return times.map(median);
}
