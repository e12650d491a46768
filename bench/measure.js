// The method: each engine in its own process, its answer checked, warmed up, then timed in turn round after round.
import { setTimeout as sleep } from "node:timers/promises";
import { workloadFor } from "./prepare.js";
import { median } from "./runner/statistics.js";

const LEAST_ROUNDS = 5;
const WARM_UP_SHARE = 0.2;
/** Turns are short, so that a slow spell of the machine falls on every engine alike. */
const LONGEST_TURN = 100;
/** Long enough for the last engine's threads to stop spinning. */
const PAUSE_BETWEEN_TURNS = 25;

/** Measures workloads on one runtime at one thread count, keeping each engine's process within a group of rows. */
export class Session {
  #hosts = new Map();
  #group;

  constructor(runtime, threads, device) {
    this.runtime = runtime;
    this.threads = threads;
    this.device = device;
  }

  adapterName() {
    return this.#call("lanewise", "adapterName");
  }

  /** Spends about `milliseconds`. Returns `{ values, errors }`, by engine: a median, or why there is none. */
  async measure(workload, milliseconds) {
    if (workload.group !== this.#group) await this.close();
    this.#group = workload.group;
    const samples = new Map(workload.engines.map((engine) => [engine, []]));
    const errors = {};
    const inTurn = async (action) => {
      for (const [engine, taken] of samples) {
        try {
          await action(engine, taken);
        } catch (error) {
          errors[engine] = error.message.split("\n")[0];
          samples.delete(engine);
          await this.#discard(engine);
        }
      }
      return samples.size > 0;
    };
    await (workload.method ? this.#firstTimes(workload, inTurn) : this.#steadyTimes(workload, inTurn, milliseconds));
    return { values: Object.fromEntries([...samples].map(([engine, taken]) => [engine, median(taken)])), errors };
  }

  async close() {
    for (const engine of this.#hosts.keys()) await this.#discard(engine);
  }

  async #steadyTimes(workload, inTurn, milliseconds) {
    const each = milliseconds / workload.engines.length;
    const time = Math.min(LONGEST_TURN, ((1 - WARM_UP_SHARE) * each) / LEAST_ROUNDS);
    await inTurn((engine) => this.#call(engine, "prepare", workloadFor(engine, workload)));
    const end = performance.now() + milliseconds;
    await inTurn((engine) => this.#call(engine, "sample", { time: WARM_UP_SHARE * each, iterations: 2 }));
    for (let round = 0; round < LEAST_ROUNDS || performance.now() < end; round++) {
      const anyWorks = await inTurn(async (engine, taken) => {
        if (this.threads > 1) await sleep(PAUSE_BETWEEN_TURNS);
        taken.push(median(await this.#call(engine, "sample", { time, iterations: 1 })));
      });
      if (!anyWorks) break;
    }
    await inTurn((engine) => this.#call(engine, "release"));
  }

  async #firstTimes(workload, inTurn) {
    for (let round = 0; round < (workload.rounds ?? 1); round++) {
      await inTurn(async (engine, taken) => {
        if (workload.inFreshProcess) await this.close();
        taken.push(await this.#call(engine, workload.method, workload));
      });
    }
  }

  async #call(engine, method, argument) {
    if (!this.#hosts.has(engine)) {
      this.#hosts.set(engine, await this.runtime.open(engine));
      await this.#call(engine, "choose", { name: engine, threads: this.threads, device: this.device });
    }
    return this.#hosts.get(engine).call(method, argument);
  }

  async #discard(engine) {
    await this.#hosts.get(engine)?.close();
    this.#hosts.delete(engine);
  }
}
