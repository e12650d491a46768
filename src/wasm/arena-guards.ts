// For tests. Regions lie side by side in an arena, so a kernel that overruns one would spoil another in silence.

import { fail } from "../core/errors.js";
import type { Node } from "../core/op.js";
import type { Lifetime } from "./arena.js";
import type { Region } from "./step-code.js";
import type { Steps } from "./steps.js";

/** A whole cache line, so that regions keep their alignment. */
const GUARD_BYTES = 64;
const GUARD = 0xa5;

/** Every float is a NaN, which shows a read of what was never written. */
const DIRT = 0xff;

interface Guarded {
  readonly region: Region & Lifetime;
  /** The bytes that were asked for. The rest of the region is its guard. */
  readonly used: number;
}

/** Fills each region of one plan before its first node, and checks the bytes behind it after its last. */
export class ArenaGuards {
  #live: Guarded[] = [];
  #born: Guarded[] = [];

  /** Makes room for the guard of a region that the present node is the first to use. */
  add(region: Region & Lifetime, used: number): void {
    region.bytes += GUARD_BYTES;
    this.#born.push({ region, used });
  }

  beforeNode(steps: Steps): void {
    const born: Guarded[] = [];
    this.#born = born;
    steps.host((memory) => {
      for (const { region, used } of born) {
        memory.fill(DIRT, region.address, region.address + used);
        memory.fill(GUARD, region.address + used, region.address + region.bytes);
      }
    });
  }

  afterNode(steps: Steps, node: Node, index: number): void {
    const live = [...this.#live, ...this.#born];
    this.#live = live.filter(({ region }) => region.last > index);
    const checked = [...this.#born, ...live.filter(({ region }) => region.first < index && region.last === index)];
    steps.host((memory) => {
      for (const { region, used } of checked) {
        if (memory.subarray(region.address + used, region.address + region.bytes).some((byte) => byte !== GUARD)) {
          fail("DEVICE", `${node.op.name}, or a kernel before it, wrote past a region of ${used} bytes`);
        }
      }
    });
  }
}
