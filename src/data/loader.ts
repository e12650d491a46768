import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import type { Device } from "../core/device.js";
import { describe, fail } from "../core/errors.js";
import { range } from "../core/shape.js";
import { disposalAdvice, handlesIn, scope } from "../tensor/handle.js";
import { type Batching, indexBatches, prefetched, readBatches, shuffleStream, streamBatches } from "./batches.js";
import { type Collated, collate } from "./collate.js";
import { checkIndex, type Dataset, isDataset } from "./dataset.js";
import { checkSeed, indexGenerator, shuffledIndices } from "./shuffle.js";
import { WeightedRandomSampler } from "./weighted-sampler.js";

type Stream<Sample> = Iterable<Sample> | AsyncIterable<Sample>;

/** A dataset, an array of samples, a stream of them, or a function that starts a stream for each epoch. */
export type SampleSource<Sample> = Dataset<Sample> | Stream<Sample> | ((epoch: number) => Stream<Sample>);

/** Chooses the samples of each epoch, and their order. */
export interface Sampler {
  readonly length: number;
  /** It must give the same indices whenever it is given the same epoch. */
  indices(epoch: number): ArrayLike<number>;
}

export interface DataLoaderOptions<Sample, Transformed, Batch> {
  /** 1, by default. */
  batchSize?: number;
  /** Whether each epoch has a new order. */
  shuffle?: boolean;
  /** For a stream, how many samples to shuffle among. 1024, by default. */
  shuffleBuffer?: number;
  /** Fixes the orders. By default it is drawn from the device's generator, which `manualSeed` fixes. */
  seed?: number;
  /** Takes the place of `shuffle`. */
  sampler?: Sampler;
  /** Whether to leave out a last batch that is not full. */
  dropLast?: boolean;
  /** How many batches to read ahead. 2, by default. */
  prefetch?: number;
  /** Changes each sample. It runs in a scope when its batch is due, so its random draws resume with a checkpoint. */
  transform?: (sample: Sample) => Transformed;
  /** Makes a batch, in a scope. By default each field is stacked: numbers as float32, and bigints as int64. */
  collate?: (samples: Transformed[]) => Batch;
  /** Where numbers and typed arrays go. The default device, by default. */
  device?: Device;
}

/** Where a loader is: the epoch, and how many of its batches it has given. */
export interface DataLoaderState {
  readonly seed: number;
  readonly epoch: number;
  readonly batch: number;
  readonly batchSize: number;
}

const WHO = "DataLoader";
const KEPT_BATCH_ADVICE = "a DataLoader frees each batch when the next is asked for, so clone() what you want to keep";
const OPTIONS = [
  "batchSize",
  "shuffle",
  "shuffleBuffer",
  "seed",
  "sampler",
  "dropLast",
  "prefetch",
  "transform",
  "collate",
  "device",
] as const;

/** Batches, for `for await`. Each loop is one epoch. A batch is lent, and lasts until the next one is asked for. */
export class DataLoader<Sample, Transformed = Sample, Batch = Collated<Transformed>> implements AsyncIterable<Batch> {
  readonly #source: SampleSource<Sample>;
  readonly #options: DataLoaderOptions<Sample, Transformed, Batch>;
  readonly #batchSize: number;
  #seed: number;
  #epoch = 0;
  #batch = 0;
  /** A loop was left early, so the next one starts a new epoch. */
  #interrupted = false;
  #streamHadSamples = false;

  constructor(source: SampleSource<Sample>, options?: DataLoaderOptions<Sample, Transformed, Batch>) {
    this.#options = { ...checkOptions(WHO, options, OPTIONS) };
    checkSettings(source, this.#options);
    const { batchSize = 1, shuffle, seed, sampler, device } = this.#options;
    this.#source = source;
    this.#batchSize = checkInteger(WHO, "batchSize", batchSize, 1);
    const unshuffledSeed = sampler instanceof WeightedRandomSampler ? sampler.seed : 0;
    this.#seed = checkSeed(WHO, shuffle ? seed : (seed ?? unshuffledSeed), device);
  }

  /** How many batches an epoch has. Undefined for a stream. */
  get length(): number | undefined {
    const samples = this.#options.sampler?.length ?? lengthOf(this.#source);
    return samples && (this.#options.dropLast ? Math.floor : Math.ceil)(samples / this.#batchSize);
  }

  /** The epoch that is under way, or else the next one, from 0. */
  get epoch(): number {
    return this.#epoch;
  }

  stateDict(): DataLoaderState {
    return { seed: this.#seed, epoch: this.#epoch, batch: this.#batch, batchSize: this.#batchSize };
  }

  /** The next loop goes on with the batch after the last one that the saved loader gave. */
  loadStateDict(state: DataLoaderState): void {
    const seed = checkInteger(WHO, "the state's seed", state?.seed);
    const epoch = checkInteger(WHO, "the state's epoch", state.epoch, 0);
    const batch = checkInteger(WHO, "the state's batch", state.batch, 0);
    if (batch > 0 && state.batchSize !== this.#batchSize) {
      fail("ARGUMENT", `${WHO}: cannot go on with an epoch of batchSize ${state.batchSize} at ${this.#batchSize}`);
    }
    [this.#seed, this.#epoch, this.#batch, this.#interrupted] = [seed, epoch, batch, false];
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Batch, void> {
    if (this.#interrupted) this.#endEpoch();
    this.#interrupted = true;
    for await (const make of this.#batchMakers()) {
      const batch = make();
      this.#batch++;
      try {
        yield batch;
      } finally {
        for (const tensor of handlesIn(batch)) {
          tensor.dispose();
          disposalAdvice.set(tensor, KEPT_BATCH_ADVICE);
        }
      }
    }
    this.#endEpoch();
  }

  /** @internal Only the error: Python's habit is a plain `for`. */
  [Symbol.iterator](): never {
    return fail("ARGUMENT", `${WHO}: batches are read ahead, so loop with "for await (const batch of loader)"`);
  }

  #endEpoch(): void {
    [this.#epoch, this.#batch, this.#interrupted] = [this.#epoch + 1, 0, false];
  }

  /** Only reading runs ahead. What computes, or draws random numbers, waits until its batch is due. */
  async *#batchMakers(): AsyncGenerator<() => Batch> {
    const { dropLast = false, prefetch = 2, transform, collate } = this.#options;
    const batching: Batching = { batchSize: this.#batchSize, dropLast, skipped: this.#batch };
    const source = this.#source;
    if (Array.isArray(source)) {
      for (const indices of this.#indexBatches(source.length, batching)) {
        yield () => this.#collate(indices.map((index) => source[checkIndex(WHO, index, source.length)]));
      }
    } else if (isDataset(source) && source.getBatch && !transform && !collate) {
      for (const indices of this.#indexBatches(source.length, batching))
        yield () => scope(() => source.getBatch?.(indices) as Batch);
    } else {
      const batches = isDataset(source)
        ? readBatches(source, this.#indexBatches(source.length, batching))
        : streamBatches(this.#stream(source as Exclude<typeof source, Dataset>), batching);
      for await (const samples of prefetched(batches, prefetch)) yield () => this.#collateAndFree(samples as Sample[]);
    }
  }

  #indexBatches(length: number, batching: Batching): Iterable<number[]> {
    const { sampler, shuffle } = this.#options;
    // Its seed is in this loader's state, so that a resumed run draws the same samples.
    if (sampler instanceof WeightedRandomSampler)
      return indexBatches(sampler.indices(this.#epoch, this.#seed), batching);
    const order =
      sampler?.indices(this.#epoch) ?? (shuffle ? shuffledIndices(length, this.#seed, this.#epoch) : range(length));
    return indexBatches(order, batching);
  }

  async *#stream(source: Stream<Sample> | ((epoch: number) => Stream<Sample>)): AsyncGenerator<unknown> {
    const { shuffle, shuffleBuffer = 1024 } = this.#options;
    const stream = typeof source === "function" ? source(this.#epoch) : source;
    if (!isStream(stream)) fail("ARGUMENT", `${WHO}: the source returned ${describe(stream)}, not an iterable`);
    let isEmpty = true;
    for await (const sample of shuffle
      ? shuffleStream(stream, shuffleBuffer, indexGenerator(this.#seed, this.#epoch))
      : stream) {
      [isEmpty, this.#streamHadSamples] = [false, true];
      yield sample;
    }
    if (isEmpty && this.#streamHadSamples && stream === source) {
      fail("ARGUMENT", `${WHO}: the stream was used up by an earlier epoch; pass a function that starts it again`);
    }
  }

  #collate(samples: Sample[]): Batch {
    const { transform, device } = this.#options;
    return scope(() => {
      // Each sample's intermediates go at once, since a full-size image may be many times its crop.
      const changed = (transform ? samples.map((sample) => scope(() => transform(sample))) : samples) as Transformed[];
      return this.#options.collate ? this.#options.collate(changed) : (collate(changed, device) as Batch);
    });
  }

  #collateAndFree(samples: Sample[]): Batch {
    const spent = new Set(handlesIn(samples));
    try {
      const batch = this.#collate(samples);
      for (const tensor of handlesIn(batch)) spent.delete(tensor);
      return batch;
    } finally {
      for (const tensor of spent) tensor.dispose();
    }
  }
}

function lengthOf(source: unknown): number | undefined {
  return Array.isArray(source) || isDataset(source) ? source.length : undefined;
}

function isStream(candidate: unknown): candidate is Stream<unknown> {
  return (
    typeof candidate === "object" &&
    candidate !== null &&
    (Symbol.iterator in candidate || Symbol.asyncIterator in candidate)
  );
}

function checkSettings<Sample, Transformed, Batch>(
  source: unknown,
  options: DataLoaderOptions<Sample, Transformed, Batch>,
): void {
  const { shuffle = false, dropLast = false, prefetch = 0, shuffleBuffer = 1, sampler } = options;
  if (!isDataset(source) && !isStream(source) && typeof source !== "function") {
    fail("ARGUMENT", `${WHO}: expected a dataset, an iterable or a function that returns one, not ${describe(source)}`);
  }
  checkChoice(WHO, "shuffle", shuffle, [true, false]);
  checkChoice(WHO, "dropLast", dropLast, [true, false]);
  checkInteger(WHO, "prefetch", prefetch, 0);
  checkInteger(WHO, "shuffleBuffer", shuffleBuffer, 1);
  for (const name of ["transform", "collate"] as const) {
    if (options[name] === undefined || typeof options[name] === "function") continue;
    fail("ARGUMENT", `${WHO}: ${name} must be a function, not ${describe(options[name])}`);
  }
  if (sampler === undefined) return;
  if (typeof sampler?.indices !== "function")
    fail("ARGUMENT", `${WHO}: a sampler has indices(epoch); ${describe(sampler)} does not`);
  if (shuffle || lengthOf(source) === undefined)
    fail("ARGUMENT", `${WHO}: a sampler goes with neither shuffle nor a stream`);
}
