import type { Backend } from "./backend.js";
import { Counted } from "./counted.js";
import type { DType } from "./dtype.js";
import type { TypedArray } from "./host-array.js";
import { nextSerial } from "./serial.js";

/** A run of bytes on a device, shared by a value and its views. */
export class Storage extends Counted {
  readonly serial = nextSerial();
  /** The backend's own record of where the bytes are. It makes one at the first write. */
  memory: unknown = undefined;
  /** Counts in-place writes, so that saved values and packed copies can tell that they are stale. */
  version = 0;
  /** Nothing writes to it any more, so it may be folded, and packed once. */
  constant = false;
  /** It stands for the result of a node that was traced and not run. */
  traced = false;
  /** A small constant keeps its elements here, and reaches the device only if a kernel needs them there. */
  known: { readonly dtype: DType; readonly elements: TypedArray | readonly (number | bigint)[] } | undefined =
    undefined;

  constructor(
    readonly backend: Backend,
    readonly bytes: number,
  ) {
    super();
  }

  protected free(): void {
    if (this.memory !== undefined) this.backend.free(this);
  }
}
