// Only rank 0 touches the file, so the machines need share no disk.

import { checkChoice, checkOptions } from "../core/arguments.js";
import { type ErrorCode, fail, LanewiseError } from "../core/errors.js";
import { getRngState, scope, setRngState } from "../index.js";
import type { CheckpointParts, CheckpointSaveOptions, Stateful } from "../io/checkpoint.js";
import * as local from "../io/checkpoint.js";
import { type Source, withSource } from "../io/source.js";
import type { Tensor } from "../tensor.js";
import { checkGroup, type ProcessGroup } from "./group.js";
import { DistributedOptimizer } from "./optimizer.js";
import { agree, shareBytes } from "./world.js";

export interface DistributedLoadOptions {
  /** Whether a path that does not exist, as on a job's first start, gives `undefined` and not an error. */
  missingOk?: boolean;
}

/** The part that holds every rank's random generator. */
const GENERATORS = "generators of the ranks";

/** Every rank calls this, and rank 0 writes an ordinary checkpoint. If it cannot, all throw. */
export async function saveCheckpoint(
  group: ProcessGroup,
  path: string | URL,
  parts: CheckpointParts,
  options?: CheckpointSaveOptions,
): Promise<void> {
  const who = "saveCheckpoint";
  agree(checkGroup(who, group).channel.world, `in ${who}`);
  const device = local.deviceOfParts(who, parts);
  for (const part of Object.values(parts)) if (part instanceof DistributedOptimizer) part.consolidate();
  const states = scope(() => group.allGather(getRngState(device)));
  const generators: Stateful = { stateDict: () => states, loadStateDict() {} };
  try {
    await onRankZero(group, who, () => local.saveCheckpoint(path, { ...parts, [GENERATORS]: generators }, options));
  } finally {
    states.dispose();
  }
}

/**
 * Every rank calls this, and restores its parts from the checkpoint that rank 0 reads. Returns the metadata.
 * Each rank that the saved job also had gets its own random generator back.
 */
export async function loadCheckpoint(
  group: ProcessGroup,
  source: Source,
  parts: CheckpointParts,
  options?: DistributedLoadOptions,
): Promise<Record<string, unknown> | undefined> {
  const who = "loadCheckpoint";
  const { world } = checkGroup(who, group).channel;
  const { missingOk = false } = checkOptions(who, options, ["missingOk"]);
  checkChoice(who, "missingOk", missingOk, [true, false]);
  agree(world, `in ${who}`);

  let bytes: Uint8Array | undefined;
  const found = await onRankZero(group, who, async () => {
    try {
      return await withSource(who, source, {}, async (file) => {
        const names = Object.keys((await local.readCheckpointHeader(file)).parts);
        bytes = await file.read();
        return { hasGenerators: names.includes(GENERATORS) };
      });
    } catch (error) {
      if (missingOk && ((error as Error).cause as NodeJS.ErrnoException | undefined)?.code === "ENOENT")
        return undefined;
      throw error;
    }
  });
  if (!found) return undefined;

  const generators: Stateful = {
    stateDict: () => ({}),
    loadStateDict(states: Tensor) {
      if (group.rank < states.shape[0]) scope(() => setRngState(states.select(0, group.rank)));
    },
  };
  const all = found.hasGenerators ? { ...parts, [GENERATORS]: generators } : parts;
  return local.loadCheckpoint(shareBytes(world, bytes), all, { random: !found.hasGenerators && group.rank === 0 });
}

/** Runs `task` on rank 0, and gives its result, which JSON must be able to hold, or its error to every rank. */
async function onRankZero<Result>(group: ProcessGroup, who: string, task: () => Promise<Result>): Promise<Result> {
  const { world } = group.channel;
  type Outcome = { result: Result } | { code: ErrorCode; message: string };
  let outcome: Outcome | undefined;
  let cause: unknown;
  try {
    if (group.rank === 0) outcome = { result: await task() };
  } catch (error) {
    cause = error;
    outcome = { code: error instanceof LanewiseError ? error.code : "IO", message: (error as Error).message };
  }
  agree(world, `finishing ${who}`);
  const bytes = shareBytes(world, outcome && new TextEncoder().encode(JSON.stringify(outcome)));
  const shared: Outcome = JSON.parse(new TextDecoder().decode(bytes));
  return "code" in shared ? fail(shared.code, `${shared.message}, on rank 0`, cause) : shared.result;
}
