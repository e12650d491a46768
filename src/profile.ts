// profile(): where the time goes, by op and by node, in eager code, compiled functions and models alike.

import { checkSynchronous } from "./core/arguments.js";
import { fail } from "./core/errors.js";
import { mode, withMode } from "./core/mode.js";
import type { Node } from "./core/op.js";
import { bytesTouchedBy, flopsOf } from "./graph/cost.js";
import { opNameOf, printable, titleOf } from "./graph/print.js";

/** The totals of one op, or of one node. */
export interface ProfileRow {
  /** For a node, the op with what was fused into it. */
  readonly name: string;
  /** For a node, its shapes and its name in the model. Empty for an op. */
  readonly detail: string;
  readonly calls: number;
  readonly milliseconds: number;
  /** The sizes of the inputs and outputs, summed over the calls. */
  readonly bytes: number;
  /** Billions of floating-point operations a second. A convolution counts as the direct sum would. */
  readonly gflops: number;
}

/** What `profile` measured. Rows are sorted with the slowest first. */
export interface Profile<Result = unknown> {
  /** What the function returned. */
  readonly result: Result;
  /** The whole function's time, its JavaScript included. */
  readonly milliseconds: number;
  readonly ops: readonly ProfileRow[];
  readonly nodes: readonly ProfileRow[];
  /** A table of the ops, and one of the slowest nodes. */
  toString(): string;
  /** JSON for chrome://tracing and Perfetto, with an event for each call. */
  toChromeTrace(): string;
}

/** Times are in milliseconds from the start of the profile. */
interface Call {
  readonly node: Node;
  readonly start: number;
  readonly duration: number;
}

const NODES_IN_TABLE = 20;

function detailOf({ inputs, outputs, place }: Node): string {
  const shapes = `${inputs.filter((input) => input && input.literal === undefined).join(" ")} → ${outputs.join(" ")}`;
  return place ? `${printable(place)} ${shapes}` : shapes;
}

function totals(calls: readonly Call[], label: (node: Node) => readonly [name: string, detail: string]): ProfileRow[] {
  const sums = new Map<
    string,
    { name: string; detail: string; calls: number; time: number; bytes: number; flops: number }
  >();
  for (const { node, duration } of calls) {
    const [name, detail] = label(node);
    const sum = sums.get(name + detail) ?? { name, detail, calls: 0, time: 0, bytes: 0, flops: 0 };
    sums.set(name + detail, sum);
    sum.calls++;
    sum.time += duration;
    sum.bytes += bytesTouchedBy(node);
    sum.flops += flopsOf(node);
  }
  return [...sums.values()]
    .sort((a, b) => b.time - a.time)
    .map(({ time, flops, ...row }) => ({ ...row, milliseconds: time, gflops: time > 0 ? flops / time / 1e6 : 0 }));
}

function table(heading: string, rows: readonly ProfileRow[], whole: number): string {
  const cells = rows.map(({ name, detail, calls, milliseconds, bytes, gflops }) => [
    milliseconds.toFixed(3),
    ((100 * milliseconds) / (whole || 1)).toFixed(1),
    `${calls}`,
    (bytes / 1e6).toFixed(2),
    gflops.toFixed(1),
    `${name} ${detail}`.trimEnd(),
  ]);
  const line = (row: readonly string[]): string =>
    row.map((cell, i) => (i < row.length - 1 ? cell.padStart(9) : ` ${cell}`)).join(" ");
  return [["ms", "%", "calls", "MB", "GFLOP/s", heading], ...cells].map(line).join("\n");
}

function chromeTrace(calls: readonly Call[]): string {
  const traceEvents = calls.map(({ node, start, duration }) => ({
    name: titleOf(node),
    ph: "X",
    ts: 1000 * start,
    dur: 1000 * duration,
    pid: 0,
    tid: 0,
    args: { node: detailOf(node), bytes: bytesTouchedBy(node), flops: flopsOf(node) },
  }));
  return JSON.stringify({ traceEvents });
}

/** Calls `fn` once, and times each op that it runs. Call it once beforehand, so that nothing is captured or packed. */
export function profile<Result>(fn: () => Result): Profile<Result> {
  checkSynchronous("profile", fn, "; for a model, use runSync");
  if (mode.tracer) fail("TRACE", "profile: nothing runs during a capture; profile the compiled function instead");
  const calls: Call[] = [];
  const origin = performance.now();
  const time = (node: Node, run: () => void): void => {
    const start = performance.now();
    run();
    calls.push({ node, start: start - origin, duration: performance.now() - start });
  };
  const result = withMode("profiler", time, fn);
  const milliseconds = performance.now() - origin;

  const ops = totals(calls, (node) => [printable(opNameOf(node)), ""]);
  const nodes = totals(calls, (node) => [titleOf(node), detailOf(node)]);
  const slowest = nodes.slice(0, NODES_IN_TABLE);
  return {
    result,
    milliseconds,
    ops,
    nodes,
    toString: () => `${table("op", ops, milliseconds)}\n\n${table("node", slowest, milliseconds)}`,
    toChromeTrace: () => chromeTrace(calls),
  };
}
