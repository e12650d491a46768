// How long a page's main thread is held while a model loads and runs. It prints a table of docs/performance.md.
import { join } from "node:path";
import { buildSync } from "esbuild";
import { ISOLATION, launchChromium, serve } from "../test/browser/support.js";
import { modelFolder, ROOT } from "../test/models/reference.js";
import { quantity } from "./format.js";
import { WORKLOADS } from "./workloads.js";

const PLACES = { background: "Through `lanewise/background`", here: "On the calling thread" };
const TRACED = ["disabled-by-default-devtools.timeline", "blink.user_timing"];

const workloadOf = (id) => WORKLOADS.find((workload) => workload.id === id);

/** The title, the function of runner/page-tasks.js, and its workload. */
const ROWS = [
  ["Longest task: loading and running MiniLM-L6", "loadAndRun", workloadOf("minilm")],
  ["Longest task: loading and running Kokoro", "loadAndRun", workloadOf("kokoro")],
  ["Longest task: loading SmolLM2-135M, and a chat reply", "chat", workloadOf("decode-Q4_0")],
];

const outdir = join(ROOT, "bench/generated/page-tasks");
const entryPoints = [join(ROOT, "bench/runner/page-tasks.js")];
buildSync({ entryPoints, outdir, bundle: true, splitting: true, minify: true, format: "esm" });
const [browser, server] = await Promise.all([launchChromium(), serve(ROOT, ISOLATION)]);

/** Each call has a page of its own, and so no cached code. */
async function inNewPage(method, ...args) {
  const page = await browser.newPage();
  await page.route("**/blank", (route) => route.fulfill({ contentType: "text/html", headers: ISOLATION }));
  await page.goto(`${server.url}/blank`);
  await page.unrouteAll();
  const call = async ([method, args]) => (await import("/bench/generated/page-tasks/page-tasks.js"))[method](...args);
  return page.evaluate(call, [method, args]).finally(() => page.close());
}

/** From the browser's own trace, since a page is told only of tasks over 50 ms. */
async function longestTask(...request) {
  await browser.startTracing(undefined, { categories: TRACED });
  await inNewPage(...request);
  const { traceEvents } = JSON.parse(await browser.stopTracing());
  const [start, end] = ["start", "end"].map((name) => traceEvents.find((event) => event.name === `work-${name}`));
  const isDuring = ({ name, pid, tid, ts, dur }) =>
    name === "RunTask" && pid === start.pid && tid === start.tid && ts + dur > start.ts && ts < end.ts;
  return traceEvents.filter(isDuring).reduce((longest, { dur }) => Math.max(longest, dur / 1000), 0);
}

const [filter = ""] = process.argv.slice(2);
const print = (cells) => console.log(`| ${cells.join(" | ")} |`);
try {
  print([`Chromium ${browser.version().split(".")[0]}`, ...Object.values(PLACES)]);
  print(["---", "--:", "--:"]);
  for (const [title, method, workload] of ROWS.filter(([title]) => title.includes(filter))) {
    modelFolder(workload.script, workload.name);
    const cells = [title];
    for (const place of Object.keys(PLACES)) cells.push(quantity(await longestTask(method, place, workload)));
    print(cells);
  }
  const roundTrip = "A run of a small CNN, from arrays to arrays";
  if (roundTrip.includes(filter)) {
    const times = await inNewPage("roundTrips", Object.keys(PLACES));
    print([roundTrip, ...times.map((time) => quantity(time))]);
    print(["What the worker adds to that run", quantity(times[0] - times[1]), "–"]);
  }
} finally {
  server.close();
  await browser.close();
}
