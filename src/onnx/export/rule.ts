// What a rule for an op sees: one step as it was in every trace.

import { fail } from "../../core/errors.js";
import type { Inputs, Op } from "../../core/op.js";
import type { GraphWriter, Wire } from "./graph.js";
import { type Size, sizeFrom } from "./sizes.js";

/** Attributes can be read only in ways that notice when they differ between traces. */
export class Call<Attrs = unknown> {
  constructor(
    readonly graph: GraphWriter,
    /** One that is absent is undefined. */
    readonly inputs: readonly Wire[],
    readonly outputs: readonly Omit<Wire, "name">[],
    private readonly everyAttrs: readonly Attrs[],
  ) {}

  /** The attributes, which must not depend on the dynamic axes. */
  get attrs(): Attrs {
    return this.fixed((attrs) => attrs);
  }

  /** A part of the attributes that must not depend on the dynamic axes. */
  fixed<Part>(read: (attrs: Attrs) => Part): Part {
    const spell = (_: string, item: unknown): unknown => (typeof item === "bigint" ? `${item}` : item);
    const texts = this.everyAttrs.map((attrs) => JSON.stringify(read(attrs), spell));
    if (texts.every((text) => text === texts[0])) return read(this.everyAttrs[0]);
    return fail("TRACE", "exportOnnx: a setting depends on the dynamic axes, and ONNX needs it fixed");
  }

  /** A number that may depend on the dynamic axes. */
  size(read: (attrs: Attrs) => number): Size {
    return sizeFrom(this.everyAttrs.map(read));
  }

  sizes(read: (attrs: Attrs) => readonly number[]): Size[] {
    const lists = this.everyAttrs.map(read);
    return lists[0].map((_, i) => sizeFrom(lists.map((list) => list[i])));
  }
}

/** Writes the nodes for a step, and returns each of its results: a name, or a value that says more of itself. */
export type Rule<Attrs = unknown> = (call: Call<Attrs>) => string | Wire | readonly string[];

export type RuleEntry = readonly [name: string, rule: Rule];

export function rule<In extends Inputs, Attrs>(op: Op<In, Attrs> | string, write: Rule<Attrs>): RuleEntry {
  return [typeof op === "string" ? op : op.name, write as Rule];
}

export function refuse(what: string): never {
  return fail("UNSUPPORTED", `exportOnnx: ${what} has no form in ONNX`);
}
