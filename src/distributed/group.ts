import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import { isFloat } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { mode, withoutGradients } from "../core/mode.js";
import { assign } from "../ops/assign.js";
import { handlesIn } from "../tensor/handle.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { Channel, REDUCTIONS, type ReduceOp } from "./collectives.js";
import { agree, joinWorld } from "./world.js";

export interface ProcessGroupOptions {
  /** The name or path of the shared library of an MPI with MPICH's ABI. By default, MPICH's usual names. */
  library?: string;
}

/** Joins the processes that `mpiexec` started. Without `mpiexec` the group is this process alone, and needs no MPI. */
export async function initProcessGroup(options?: ProcessGroupOptions): Promise<ProcessGroup> {
  const who = "initProcessGroup";
  const { library } = checkOptions(who, options, ["library"]);
  if (library !== undefined && typeof library !== "string") {
    fail("ARGUMENT", `${who}: library must be a name or a path, not ${describe(library)}`);
  }
  return new ProcessGroup(new Channel(joinWorld(who, library)));
}

/**
 * The processes of a job. All must make the same calls in the same order, and each call blocks until all have made it.
 * Gradients do not flow through them.
 */
export class ProcessGroup {
  /** Which process this is, from 0. */
  readonly rank: number;
  /** How many processes there are. */
  readonly size: number;
  /** @internal */
  readonly channel: Channel;

  /** @internal */
  constructor(channel: Channel) {
    this.channel = channel;
    this.rank = channel.world.rank;
    this.size = channel.world.size;
  }

  /** How many bytes of tensors this rank has addressed to other ranks. */
  get bytesSent(): number {
    return this.channel.bytesSent;
  }

  /** Replaces a tensor with its sum over the ranks, or its `"avg"`, `"min"` or `"max"`. All get the same bits. */
  allReduce(tensor: Tensor, options?: { op?: ReduceOp }): Tensor {
    const who = "allReduce";
    const { op = "sum" } = checkOptions(who, options, ["op"]);
    checkChoice(who, "op", op, Object.keys(REDUCTIONS));
    const x = unwrap(tensor, who);
    if (op === "avg" && !isFloat(x.dtype)) fail("DTYPE", `${who}: "avg" needs floats, not ${x.dtype}`);
    unrecorded(() => assign(x, this.channel.allReduce(x, op, { doing: `in ${who} (${op}) of ${x}` }), who));
    return tensor;
  }

  /** Overwrites a tensor, or all those in an array or a state dict, with what rank `src` holds. */
  broadcast<Tensors extends Tensor | readonly Tensor[] | Readonly<Record<string, Tensor>>>(
    tensors: Tensors,
    src = 0,
  ): Tensors {
    const who = "broadcast";
    if (checkInteger(who, "src", src, 0) >= this.size)
      fail("INDEX", `${who}: there is no rank ${src} among ${this.size}`);
    const values = handlesIn(tensors).map((tensor) => unwrap(tensor as Tensor, who));
    if (values.length === 0) fail("ARGUMENT", `${who}: expected tensors, not ${describe(tensors)}`);
    for (const x of values) {
      unrecorded(() => assign(x, this.channel.broadcast(x, src, { doing: `in ${who} of ${x} from rank ${src}` }), who));
    }
    return tensors;
  }

  /** Every rank's tensor, stacked in the order of the ranks: `[size, ...shape]`. */
  allGather(tensor: Tensor): Tensor {
    const x = unwrap(tensor, "allGather");
    return withoutGradients(() =>
      call("allGather", () => this.channel.allGather(x, { doing: `in allGather of ${x}` })),
    );
  }

  /** Waits until every rank has come here. */
  barrier(): void {
    if (mode.tracer) fail("TRACE", "barrier: it would wait only at capture; call it outside the compiled function");
    agree(this.channel.world, "at a barrier");
  }

  /** Frees the group. It waits for nobody: the process leaves the job when it exits. */
  dispose(): void {
    this.channel.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

export function checkGroup(who: string, group: unknown): ProcessGroup {
  if (group instanceof ProcessGroup) return group;
  return fail("ARGUMENT", `${who}: expected the group from initProcessGroup(), not ${describe(group)}`);
}

/** Runs ops that autograd does not see, and frees their results. */
export function unrecorded(body: () => unknown): void {
  withoutGradients(() => framed(() => void body()));
}
