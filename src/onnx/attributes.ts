import { describe, fail } from "../core/errors.js";
import type { AttributeProto, GraphProto, SparseTensorProto, TensorProto } from "./format/proto.js";
import { AttributeType } from "./format/proto.js";

const UTF8 = /* @__PURE__ */ new TextDecoder("utf-8", { ignoreBOM: true });

export function textOf(bytes: Uint8Array | undefined): string {
  return UTF8.decode(bytes);
}

/**
 * A node's attributes. One with no fallback is required. The loader refuses a node with an attribute that its operator
 * never asked for, since to pass over it could give a wrong result in silence.
 */
export class Attributes {
  readonly #byName: ReadonlyMap<string, AttributeProto>;
  readonly #unread: Set<string>;

  constructor(
    private readonly opType: string,
    readonly protos: readonly AttributeProto[],
  ) {
    this.#byName = new Map(protos.map((attribute) => [attribute.name, attribute]));
    this.#unread = new Set(this.#byName.keys());
  }

  has(name: string): boolean {
    return this.#byName.has(name);
  }

  /** For attributes that make no difference here. */
  ignore(...names: string[]): void {
    for (const name of names) this.#unread.delete(name);
  }

  /** The nearest number, which for an int64 past 2^53 still compares as it should. */
  int(name: string, fallback?: number): number {
    return this.#read(name, "INT", ({ i }) => Number(i ?? 0), fallback);
  }

  optionalInt(name: string): number | undefined {
    return this.has(name) ? this.int(name) : undefined;
  }

  flag(name: string, fallback = false): boolean {
    return this.int(name, Number(fallback)) !== 0;
  }

  float(name: string, fallback?: number): number {
    return this.#read(name, "FLOAT", ({ f }) => f ?? 0, fallback);
  }

  optionalFloat(name: string): number | undefined {
    return this.has(name) ? this.float(name) : undefined;
  }

  string(name: string, fallback?: string): string {
    return this.#read(name, "STRING", ({ s }) => textOf(s), fallback);
  }

  /** A string from `choices`, of which the first is the default. */
  choice<const Choice extends string>(name: string, choices: readonly Choice[]): Choice {
    const chosen = this.string(name, choices[0]) as Choice;
    if (choices.includes(chosen)) return chosen;
    return fail("UNSUPPORTED", `${this.opType}: ${name} is ${describe(chosen)}, not one of ${choices.join(", ")}`);
  }

  ints(name: string, fallback?: readonly number[]): readonly number[] {
    return this.#read(name, "INTS", ({ ints }) => ints.map(Number), fallback);
  }

  optionalInts(name: string): readonly number[] | undefined {
    return this.has(name) ? this.ints(name) : undefined;
  }

  /** One int64 or several, exactly. */
  bigints(name: string, type: "INT" | "INTS"): readonly bigint[] {
    return this.#read(name, type, ({ i, ints }) => (type === "INT" ? [i ?? 0n] : ints));
  }

  floats(name: string, fallback?: readonly number[]): readonly number[] {
    return this.#read(name, "FLOATS", ({ floats }) => floats, fallback);
  }

  strings(name: string, fallback?: readonly string[]): readonly string[] {
    return this.#read(name, "STRINGS", ({ strings }) => strings.map(textOf), fallback);
  }

  tensor(name: string): TensorProto {
    return this.#read(name, "TENSOR", ({ t }) => t);
  }

  sparseTensor(name: string): SparseTensorProto {
    return this.#read(name, "SPARSE_TENSOR", ({ sparseTensor }) => sparseTensor);
  }

  graph(name: string): GraphProto {
    return this.#read(name, "GRAPH", ({ g }) => g);
  }

  /** All but the graphs and the tensors of numbers, as text that differs wherever they do. */
  toString(): string {
    const exact = (number: number | undefined): string => (Object.is(number, -0) ? "-0" : `${number}`);
    const texts = this.protos.map(({ name, f, i, s, t, floats, ints, strings }) =>
      JSON.stringify([
        name,
        exact(f),
        `${i} ${s} ${floats.map(exact)} ${ints} ${strings.join(";")} ${t?.stringData.join(";")}`,
      ]),
    );
    return texts.sort().join();
  }

  checkAllRead(): void {
    // Two underscores mark a tool's private note.
    const unread = [...this.#unread].filter((name) => !name.startsWith("__"));
    if (unread.length > 0) fail("UNSUPPORTED", `${this.opType}: unknown attribute ${unread.map(describe).join(", ")}`);
  }

  #read<Content>(
    name: string,
    type: keyof typeof AttributeType,
    contentOf: (attribute: AttributeProto) => Content | undefined,
    fallback?: Content,
  ): Content {
    const attribute = this.#byName.get(name);
    if (!attribute) return fallback ?? fail("FORMAT", `${this.opType}: the attribute ${name} is missing`);
    this.#unread.delete(name);
    const content = attribute.type === AttributeType[type] ? contentOf(attribute) : undefined;
    return content ?? fail("FORMAT", `${this.opType}: the attribute ${name} must have the type ${type}`);
  }
}
