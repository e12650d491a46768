// Settings come from users' files, so each is checked as it is read.

import { isPlainObject } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";

/** What a field must be, in words and as a test. */
export interface FieldType<Type> {
  readonly words: string;
  has(value: unknown): value is Type;
}

function fieldType<Type>(words: string, has: (value: unknown) => boolean): FieldType<Type> {
  return { words, has: has as FieldType<Type>["has"] };
}

export const COUNT = fieldType<number>("a positive integer", (x) => Number.isInteger(x) && (x as number) > 0);
export const INDEX = fieldType<number>("an integer from 0 up", (x) => Number.isInteger(x) && (x as number) >= 0);
export const NUMBER = fieldType<number>("a number", (x) => typeof x === "number" && !Number.isNaN(x));
export const POSITIVE = fieldType<number>("a positive number", (x) => Number.isFinite(x) && (x as number) > 0);
export const FLAG = fieldType<boolean>("true or false", (x) => typeof x === "boolean");
export const TEXT = fieldType<string>("a string", (x) => typeof x === "string");
export const RECORD = fieldType<Record<string, unknown>>("an object", isPlainObject);

export function listOf<Type>({ words, has }: FieldType<Type>): FieldType<readonly Type[]> {
  return fieldType(`a list in which each is ${words}`, (x) => Array.isArray(x) && x.every((item) => has(item)));
}

export function either<A, B>(a: FieldType<A>, b: FieldType<B>): FieldType<A | B> {
  return fieldType(`${a.words} or ${b.words}`, (x) => a.has(x) || b.has(x));
}

/** A JSON object, or a GGUF file's metadata. A null counts as absent. */
export class Fields {
  constructor(
    /** How messages about them begin. */
    readonly label: string,
    readonly values: Readonly<Record<string, unknown>>,
    private readonly prefix = "",
  ) {}

  optional<Type>(key: string, { words, has }: FieldType<Type>): Type | undefined {
    const value = this.values[this.prefix + key] ?? undefined;
    if (value === undefined || has(value)) return value;
    return fail("FORMAT", `${this.label}: ${this.prefix}${key} must be ${words}, not ${describe(value)}`);
  }

  get<Type>(key: string, type: FieldType<Type>): Type {
    return this.optional(key, type) ?? fail("FORMAT", `${this.label}: lacks ${this.prefix}${key}`);
  }

  /** The entry of `table` that the field names. */
  lookUp<Entry>(key: string, what: string, table: Readonly<Record<string, Entry>>): Entry {
    const name = this.get(key, TEXT);
    if (Object.hasOwn(table, name)) return table[name];
    const supported = Object.keys(table).join(", ");
    return fail("UNSUPPORTED", `${this.label}: the ${what} ${describe(name)} is not supported, only ${supported}`);
  }

  /** Refuses any other value of a setting that the decoder does not follow, since its results would be wrong. */
  expect(key: string, ...supported: unknown[]): void {
    const value = this.values[this.prefix + key] ?? undefined;
    if (value === undefined || supported.includes(value)) return;
    fail("UNSUPPORTED", `${this.label}: has ${describe(value)} for ${this.prefix}${key}, which is not supported`);
  }

  /** The fields whose keys begin with `prefix`. */
  under(prefix: string): Fields {
    return new Fields(this.label, this.values, this.prefix + prefix);
  }
}
