// What every program here starts with.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { compile, init, scope } from "lanewise";
import { initProcessGroup } from "lanewise/distributed";

await init({ threads: 1 });
export const group = await initProcessGroup({ library: process.env.MPI_LIBRARY });

/** The two ways to run a step. */
export const RUNNERS = {
  eager:
    (step) =>
    (...args) =>
      scope(() => step(...args)),
  compiled: compile,
};

export function report(result) {
  writeFileSync(join(process.env.REPORTS, `${group.rank}.json`), JSON.stringify(result));
}

export function weightsOf(model) {
  return model.parameters().flatMap((parameter) => [...parameter.dataSync()]);
}
