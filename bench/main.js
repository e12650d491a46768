import { parseArgs } from "node:util";
import { describeRow } from "./format.js";
import { openRuntime } from "./hosts/runtimes.js";
import { Session } from "./measure.js";
import { installPeers, prepare } from "./prepare.js";
import { GPU_ENGINES, gpuWorkloads, WORKLOADS } from "./workloads.js";

const USUAL_ENGINES = [
  "lanewise",
  "lanewise-eager",
  "onnxruntime-web",
  "tfjs-wasm",
  "fft.js",
  "wllama",
  "llama.cpp",
  "fma-limit",
  "memory-limit",
];
const ALL_ENGINES = [...new Set(WORKLOADS.flatMap((workload) => workload.engines))];
const SECONDS_PER_ROW = 2;
const SECONDS_TO_PUBLISH = 1010;

const HELP = `Usage: npm run bench -- [ROW or GROUP]... [options]

Times Lanewise beside its peers, after checking each one's answer. Build first. A name may contain *.
Beside each peer stands its figure divided by ours.

  --threads 1,2       thread counts (default: 1)
  --runtime NAME      "chromium", or a Node executable (default: this one)
  --device webgpu     race ${GPU_ENGINES.join(", ")} on WebGPU, on whatever adapter there is; rows of models only
  --engines A,B       or "all" (default: ${USUAL_ENGINES.join(",")})
  --seconds N         about how long to spend timing, in all (default: ${SECONDS_PER_ROW} for each row)
  --publish           run all that docs/performance.md shows, in ${SECONDS_TO_PUBLISH} seconds, and write its tables and chart;
                      with rows named, measure those again and keep the rest from the last such run
  --plain-node PATH   with --publish: a Node 20, which has no relaxed SIMD

Engines: ${ALL_ENGINES.join(", ")}
${[...new Set(WORKLOADS.map((workload) => workload.group))].map((group) => `  ${group}: ${summarize(group)}`).join("\n")}
`;

function summarize(group) {
  const ids = WORKLOADS.filter((workload) => workload.group === group).map((workload) => workload.id);
  return ids.length > 10 ? `${ids[0]} ... ${ids.at(-1)}` : ids.join(", ");
}

function refuse(problem) {
  console.error(`${problem}; see --help`);
  process.exit(2);
}

function select(names) {
  return names.flatMap((name) => {
    const pattern = new RegExp(`^${name.replace(/[^\w*-]/g, "\\$&").replaceAll("*", ".*")}$`);
    const found = WORKLOADS.filter(({ id, group }) => pattern.test(id) || group === name);
    return found.length > 0 ? found : refuse(`no row or group is named ${name}`);
  });
}

/** A pass is some workloads on one runtime at one thread count. */
function requestedPasses(names, options) {
  const engines = options.engines === "all" ? ALL_ENGINES : (options.engines?.split(",") ?? USUAL_ENGINES);
  for (const engine of engines) if (!ALL_ENGINES.includes(engine)) refuse(`no engine is named ${engine}`);
  const workloads = select(names.length > 0 ? names : ["float", "int8", "ops"]);
  return options.threads
    .split(",")
    .map((count) => ({ runtime: options.runtime, threads: Number(count), workloads, engines }));
}

function gpuPasses(names, { runtime, engines, publish }) {
  if (publish) refuse("--publish is for the CPU alone");
  const chosen = engines === undefined || engines === "all" ? GPU_ENGINES : engines.split(",");
  for (const engine of chosen) if (!GPU_ENGINES.includes(engine)) refuse(`${engine} does not run on WebGPU`);
  const models = select(names.length > 0 ? names : ["mobilenetv2", "minilm"]);
  for (const { id, kind, method } of models) if (kind !== "model" || method) refuse(`${id} is no row for WebGPU`);
  return [{ runtime, device: "webgpu", threads: 1, workloads: models.flatMap(gpuWorkloads), engines: chosen }];
}

function publishedPasses(names, { runtime, "plain-node": plainNode }) {
  const wanted = names.length > 0 ? select(names) : WORKLOADS;
  const models = select(["float", "int8", "llm"]);
  const inWasm = ALL_ENGINES.filter((engine) => engine !== "onnxruntime-native");
  // wllama takes two minutes a pass, and plain SIMD is there to be compared with it.
  const onTwoThreads = inWasm.filter((engine) => !["wllama", "lanewise-plain"].includes(engine));
  const passes = [
    { runtime, threads: 1, workloads: WORKLOADS, engines: ALL_ENGINES },
    { runtime, threads: 2, workloads: models, engines: onTwoThreads },
    { runtime: "chromium", threads: 1, workloads: [...models, ...select(["cold-start"])], engines: inWasm },
    { runtime: "chromium", threads: 2, workloads: models, engines: onTwoThreads },
    ...(plainNode ? [{ runtime: plainNode, threads: 1, workloads: models, engines: inWasm }] : []),
  ];
  return passes.map((pass) => ({ ...pass, workloads: pass.workloads.filter((each) => wanted.includes(each)) }));
}

const weightOf = (workloads) => workloads.reduce((total, { weight = 1 }) => total + weight, 0);

/** Shares what is left of `seconds` among the rows still to come, so that slow rows do not make the run overrun. */
function createBudget(passes, seconds) {
  let weightLeft = weightOf(passes.flatMap((pass) => pass.workloads));
  let millisecondsLeft = 1000 * seconds;
  return async (workload, measure) => {
    const weight = weightOf([workload]);
    const start = performance.now();
    const share = seconds ? Math.max(millisecondsLeft / weightLeft, 1000) : 1000 * SECONDS_PER_ROW;
    const result = await measure(share * weight);
    millisecondsLeft -= performance.now() - start;
    weightLeft -= weight;
    return result;
  };
}

async function runPass({ runtime: runtimeName, device, threads, workloads, engines }, spend) {
  const runtime = await openRuntime(runtimeName, device);
  const session = new Session(runtime, threads, device);
  // The memory's limit is measured for one thread.
  const applies = (engine) => runtime.supports(engine) && (engine !== "memory-limit" || threads === 1);
  const isWanted = (engine) => engines.includes(engine) && applies(engine);
  const narrowed = workloads.map((workload) => ({ ...workload, engines: workload.engines.filter(isWanted) }));
  const rows = {};
  try {
    prepare(narrowed);
    const where = device ? await session.adapterName() : `${threads} ${threads === 1 ? "thread" : "threads"}`;
    console.log(`${runtime.name}, ${where}`);
    for (const workload of narrowed) {
      rows[workload.id] = await spend(workload, (milliseconds) => session.measure(workload, milliseconds));
      console.log(describeRow(workload, rows[workload.id]));
    }
  } finally {
    await session.close();
    await runtime.close();
  }
  return { runtime: runtime.name, threads, rows };
}

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    threads: { type: "string", default: "1" },
    runtime: { type: "string", default: process.execPath },
    device: { type: "string", default: "wasm" },
    engines: { type: "string" },
    seconds: { type: "string" },
    publish: { type: "boolean" },
    "plain-node": { type: "string" },
    help: { type: "boolean" },
  },
});

if (options.help) {
  console.log(HELP);
} else {
  if (!["wasm", "webgpu"].includes(options.device)) refuse(`no device is named ${options.device}`);
  const cpuPasses = options.publish ? publishedPasses : requestedPasses;
  const passes = (options.device === "webgpu" ? gpuPasses : cpuPasses)(positionals, options);
  const isWhole = options.publish && positionals.length === 0;
  const spend = createBudget(passes, Number(options.seconds ?? (isWhole ? SECONDS_TO_PUBLISH : 0)));
  installPeers();
  const results = [];
  for (const pass of passes) results.push(await runPass(pass, spend));
  if (options.publish) (await import("./report/publish.js")).publish(results, isWhole);
  else if (positionals.includes("convolutions"))
    console.log((await import("./report/sections.js")).convolutions(results));
  const rows = results.flatMap((pass) => Object.values(pass.rows));
  if (rows.some((row) => Object.keys(row.errors).length > 0)) process.exitCode = 1;
}
