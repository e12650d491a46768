// From what a caller feeds a model to the items of its graph.

import { isPlainObject } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { describe, fail, locate } from "../core/errors.js";
import { own } from "../core/frame.js";
import { checkShape, formatShape, numel, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { Tensor, unwrap } from "../tensor.js";
import { type Item, Maps, Sequence, Strings } from "./operator.js";
import type { OnnxMap, ValueInfo } from "./signature.js";

/** The items of `feeds` in the order of `inputs`. They are lent, but for sequences, which belong to the frame. */
export function checkFeeds(who: string, inputs: readonly ValueInfo[], backend: Backend, feeds: unknown): Item[] {
  const names = (): string => inputs.map(({ name }) => describe(name)).join(", ") || "none";
  if (!isPlainObject(feeds)) {
    fail("ARGUMENT", `${who}: expected an object of tensors by input name (${names()}), not ${describe(feeds)}`);
  }
  const given = new Set(Object.keys(feeds));
  const missing = inputs.filter(({ name, type }) => !given.delete(name) && !type?.startsWith("optional"));
  for (const name of given) fail("ARGUMENT", `${who}: the model has no input ${describe(name)}; it has ${names()}`);
  if (missing.length > 0) {
    fail("ARGUMENT", `${who}: missing input ${missing.map(({ name }) => describe(name)).join(", ")}`);
  }
  return inputs.map((input) => new FeedReader(who, input, backend).item(input.type ?? input.dtype, feeds[input.name]));
}

/** The tensors that an item holds. */
export function valuesOf(item: Item): readonly Value[] {
  if (item instanceof Sequence) return item.items;
  return !item || item instanceof Strings || item instanceof Maps ? [] : [item];
}

function valueTypeOf(mapType: string): Maps["dtype"] {
  return mapType.slice(mapType.indexOf(" ") + 1, -1) as Maps["dtype"];
}

class FeedReader {
  constructor(
    private readonly who: string,
    private readonly input: ValueInfo,
    private readonly backend: Backend,
  ) {}

  /** `type` is a dtype, or as `ValueInfo` spells it. */
  item(type: string | undefined, feed: unknown): Item {
    if (type === "string") return this.#strings(feed);
    if (!type?.endsWith(">")) return this.#tensor(type, feed);
    const inner = type.slice(type.indexOf("<") + 1, -1);
    if (type.startsWith("optional")) return feed === undefined || feed === null ? undefined : this.item(inner, feed);
    if (type.startsWith("map")) return new Maps(valueTypeOf(type), this.#map(type, feed));
    if (!Array.isArray(feed))
      return this.#refuse("ARGUMENT", `is a ${type}, so it must be an array, not ${describe(feed)}`);
    if (inner.startsWith("map"))
      return new Maps(
        valueTypeOf(inner),
        feed.map((each) => this.#map(inner, each)),
      );
    return own(new Sequence(feed.map((each) => this.#tensor(inner, each))));
  }

  #tensor(dtype: string | undefined, feed: unknown): Value {
    if (!(feed instanceof Tensor)) return this.#refuse("ARGUMENT", `must be a Tensor, not ${describe(feed)}`);
    let value: Value;
    try {
      value = unwrap(feed, this.who);
    } catch (error) {
      throw locate(error, `the input ${describe(this.input.name)}`);
    }
    if (value.backend !== this.backend) this.#refuse("DEVICE", "is not on the model's device; move it with to()");
    if (value.dtype !== dtype) this.#refuse("DTYPE", `must be ${dtype}, not ${value.dtype}`);
    this.#checkShape(value.shape);
    return value;
  }

  #strings(feed: unknown): Strings {
    const shape = isPlainObject(feed) ? [...checkShape(this.who, feed.shape)] : [];
    let elements: unknown[] = isPlainObject(feed) && Array.isArray(feed.data) ? [...feed.data] : [feed];
    while (!isPlainObject(feed) && Array.isArray(elements[0])) {
      const { length } = elements[0];
      if (elements.some((row) => !Array.isArray(row) || row.length !== length)) this.#refuse("SHAPE", "is ragged");
      checkShape(this.who, [...shape, length]);
      shape.push(length);
      elements = elements.flat();
    }
    const other = elements.findIndex((element) => typeof element !== "string");
    if (other >= 0) this.#refuse("DTYPE", `must hold strings, not ${describe(elements[other])}`);
    if (elements.length !== numel(shape)) {
      this.#refuse("SHAPE", `has ${elements.length} strings, which do not fill ${formatShape(shape)}`);
    }
    this.#checkShape(shape);
    return new Strings(shape, elements as string[]);
  }

  #map(type: string, feed: unknown): OnnxMap {
    const entries = feed instanceof Map ? [...feed] : isPlainObject(feed) ? Object.entries(feed) : undefined;
    if (!entries) return this.#refuse("ARGUMENT", `must be a Map or an object, not ${describe(feed)}`);
    const [hasTextKeys, hasTextValues] = [type.startsWith("map<string"), valueTypeOf(type) === "string"];
    return new Map(
      entries.map(([key, value]) => {
        const isKey = hasTextKeys ? typeof key === "string" : /^-?\d+$/.test(`${key}`);
        const isValue = hasTextValues ? typeof value === "string" : /number|bigint/.test(typeof value);
        if (isKey && isValue) return [hasTextKeys ? key : numberIfExact(BigInt(key)), value];
        return this.#refuse("DTYPE", `is a ${type}, which cannot map ${describe(key)} to ${describe(value)}`);
      }),
    );
  }

  #checkShape(actual: Shape): void {
    const { shape } = this.input;
    const fits = (size: number | string, dim: number): boolean => typeof size === "string" || size === actual[dim];
    // Files also declare a scalar where they do not know the shape, so onnxruntime takes any there.
    if (shape?.length && (shape.length !== actual.length || !shape.every(fits))) {
      this.#refuse("SHAPE", `must have the shape ${formatShape(shape)}, not ${formatShape(actual)}`);
    }
  }

  #refuse(code: "ARGUMENT" | "DEVICE" | "DTYPE" | "SHAPE", problem: string): never {
    return fail(code, `${this.who}: the input ${describe(this.input.name)} ${problem}`);
  }
}

/** One form for each integer, so that it finds its entry in a `Map`. */
export function numberIfExact<Key>(key: Key): Key | number {
  return typeof key === "bigint" && Number.isSafeInteger(Number(key)) ? Number(key) : key;
}
