// What a capture did, in a form that outlasts it and can be compared with another capture of the same call.

import { isPlainObject } from "../core/arguments.js";
import { ITEM_SIZE } from "../core/dtype.js";
import { describe } from "../core/errors.js";
import { isContiguous } from "../core/layout.js";
import type { Storage } from "../core/storage.js";
import { Value } from "../core/value.js";
import { toNumbers } from "../ops/transfer.js";
import type { Capture } from "./capture.js";

const MOST_ELEMENTS_SHOWN = 8;

/** A storage or a slot that text cannot identify. One that each capture makes anew is known by its elements. */
interface Referent {
  readonly serial: number;
  readonly elements?: readonly number[];
}

interface Line {
  readonly text: string;
  readonly referents: readonly Referent[];
}

function elementsOf({ storage, dtype, backend }: Value): number[] {
  const whole = new Value(storage, dtype, { shape: [storage.bytes / ITEM_SIZE[dtype]], strides: [1], offset: 0 });
  return storage.constant && backend.canRead(whole) ? toNumbers("compile", whole) : [];
}

function isSame(a: Referent, b: Referent): boolean {
  if (a.serial === b.serial) return true;
  const [these, those] = [a.elements, b.elements];
  return !!these && these.length === those?.length && these.every((element, i) => Object.is(element, those[i]));
}

/** How the first line of `now` that differs does so. `step` names a line by its number. */
function differenceOf(now: readonly Line[], planned: readonly Line[], step: (n: number) => string): string | undefined {
  for (let i = 0; i < Math.max(now.length, planned.length); i++) {
    const [text, plannedText] = [now, planned].map((lines) => lines[i]?.text ?? "nothing");
    if (text !== plannedText) return `${step(i + 1)} is now ${text}, but the plan has ${plannedText}`;
    if (now[i].referents.every((referent, k) => isSame(referent, planned[i].referents[k]))) continue;
    return `${step(i + 1)}, ${text}, now uses another tensor than the plan does`;
  }
  return undefined;
}

export class Transcript {
  readonly #start: number;
  readonly #names = new Map<Storage, string>();
  readonly #ops: readonly Line[];
  readonly #effects: readonly Line[];
  readonly #result: Line;

  /** Call it before the capture is closed. `result` has values for its tensors. */
  constructor({ start, inputs, nodes, shadows, toggles }: Capture, result: unknown) {
    this.#start = start;
    for (const [i, { storage }] of inputs.entries()) this.#names.set(storage, `in${i}`);
    this.#ops = nodes.map(({ op, inputs, attrs, outputs }) =>
      this.#line((show) => {
        const operands = [...inputs, attrs].slice(
          0,
          attrs === undefined ? inputs.findLastIndex(Boolean) + 1 : undefined,
        );
        return `${outputs.map(show).join(", ")} = ${op.name}(${operands.map(show).join(", ")})`;
      }),
    );
    const writes = [...shadows.values()].filter(({ written }) => written);
    this.#effects = [
      ...writes.map(({ place, slot: { content } }) =>
        this.#line(
          (show) => (content === undefined ? "to clear a gradient" : `to set a gradient or a mode to ${show(content)}`),
          { serial: typeof place === "number" ? ~place : place.serial },
        ),
      ),
      ...toggles.map(({ target, requires }) =>
        this.#line((show) => `to ${requires ? "thaw" : "freeze"} ${show(target)}`),
      ),
    ];
    this.#result = this.#line((show) => show(result));
  }

  /** The first way in which this differs from what was `planned`, in words. */
  differenceFrom(planned: Transcript): string | undefined {
    return (
      differenceOf(this.#ops, planned.#ops, (n) => `op ${n}`) ??
      differenceOf(this.#effects, planned.#effects, (n) => `side effect ${n}`) ??
      differenceOf([this.#result], [planned.#result], () => "the result")
    );
  }

  #line(write: (show: (item: unknown) => string) => string, ...referents: Referent[]): Line {
    const show = (item: unknown): string => {
      if (item instanceof Value) return this.#operand(item, referents);
      if (Array.isArray(item)) return `[${item.map(show).join(", ")}]`;
      if (!isPlainObject(item)) return typeof item === "string" ? JSON.stringify(item) : describe(item);
      const entries = Object.entries(item).filter(([, part]) => part !== undefined);
      return `{${entries.map(([key, part]) => `${key}: ${show(part)}`).join(", ")}}`;
    };
    return { text: write(show), referents };
  }

  #operand(value: Value, referents: Referent[]): string {
    const { storage, offset, strides, literal } = value;
    if (literal !== undefined) return Object.is(literal, -0) ? "-0" : String(literal);
    const window = `${value}${offset > 0 ? ` from ${offset}` : ""}${isContiguous(value) ? "" : ` by [${strides}]`}`;
    if (storage.traced) {
      if (!this.#names.has(storage)) this.#names.set(storage, `t${this.#names.size}`);
      return `${this.#names.get(storage)}: ${window}`;
    }
    const isSmallConstant = storage.constant && storage.bytes <= MOST_ELEMENTS_SHOWN * ITEM_SIZE[value.dtype];
    const elements = isSmallConstant || storage.serial > this.#start ? elementsOf(value) : undefined;
    referents.push({ serial: storage.serial, elements });
    return isSmallConstant ? `${window} of ${elements?.join(" ")}` : window;
  }
}
