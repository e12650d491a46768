import type { Region } from "./step-code.js";

/** What `Storage.memory` holds on this device. */
export class Block implements Region {
  /** Some plan reads these bytes as they are, so they stay even if a packed copy could give them back. */
  pinned = false;
  /** Set while only a packed copy holds the elements: it writes them to this block, once it has an address again. */
  restore: (() => void) | undefined = undefined;
  /** What else goes when the storage does. */
  dependents: Set<() => void> | undefined = undefined;

  /** The address is 0 while `restore` is set. */
  constructor(public address: number) {}
}
