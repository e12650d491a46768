// Builds one shader and the uniforms of one dispatch of it. Sizes, strides and offsets go into the uniforms, so that
// the source, and with it the pipeline, is the same for every shape.

import { ITEM_SIZE } from "../core/dtype.js";
import { toStored } from "../core/host-array.js";
import { mergeDims } from "../core/layout.js";
import type { Shape } from "../core/shape.js";
import type { Storage } from "../core/storage.js";
import { coversStorage, type Value } from "../core/value.js";
import { type Access, accessors, type Domain, domainOf, type View, WGSL_TYPE } from "./wgsl/elements.js";

export const WORKGROUP_SIZE = 64;

/** What a shader may see of the uniforms' arena. The fields take at most half, and the tables of `walk` the rest. */
export const UNIFORM_BYTES = 4096;

/** A shader with its arguments, ready for the queue once its storages have memory. */
export interface ShaderLaunch {
  readonly source: string;
  readonly uniforms: Int32Array;
  readonly workgroups: number;
  /** In the order of the bindings. */
  readonly storages: readonly Storage[];
  readonly written: readonly boolean[];
  /** Whether the results depend on what each storage held before. */
  readonly read: readonly boolean[];
}

/** An absent operand defines nothing. A number stands for an operand that has that float everywhere. */
type Operands = Readonly<Record<string, Value | number | undefined>>;

interface Binding {
  readonly storage: Storage;
  readonly accesses: (Access & { readonly value: Value })[];
}

export class Shader {
  readonly #bindings: Binding[] = [];
  readonly #fields = ["faultRecord: i32"];
  readonly #words = [0];
  readonly #tables: number[] = [];
  #definitions = "";

  /** Defines `NAME(at)`, the element at that distance from the operand's first, in `domain` or else in its own. */
  read(operands: Operands, domain?: Domain): this {
    for (const [name, operand] of Object.entries(operands)) {
      if (typeof operand === "number") this.define(`fn ${name}(at: i32) -> f32 { return ${operand}; }`);
      else if (operand) this.#operand(name, operand, { domain: domain ?? domainOf(operand.dtype), reads: true });
    }
    return this;
  }

  /** Defines `set_NAME(at, element)`, which casts. The shader must write every element. */
  write(operands: Readonly<Record<string, Value>>, domain?: Domain): this {
    for (const [name, value] of Object.entries(operands)) {
      this.#operand(name, value, { domain: domain ?? domainOf(value.dtype), writes: true });
    }
    return this;
  }

  /** As `read` and `write`, for operands that change in place. */
  update(operands: Readonly<Record<string, Value | undefined>>): this {
    for (const [name, value] of Object.entries(operands)) {
      if (value) this.#operand(name, value, { domain: domainOf(value.dtype), reads: true, writes: true });
    }
    return this;
  }

  /**
   * Defines `NAME4(at)`, four elements `step` apart, as floats. Those past the end of a row may be anything.
   * `moves` are all the distances that `at` is a sum of multiples of: where they allow it, the four are one load.
   */
  readQuads(name: string, value: Value, step: number, moves: readonly number[]): this {
    this.#operand(name, value, { domain: "float", reads: true, quads: this.#quads(name, value, step, moves) });
    return this;
  }

  /** Defines `NAME(at)`, the four uint32 elements from there on. That place must be a multiple of 4. */
  readEntries(name: string, value: Value): this {
    this.#operand(name, value, { domain: "integer", reads: true, quads: "entries" });
    return this;
  }

  /** Defines `set_NAME4(at, elements, count)` for the first `count` of four neighbours. `moves` has a row's size. */
  writeQuads(name: string, value: Value, moves: readonly number[]): this {
    this.#operand(name, value, { domain: "float", writes: true, quads: this.#quads(name, value, 1, moves) });
    return this;
  }

  /** Fields of `u`: an i32 for a number or a boolean, and a vec4i for a list of up to four. */
  integers(fields: Readonly<Record<string, number | boolean | readonly number[]>>): this {
    for (const [name, field] of Object.entries(fields)) {
      if (typeof field !== "object") this.#field(name, "i32", [Number(field)]);
      else this.#field(name, "vec4i", [...field, 0, 0, 0, 0].slice(0, 4));
    }
    return this;
  }

  floats(fields: Readonly<Record<string, number>>): this {
    for (const [name, field] of Object.entries(fields)) {
      this.#field(name, "f32", new Int32Array(Float32Array.of(field).buffer));
    }
    return this;
  }

  /**
   * Defines `NAME(index)`, which has a field for each list of strides: where that operand's element is, for the
   * `index`th place of `shape`. The places are counted in `order`, by default row-major.
   */
  walk(name: string, shape: Shape, strides: Record<string, readonly number[]>, order?: readonly number[]): this {
    const operands = Object.keys(strides);
    const loops = mergeDims(shape, Object.values(strides), order);
    const width = Math.ceil((operands.length + 1) / 4);
    const first = this.#tables.length / 4;
    for (let dim = Math.max(loops.sizes.length - 1, 0); dim >= 0; dim--) {
      const entry = [loops.sizes[dim], ...loops.strides.map((each) => each[dim])];
      for (let i = 0; i < 4 * width; i++) this.#tables.push(entry[i] ?? 0);
    }
    this.integers({ [`${name}First`]: first, [`${name}Last`]: this.#tables.length / 4 - width });
    const advance = (count: string, dim: string): string =>
      operands.map((key, i) => `at.${key} += ${count} * u.tables[${dim} + ${(i + 1) >> 2}][${(i + 1) & 3}];`).join(" ");
    return this.define(`
      struct ${name}_places { ${operands.map((key) => `${key}: i32`)} }
      fn ${name}(index: i32) -> ${name}_places {
        var at: ${name}_places;
        var rest = index;
        for (var dim = u.${name}First; dim < u.${name}Last; dim += ${width}) {
          let outer = rest / u.tables[dim].x;
          let own = rest - outer * u.tables[dim].x;
          ${advance("own", "dim")}
          rest = outer;
        }
        ${advance("rest", `u.${name}Last`)}
        return at;
      }`);
  }

  define(code: string): this {
    this.#definitions += `${code}\n`;
    return this;
  }

  /** Runs `body` once for each `id` below `threads`. */
  forEach(threads: number, body: string): ShaderLaunch {
    return this.integers({ threads }).#finish(threads, `if (id >= u.threads) { return; } ${body}`);
  }

  /**
   * Runs `body` on `u.lanes` threads for each `team` below `teams`; each thread knows its `lane`. The threads that fill
   * the last workgroup must reach its barriers too: they repeat the last team, and are not `isReal`.
   */
  forEachTeam(teams: number, lanes: number, body: string): ShaderLaunch {
    const start =
      "let team = min(id / u.lanes, u.teams - 1); let lane = id % u.lanes; let isReal = id / u.lanes < u.teams;";
    return this.integers({ teams, lanes }).#finish(teams * lanes, `${start} ${body}`);
  }

  /** Defines `NAME(own)`, which gives each thread its whole team's values, joined by `combine`: WGSL in a and b. */
  acrossTeam(name: string, type: string, combine: string): this {
    return this.define(`
      var<workgroup> ${name}_shares: array<${type}, ${WORKGROUP_SIZE}>;
      fn ${name}(own: ${type}) -> ${type} {
        if (u.lanes == 1) { return own; }
        let lane = local & (u.lanes - 1);
        ${name}_shares[local] = own;
        for (var half = u.lanes >> 1; half > 0; half >>= 1) {
          workgroupBarrier();
          if (lane < half) {
            let a = ${name}_shares[local];
            let b = ${name}_shares[local + half];
            ${name}_shares[local] = ${combine};
          }
        }
        workgroupBarrier();
        let combined = ${name}_shares[local - lane];
        workgroupBarrier();
        return combined;
      }`);
  }

  #quads(name: string, { offset }: Value, step: number, moves: readonly number[]): Access["quads"] {
    this.integers({ [`${name}Step`]: step });
    return step === 1 && offset % 4 === 0 && moves.every((move) => move % 4 === 0) ? "aligned" : "apart";
  }

  #operand(name: string, value: Value, use: Omit<Access, "name" | "dtype">): void {
    const { storage, dtype, literal } = value;
    if (literal !== undefined) {
      const bits = toStored(use.domain === "float" ? "float32" : "int64", [literal]);
      this.#field(name, WGSL_TYPE[use.domain], new Int32Array(bits.buffer));
      this.define(`fn ${name}(at: i32) -> ${WGSL_TYPE[use.domain]} { return u.${name}; }`);
      if (use.quads) this.define(`fn ${name}4(at: i32) -> vec4f { return vec4f(u.${name}); }`);
      return;
    }
    this.integers({ [`${name}Offset`]: value.offset });
    // A buffer that is written may be bound only once. Others are bound for each operand, which keeps variants few.
    const sharing = this.#bindings.filter(
      (other) => other.storage === storage && (use.writes || other.accesses.some((access) => access.writes)),
    );
    for (const other of sharing) this.#bindings.splice(this.#bindings.indexOf(other), 1);
    const accesses = [...sharing.flatMap((other) => other.accesses), { ...use, name, dtype, value }];
    this.#bindings.push({ storage, accesses });
  }

  #field(name: string, type: string, words: ArrayLike<number>): void {
    while (this.#words.length % words.length !== 0) this.#words.push(0);
    this.#fields.push(`${name}: ${type}`);
    for (let i = 0; i < words.length; i++) this.#words.push(words[i]);
  }

  #finish(threads: number, body: string): ShaderLaunch {
    const bindings = this.#bindings;
    const tablesAt = Math.ceil(this.#words.length / 4) * 4;
    const uniforms = new Int32Array(tablesAt + this.#tables.length);
    uniforms.set(this.#words);
    uniforms.set(this.#tables, tablesAt);
    const source = `
      struct Uniforms { ${this.#fields}, tables: array<vec4i, ${UNIFORM_BYTES / 32}> }
      @group(0) @binding(0) var<uniform> u: Uniforms;
      var<private> local: i32;
      ${bindings.map(({ accesses }, i) => accessors(i + 1, viewFor(accesses), accesses)).join("\n")}
      ${this.#definitions}
      @compute @workgroup_size(${WORKGROUP_SIZE})
      fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) grid: vec3u,
              @builtin(local_invocation_index) member: u32) {
        local = i32(member);
        let id = i32(group.y * grid.x + group.x) * ${WORKGROUP_SIZE} + local;
        ${body}
      }`;
    return {
      source,
      uniforms,
      workgroups: Math.ceil(threads / WORKGROUP_SIZE),
      storages: bindings.map(({ storage }) => storage),
      written: bindings.map(({ accesses }) => accesses.some(({ writes }) => writes)),
      read: bindings.map(({ accesses }) => accesses.some(({ reads, value }) => reads || !coversStorage(value))),
    };
  }
}

/** Threads that write parts of one word need atomics. Aligned quads of 32-bit elements are vectors. */
function viewFor(accesses: readonly Access[]): View {
  if (accesses.some(({ dtype, writes }) => writes && ITEM_SIZE[dtype] < 4)) return "atomic<u32>";
  return accesses.every(({ dtype, quads }) => quads && quads !== "apart" && ITEM_SIZE[dtype] === 4) ? "vec4u" : "u32";
}

/** How many threads share a run of `count` elements: enough to keep a GPU busy, while each has several to take. */
export function lanesFor(count: number): number {
  return Math.min(2 ** Math.max(Math.floor(Math.log2(count / 8)), 0), WORKGROUP_SIZE);
}
