// How far one array is from another, for the model tests and the benchmark, in Node and in browsers.

/** The largest difference as a share of the largest expected value. A NaN or a wrong length gives NaN. */
export function relativeError(actual, expected) {
  if (actual.length !== expected.length) return Number.NaN;
  let difference = 0;
  let largest = Number.MIN_VALUE;
  for (let i = 0; i < expected.length; i++) {
    difference = Math.max(difference, Math.abs(Number(actual[i]) - Number(expected[i])));
    largest = Math.max(largest, Math.abs(Number(expected[i])));
  }
  return difference / largest;
}

/** The measure for quantized models, where one code rounded the other way moves single outputs a long way. */
export function cosineSimilarity(a, b) {
  if (a.length !== b.length) return Number.NaN;
  const dot = (x, y) => x.reduce((total, element, i) => total + element * y[i], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}
