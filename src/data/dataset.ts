import { checkInteger, checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { formatShape } from "../core/shape.js";
import { type CsvOptions, loadCsv } from "../io/csv/load.js";
import type { Categories } from "../io/csv/options.js";
import { READ_OPTIONS, type ReadOptions, type Source, withSource } from "../io/source.js";
import { checkTensor } from "../io/tensors.js";
import { readText, type TextOptions } from "../io/text.js";
import { indexSelect } from "../ops/indexing.js";
import { fromHost } from "../ops/transfer.js";
import { keep } from "../tensor/handle.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { checkSeed, shuffledIndices } from "./shuffle.js";

/**
 * Samples by index. A sample is a tensor, typed array, number, bigint, boolean or string, or an array or plain object of
 * samples. The tensors in it are the caller's to dispose.
 */
export interface Dataset<Sample = unknown> {
  readonly length: number;
  get(index: number): Sample | Promise<Sample>;
  /** A faster way to what collating these samples would give. */
  getBatch?(indices: ArrayLike<number>): unknown;
}

export function isDataset(candidate: unknown): candidate is Dataset {
  const { length, get } = (candidate ?? {}) as Partial<Dataset>;
  return Number.isInteger(length) && typeof get === "function";
}

export function checkIndex(who: string, index: number, length: number): number {
  if (Number.isInteger(index) && index >= 0 && index < length) return index;
  return fail("INDEX", `${who}: the index ${describe(index)} is out of range for ${length} samples`);
}

/** Tensors that share their first dimension. A sample has one row of each. `Sample` may say how many there are, as `[Tensor, Tensor]`. */
export class TensorDataset<Sample extends Tensor[] = Tensor[]> implements Dataset<Sample> {
  readonly length: number;
  /** Its own handles on the tensors, which last until `dispose`. */
  readonly tensors: readonly Tensor[];

  constructor(...tensors: NoInfer<Sample>) {
    const shapes = tensors.map((tensor) => checkTensor("TensorDataset", "each argument", tensor).shape);
    if (shapes.length === 0 || shapes.some((shape) => shape.length === 0 || shape[0] !== shapes[0][0])) {
      const listed = shapes.map(formatShape).join(", ") || "none";
      fail("SHAPE", `TensorDataset: expected tensors with the same first size, not ${listed}`);
    }
    this.length = shapes[0][0];
    this.tensors = tensors.map((tensor) => keep(tensor.detach()));
  }

  get(index: number): Sample {
    checkIndex("TensorDataset", index, this.length);
    // A copy, so that a transform that works in place cannot change the data.
    return this.#rows([], [index]);
  }

  getBatch(indices: ArrayLike<number>): Sample {
    return this.#rows([indices.length], indices);
  }

  dispose(): void {
    for (const tensor of this.tensors) tensor.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #rows(shape: number[], indices: ArrayLike<number>): Sample {
    return call("TensorDataset", () => {
      const values = this.tensors.map((tensor) => unwrap(tensor, "TensorDataset"));
      const rows = Int32Array.from(indices, Number);
      return values.map((x) => indexSelect(x, 0, fromHost(x.backend, "int32", shape, rows)));
    }) as Sample;
  }
}

/** The rows of a CSV file, as `[features, label]`, or `[features]` where there is no label. */
export class CsvDataset extends TensorDataset {
  private constructor(
    readonly columns: readonly string[],
    readonly classes: readonly string[] | undefined,
    readonly categories: Categories | undefined,
    tensors: Tensor[],
  ) {
    super(...tensors);
    for (const tensor of tensors) tensor.dispose();
  }

  /** Takes the options of `loadCsv`. */
  static async load(source: Source, options?: CsvOptions): Promise<CsvDataset> {
    const { columns, classes, categories, features, labels } = await loadCsv(source, options);
    return new CsvDataset(columns, classes, categories, labels ? [features, labels] : [features]);
  }
}

/** The lines of a text file, blank ones too, without their endings. */
export class TextDataset implements Dataset<string> {
  private constructor(private readonly lines: readonly string[]) {}

  static async load(source: Source, options?: TextOptions & ReadOptions): Promise<TextDataset> {
    const checked = checkOptions("TextDataset.load", options, [...READ_OPTIONS, "encoding"]);
    const lines = (
      await withSource("TextDataset.load", source, checked, (file) => readText(file, checked.encoding))
    ).split("\n");
    if (lines.at(-1) === "") lines.pop();
    return new TextDataset(lines);
  }

  get length(): number {
    return this.lines.length;
  }

  get(index: number): string {
    return this.lines[checkIndex("TextDataset", index, this.length)];
  }
}

/** Anything that gives a value for a key, now or later: a `Map`, LMDB, LevelDB, Redis. */
export interface KeyValueStore<Key, Stored> {
  get(key: Key): Stored | undefined | Promise<Stored | undefined>;
}

/** The values of a store under the given keys, each made into a sample by `decode`. */
export class KeyValueDataset<Key, Stored, Sample = Stored> implements Dataset<Sample> {
  readonly keys: readonly Key[];

  constructor(
    private readonly store: KeyValueStore<Key, Stored>,
    keys: Iterable<Key>,
    private readonly decode = (value: Stored, _key: Key): Sample | Promise<Sample> => value as unknown as Sample,
  ) {
    if (
      typeof store?.get !== "function" ||
      typeof keys?.[Symbol.iterator] !== "function" ||
      typeof decode !== "function"
    ) {
      fail(
        "ARGUMENT",
        "KeyValueDataset: expected a store with get(key), an iterable of keys, and a function to decode",
      );
    }
    this.keys = [...keys];
  }

  get length(): number {
    return this.keys.length;
  }

  async get(index: number): Promise<Sample> {
    const key = this.keys[checkIndex("KeyValueDataset", index, this.length)];
    const value =
      (await this.store.get(key)) ?? fail("INDEX", `KeyValueDataset: the store has no key ${describe(key)}`);
    return this.decode(value, key);
  }
}

/** Some of a dataset's samples, in the order of `indices`. */
export class Subset<Sample> implements Dataset<Sample> {
  readonly indices: readonly number[];
  readonly getBatch: Dataset["getBatch"];

  constructor(
    readonly dataset: Dataset<Sample>,
    indices: Iterable<number>,
  ) {
    if (!isDataset(dataset) || typeof indices?.[Symbol.iterator] !== "function") {
      fail("ARGUMENT", `Subset: expected a dataset and indices, not ${describe(dataset)} and ${describe(indices)}`);
    }
    this.indices = Array.from(indices, (index) => checkIndex("Subset", index, dataset.length));
    this.getBatch =
      dataset.getBatch && ((batch) => dataset.getBatch?.(Array.from(batch, (index) => this.#outer(index))));
  }

  get length(): number {
    return this.indices.length;
  }

  get(index: number): Sample | Promise<Sample> {
    return this.dataset.get(this.#outer(index));
  }

  #outer(index: number): number {
    return this.indices[checkIndex("Subset", index, this.length)];
  }
}

/** Deals a dataset out at random into parts of the given lengths, or fractions that add up to 1. */
export function randomSplit<Sample>(
  dataset: Dataset<Sample>,
  lengths: readonly number[],
  options?: { seed?: number },
): Subset<Sample>[] {
  const who = "randomSplit";
  if (!isDataset(dataset) || !Array.isArray(lengths))
    fail(
      "ARGUMENT",
      `${who}: expected a dataset with get(index) and an array of lengths, not ${describe(dataset)} and ${describe(lengths)}`,
    );
  const sum = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);
  let counts = lengths;
  if (Math.abs(sum(lengths) - 1) < 1e-9) {
    const floors = lengths.map((fraction) => Math.floor(fraction * dataset.length));
    counts = floors.map((count, part) => count + (part < dataset.length - sum(floors) ? 1 : 0));
  }
  if (sum(counts) !== dataset.length) {
    fail("ARGUMENT", `${who}: the lengths ${describe(lengths)} add up to neither 1 nor ${dataset.length}`);
  }
  for (const count of counts) checkInteger(who, "each length", count, 0);
  const order = shuffledIndices(dataset.length, checkSeed(who, checkOptions(who, options, ["seed"]).seed), 0);
  let end = 0;
  return counts.map((count) => {
    end += count;
    return new Subset(dataset, order.subarray(end - count, end));
  });
}
