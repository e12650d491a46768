// This process's place in the job. MPI hangs, or mixes data up, when ranks make different calls, so the ranks first
// compare what they are about to do, and leaving is one of those things.

import { fail } from "../core/errors.js";
import { range } from "../core/shape.js";
import { isNode } from "../io/node.js";
import { startMpi, type Transport } from "./mpi.js";

const ALONE: Transport = {
  rank: 0,
  size: 1,
  barrier() {},
  broadcast() {},
  allGather: (mine, all) => all.set(mine),
  allToAll: (outgoing, incoming) => incoming.set(outgoing),
  finalize() {},
};

/** What process managers put in the environment of a rank. */
const LAUNCHER_MARKS = ["PMI_RANK", "PMI_SIZE", "PMI_PORT"];
const FOREIGN_LAUNCHER_MARKS = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK"];

let joined: Transport | undefined;

/** Joins the job, for the life of the process. Without a launcher the job is this process alone. */
export function joinWorld(who: string, library: string | undefined): Transport {
  if (!isNode()) fail("UNSUPPORTED", `${who}: needs Node 20.16 or later`);
  if (!joined && !LAUNCHER_MARKS.some((name) => name in process.env)) {
    checkIsAlone(who);
    return ALONE;
  }
  if (!joined) {
    const world = startMpi(who, library);
    process.on("exit", (code) => leave(world, code));
    joined = world;
  }
  // An MPI that cannot talk to the launcher reports no error: it makes each process a world of its own.
  const launched = Number(process.env.PMI_SIZE ?? joined.size);
  if (launched !== joined.size) {
    const problem = `the launcher started ${launched} processes (PMI_SIZE), but MPI's world has ${joined.size}`;
    const advice = "use an mpiexec and a library that work together, which those of Ubuntu 24.04's mpich do not";
    fail("UNSUPPORTED", `${who}: ${problem}; ${advice}`);
  }
  return joined;
}

/** Refuses a launcher that gave MPICH no way to find the other processes, each of which would train by itself. */
function checkIsAlone(who: string): void {
  const { env } = process;
  const advice = `start it with MPICH's mpiexec, which Debian calls mpiexec.mpich, or with "srun --mpi=pmi2"`;
  if (FOREIGN_LAUNCHER_MARKS.some((name) => name in env)) {
    fail("UNSUPPORTED", `${who}: the job was started by Open MPI's mpiexec or another PMIx launcher; ${advice}`);
  }
  // A batch script runs once, outside any step of srun, however many tasks its job was granted.
  if (env.SLURM_JOB_ID && !env.SLURM_STEP_ID) return;
  const variable = env.SLURM_STEP_NUM_TASKS ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
  if (Number(env[variable]) > 1) {
    fail("UNSUPPORTED", `${who}: Slurm started ${env[variable]} tasks (${variable}), but without MPI; ${advice}`);
  }
}

/** A rank that fails leaves without finalizing, which makes the launcher end the others. */
function leave(world: Transport, code: number): void {
  try {
    if (code !== 0) throw new Error(`failed with exit code ${code}, which ends the job`);
    agree(world, "exiting");
    world.finalize();
  } catch (error) {
    console.error(`lanewise: rank ${world.rank} of ${world.size}: ${(error as Error).message}`);
    process.exitCode = code || 1;
  }
}

/** Waits for every rank, and returns the plans of all if any differs from this rank's. */
export function comparePlans(world: Transport, plan: string): string[] | undefined {
  if (world.size === 1) return undefined;
  const digest = process.getBuiltinModule("node:crypto").hash("sha1", plan, "buffer");
  const digests = new Uint8Array(world.size * digest.length);
  world.barrier();
  world.allGather(digest, digests);
  return digests.every((byte, i) => byte === digest[i % digest.length]) ? undefined : gatherText(world, plan);
}

/** Waits for every rank, and throws on all of them unless all are `doing` the same. */
export function agree(world: Transport, doing: string): void {
  const plans = comparePlans(world, doing);
  if (plans) failOutOfStep(plans);
}

export function failOutOfStep(plans: readonly string[]): never {
  const other = plans.findIndex((plan) => plan !== plans[0]);
  const [first, second] = [0, other].map((rank) => `rank ${rank} is ${plans[rank].split("\n")[0]}`);
  return fail("ARGUMENT", `the ranks are out of step: ${first}, but ${second}; all must make the same calls in order`);
}

/** Rank 0's bytes, of a length that only it knows. */
export function shareBytes(world: Transport, bytes: Uint8Array | undefined): Uint8Array {
  const length = Float64Array.of(bytes?.length ?? 0);
  world.broadcast(new Uint8Array(length.buffer), 0);
  const shared = bytes ?? new Uint8Array(length[0]);
  world.broadcast(shared, 0);
  return shared;
}

function gatherText(world: Transport, text: string): string[] {
  const bytes = new TextEncoder().encode(text);
  const lengths = new Uint32Array(world.size);
  world.allGather(new Uint8Array(Uint32Array.of(bytes.length).buffer), new Uint8Array(lengths.buffer));
  const longest = Math.max(...lengths);
  const [mine, all] = [new Uint8Array(longest), new Uint8Array(world.size * longest)];
  mine.set(bytes);
  world.allGather(mine, all);
  return range(world.size).map((rank) =>
    new TextDecoder().decode(all.subarray(rank * longest).subarray(0, lengths[rank])),
  );
}
