import type { Executable, PlaceOf, Program, Run } from "../core/backend.js";
import { Counted } from "../core/counted.js";
import { ITEM_SIZE } from "../core/dtype.js";
import { locate } from "../core/errors.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";
import { type Lease, mostLiveBytes, placeInArena, type SharedArena } from "./arena.js";
import type { Cursor, Machine } from "./machine.js";
import type { PlannedSteps } from "./planned-steps.js";

interface Linkage {
  readonly lease: Lease;
  readonly addresses: readonly number[];
  readonly weightAddresses: readonly number[];
}

/** A program's steps and its arena's layout. A run enters wasm once for each stretch between host calls. */
export class WasmExecutable extends Counted implements Executable {
  readonly arenaBytes: number;
  readonly liveBytes: number;
  /** What the regions' addresses were last set from. */
  #linked: Linkage | undefined;
  /** For each list of weights that it has run on, the addresses of the regions that depend on them. */
  readonly #weightAddresses = new WeakMap<readonly Storage[], readonly number[]>();

  constructor(
    private readonly machine: Machine,
    private readonly arena: SharedArena,
    private readonly program: Program,
    private readonly steps: PlannedSteps,
  ) {
    super();
    try {
      steps.prepareAll();
    } catch (error) {
      this.release();
      throw error;
    }
    this.liveBytes = mostLiveBytes(steps.arenaRegions, program.nodes.length);
    this.arenaBytes = placeInArena(steps.arenaRegions, this.liveBytes);
  }

  start(parameters: readonly Value[], weights: readonly Storage[], placeOf: PlaceOf): Run {
    this.machine.heap.checkOpen();
    for (const prepared of this.steps.preparations) prepared.refresh();
    const addresses = parameters.map(
      ({ storage, offset, dtype }) => this.machine.pin(storage).address + offset * ITEM_SIZE[dtype],
    );
    const weightAddresses = this.#addressesOf(weights);
    const lease = this.arena.take(this.arenaBytes + 4 * this.steps.length);
    const linkage = { lease, addresses, weightAddresses };
    this.retain();
    const cursor = { word: 0, tile: 0, call: 0 };
    return {
      advance: (end, deadline) => {
        this.machine.heap.checkOpen();
        if (!this.#isLinked(linkage)) this.#link(linkage);
        return this.#execute(cursor, end, deadline, placeOf);
      },
      close: () => {
        this.arena.giveBack(lease);
        this.release();
      },
    };
  }

  #addressesOf(weights: readonly Storage[]): readonly number[] {
    let addresses = this.#weightAddresses.get(weights);
    if (!addresses) {
      addresses = this.steps.weightRegions.map(({ find }) => find(weights).address);
      this.#weightAddresses.set(weights, addresses);
    }
    return addresses;
  }

  /** A plan that runs again and again on the same memory, as a decoder's does, finds its code as it left it. */
  #isLinked({ lease, addresses, weightAddresses }: Linkage): boolean {
    const last = this.#linked;
    if (lease.holdsCodeOf !== this || last?.lease !== lease || last.weightAddresses !== weightAddresses) return false;
    return last.addresses === addresses || addresses.every((address, i) => address === last.addresses[i]);
  }

  /** The code itself goes after the values. */
  #link(linkage: Linkage): void {
    const { steps } = this;
    const { lease, addresses, weightAddresses } = linkage;
    const base = lease.address;
    this.#linked = linkage;
    lease.holdsCodeOf = this;
    for (const region of steps.arenaRegions) region.address = base + region.offset;
    for (let i = 0; i < addresses.length; i++) steps.parameterRegions[i].address = addresses[i];
    for (let i = 0; i < weightAddresses.length; i++) steps.weightRegions[i].region.address = weightAddresses[i];
    steps.self.address = base + this.arenaBytes;
    steps.linkInto(this.machine.heap.words);
  }

  #execute(cursor: Cursor, end: number, deadline: number, placeOf: PlaceOf): boolean {
    const { steps, machine } = this;
    const { firstWords, firstCalls } = steps;
    const outcome = machine.execute(steps, cursor, firstWords[end], firstCalls[end], deadline);
    if (outcome !== "faulted") return outcome === "done";
    const node = this.program.nodes[firstWords.findLastIndex((word) => word <= cursor.word)];
    throw locate(machine.fault(node), placeOf(node));
  }

  protected free(): void {
    for (const resource of this.steps.held) resource.release();
    this.arena.trim();
  }
}
