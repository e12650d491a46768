// Gathers the samples of each batch of an epoch, reading ahead of the training step.

import { handlesIn } from "../tensor/handle.js";
import type { Dataset } from "./dataset.js";

export interface Batching {
  readonly batchSize: number;
  readonly dropLast: boolean;
  /** How many batches at the start to pass over. */
  readonly skipped: number;
}

export function disposeTensorsIn(tree: unknown): void {
  for (const tensor of handlesIn(tree)) tensor.dispose();
}

export function* indexBatches(
  order: ArrayLike<number>,
  { batchSize, dropLast, skipped }: Batching,
): Generator<number[]> {
  const end = dropLast ? order.length - batchSize + 1 : order.length;
  for (let start = skipped * batchSize; start < end; start += batchSize) {
    yield Array.from({ length: Math.min(batchSize, order.length - start) }, (_, i) => order[start + i]);
  }
}

/** How many samples are asked for at once: enough to keep decoders busy, and far below a limit on open files. */
const CONCURRENT_SAMPLES = 32;

export async function* readBatches(dataset: Dataset, batches: Iterable<number[]>): AsyncGenerator<unknown[]> {
  for (const indices of batches) {
    const samples: unknown[] = [];
    for (let start = 0; start < indices.length; start += CONCURRENT_SAMPLES) {
      const reads = indices.slice(start, start + CONCURRENT_SAMPLES).map(async (index) => dataset.get(index));
      const results = await Promise.allSettled(reads);
      for (const result of results) if (result.status === "fulfilled") samples.push(result.value);
      const failure = results.find((result) => result.status === "rejected");
      if (failure === undefined) continue;
      disposeTensorsIn(samples);
      throw failure.reason;
    }
    yield samples;
  }
}

export async function* streamBatches(
  samples: AsyncIterable<unknown> | Iterable<unknown>,
  batching: Batching,
): AsyncGenerator<unknown[]> {
  let batch: unknown[] = [];
  let count = 0;
  try {
    for await (const sample of samples) {
      if (batch.push(sample) < batching.batchSize) continue;
      const full = batch;
      batch = [];
      if (count++ < batching.skipped) disposeTensorsIn(full);
      else yield full;
    }
    if (batch.length > 0 && !batching.dropLast && count >= batching.skipped) yield batch.splice(0);
  } finally {
    disposeTensorsIn(batch);
  }
}

/** Each sample that arrives displaces a random one from a buffer. */
export async function* shuffleStream(
  samples: AsyncIterable<unknown> | Iterable<unknown>,
  size: number,
  below: (bound: number) => number,
): AsyncGenerator<unknown> {
  const buffer: unknown[] = [];
  const takeOne = (): unknown => {
    const index = below(buffer.length);
    const sample = buffer[index];
    buffer[index] = buffer[buffer.length - 1];
    buffer.pop();
    return sample;
  };
  try {
    for await (const sample of samples) if (buffer.push(sample) >= size) yield takeOne();
    while (buffer.length > 0) yield takeOne();
  } finally {
    disposeTensorsIn(buffer);
  }
}

/** Keeps `ahead` batches on their way. Those that are never taken are disposed. */
export async function* prefetched(batches: AsyncGenerator<unknown[]>, ahead: number): AsyncGenerator<unknown[]> {
  const pending: Promise<IteratorResult<unknown[]>>[] = [];
  // A failure is reported when its batch's turn comes, and not at all if the loop ends first.
  const ignore = (): void => {};
  try {
    for (;;) {
      while (pending.length <= ahead) {
        const read = batches.next();
        read.catch(ignore);
        pending.push(read);
      }
      const next = await pending.shift();
      if (next === undefined || next.done) return;
      yield next.value;
    }
  } finally {
    // Not awaited, since a stream that has stalled must not hold up a `break`.
    for (const read of pending) read.then(({ value }) => disposeTensorsIn(value), ignore);
    batches.return(undefined).catch(ignore);
  }
}
