// Host arrays, `{ dtype, shape, data }`, as the reference scripts store them. This file also runs in browsers.

const ARRAYS = { float32: Float32Array, int32: Int32Array, int64: BigInt64Array, uint8: Uint8Array, bool: Uint8Array };

/** Makes a host array from its entry in a manifest and the bytes of its file. */
export function decodeArray({ dtype, shape }, bytes) {
  return { dtype, shape, data: new ARRAYS[dtype](new Uint8Array(bytes).buffer) };
}

/** Applies `change` to each value of a record. */
export function mapValues(record, change) {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));
}
