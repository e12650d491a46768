/** A run of linear memory. In a plan its address is filled in, and may change, before each run. */
export interface Region {
  address: number;
}

/** A place in linear memory. */
export interface Pointer {
  readonly region: Region;
  readonly offset: number;
}

/** How a kernel is run. */
export interface Launch {
  /** The kernel is called once for each tile, in any order and on any thread. */
  readonly tiles: number;
  /** Roughly how many floating-point operations, or elements moved, all tiles add up to. */
  readonly work: number;
  /** Bytes of private, uninitialized, 64-byte aligned memory that each call gets. */
  readonly scratch?: number;
}

/** Below this, some 5 µs of work, handing tiles to another core costs more than it saves. */
const LEAST_THREADED_WORK = 100_000;

const HEADER_WORDS = 5;

/** `pointer`, moved on by `bytes`. */
export function advance(pointer: Pointer, bytes: number): Pointer {
  return { region: pointer.region, offset: pointer.offset + bytes };
}

/** A list of steps, encoded as assembly/runtime/runner.ts reads them. The generated launchers write to it. */
export class StepCode {
  /** Where the code itself is, for steps that point at its tables. */
  readonly self: Region = { address: 0 };
  words = new Int32Array(256);
  length = 0;
  /** The largest scratch that any step asks for. */
  scratch = 0;
  threaded = false;
  /** The region that each pointer is relative to, and the index of its word. */
  readonly regions: Region[] = [];
  readonly pointerWords: number[] = [];
  pointerCount = 0;
  #floats = new Float32Array(this.words.buffer);

  constructor(readonly threads: number) {}

  begin(kernel: number, { tiles, work, scratch = 0 }: Launch, argumentWords: number): this {
    const threaded = this.threads > 1 && tiles > 1 && work >= LEAST_THREADED_WORK;
    this.threaded ||= threaded;
    if (scratch > this.scratch) this.scratch = scratch;
    this.#reserve(HEADER_WORDS + argumentWords);
    this.int(kernel);
    this.int(tiles);
    this.float(work / tiles);
    this.flag(threaded);
    return this.int(argumentWords * 4);
  }

  int(value: number): this {
    this.words[this.length++] = value;
    return this;
  }

  flag(value: boolean): this {
    return this.int(value ? 1 : 0);
  }

  float(value: number): this {
    this.#floats[this.length++] = value;
    return this;
  }

  /** An absent pointer is 0 in the kernel. */
  pointer(pointer: Pointer | undefined): this {
    if (pointer) {
      this.regions[this.pointerCount] = pointer.region;
      this.pointerWords[this.pointerCount++] = this.length;
    }
    return this.int(pointer ? pointer.offset : 0);
  }

  /** Stores 32-bit integers and pointers in the code, as a step of no tiles, for arguments of variable length. */
  table(entries: ArrayLike<number | Pointer>): Pointer {
    this.begin(0, { tiles: 0, work: 0 }, entries.length);
    const offset = this.length * 4;
    if (entries instanceof Int32Array) {
      this.words.set(entries, this.length);
      this.length += entries.length;
      return { region: this.self, offset };
    }
    for (let i = 0; i < entries.length; i++) {
      const entry = entries[i];
      if (typeof entry === "number") this.int(entry);
      else this.pointer(entry);
    }
    return { region: this.self, offset };
  }

  /** Copies the code to `self` in `memory`, with every pointer set to where its region now is. */
  linkInto(memory: Int32Array): void {
    const { words, regions, pointerWords, length } = this;
    const base = this.self.address >>> 2;
    for (let i = 0; i < length; i++) memory[base + i] = words[i];
    for (let i = 0; i < this.pointerCount; i++) memory[base + pointerWords[i]] += regions[i].address;
  }

  clear(): void {
    this.length = 0;
    this.pointerCount = 0;
    this.scratch = 0;
    this.threaded = false;
  }

  #reserve(count: number): void {
    if (this.length + count <= this.words.length) return;
    const larger = new Int32Array(2 * (this.length + count));
    larger.set(this.words);
    this.words = larger;
    this.#floats = new Float32Array(larger.buffer);
  }
}
