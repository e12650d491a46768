import type { BufferRole, Executable, PlaceOf, Program, Run } from "../core/backend.js";
import { Counted, releaseAll } from "../core/counted.js";
import { ITEM_SIZE } from "../core/dtype.js";
import { locate } from "../core/errors.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import { Value } from "../core/value.js";
import type { GpuBackend } from "./backend.js";
import { type Bindings, GpuSteps } from "./steps.js";

/** Where one of a program's parameters lies: from a byte of its own storage on, or of one that it shares. */
interface Placement {
  readonly storage: Storage;
  readonly start: number;
}

/** A program's steps, for parameters that lie in one way. */
class PlacedSteps extends Counted {
  readonly steps: GpuSteps;
  /** For each count of nodes, how many steps they take. */
  readonly ends = [0];

  constructor(backend: GpuBackend, nodes: readonly Node[], temporaries: Storage[], moved: Map<Storage, Placement>) {
    super();
    const place = (value: Value): Value => {
      const { dtype, shape, strides, offset } = value;
      const to = moved.get(value.storage);
      return to
        ? new Value(to.storage, dtype, { shape, strides, offset: offset + to.start / ITEM_SIZE[dtype] })
        : value;
    };
    this.steps = new GpuSteps(backend, temporaries);
    for (const node of nodes) {
      try {
        this.steps.add({
          ...node,
          inputs: node.inputs.map((each) => each && place(each)),
          outputs: node.outputs.map(place),
        });
      } catch (error) {
        this.release();
        throw locate(error, node.place);
      }
      this.ends.push(this.steps.list.length);
    }
  }

  /** The most bytes that temporaries take at once. */
  mostLiveBytes(): number {
    const live = new Set<Storage>();
    let [bytes, most] = [0, 0];
    this.steps.list.forEach(({ storages }, index) => {
      const temporaries = storages.filter((storage) => this.steps.lastUses.has(storage));
      for (const storage of temporaries) if (live.size < live.add(storage).size) bytes += storage.bytes;
      most = Math.max(most, bytes);
      for (const storage of temporaries) {
        if (this.steps.lastUses.get(storage) === index && live.delete(storage)) bytes -= storage.bytes;
      }
    });
    return most;
  }

  protected free(): void {
    releaseAll(this.steps.tables);
  }
}

/** A program on the GPU. It has no arena of its own: its temporaries come from the pool as its steps are queued. */
export class GpuExecutable extends Counted implements Executable {
  readonly arenaBytes: number;
  readonly liveBytes: number;
  readonly #temporaries: Storage[];
  /** The storages that are the same in every run. */
  readonly #held: Set<Storage>;
  #placed: PlacedSteps;
  #placement = "";

  constructor(
    private readonly backend: GpuBackend,
    private readonly program: Program,
  ) {
    super();
    const inRoles = (...roles: BufferRole[]): Storage[] =>
      [...program.buffers].flatMap(([storage, { role }]) => (roles.includes(role) ? [storage] : []));
    this.#temporaries = inRoles("temporary");
    this.#placed = new PlacedSteps(backend, program.nodes, this.#temporaries, new Map());
    this.#held = new Set(inRoles("constant", "state").map((storage) => storage.retain()));
    this.liveBytes = this.#placed.mostLiveBytes();
    this.arenaBytes = this.liveBytes;
  }

  start(parameters: readonly Value[], weights: readonly Storage[], placeOf: PlaceOf): Run {
    this.backend.checkUsable();
    const given = new Map(this.program.parameters.map((storage, i) => [storage, parameters[i].storage]));
    for (const [i, storage] of this.program.weights.entries()) given.set(storage, weights[i]);
    const placed = this.#placedFor(parameters).retain();
    const bindings: Bindings = { given, temporaries: new Map(), placeOf };
    this.retain();
    let done = 0;
    return {
      advance: (end) => {
        this.backend.checkUsable();
        placed.steps.queue(placed.ends[done], placed.ends[end], bindings);
        done = end;
        return true;
      },
      close: () => {
        placed.steps.close(bindings);
        releaseAll([placed, this]);
      },
    };
  }

  /** Offsets are in the uniforms, and a written buffer is bound once, so steps depend on where parameters lie. */
  #placedFor(parameters: readonly Value[]): PlacedSteps {
    const moved = new Map<Storage, Placement>();
    let placement = "";
    parameters.forEach(({ storage: given, offset, dtype }, i) => {
      const own = this.program.parameters[i];
      const first = this.program.parameters[parameters.findIndex((other) => other.storage === given)];
      const storage = this.#held.has(given) ? given : first;
      if (storage === own && offset === 0) return;
      moved.set(own, { storage, start: offset * ITEM_SIZE[dtype] });
      placement += `${i} ${storage.serial} ${offset * ITEM_SIZE[dtype]},`;
    });
    if (placement !== this.#placement) {
      const placed = new PlacedSteps(this.backend, this.program.nodes, this.#temporaries, moved);
      this.#placed.release();
      [this.#placed, this.#placement] = [placed, placement];
    }
    return this.#placed;
  }

  protected free(): void {
    releaseAll([this.#placed, ...this.#held]);
  }
}
