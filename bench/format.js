// How figures are written, on the terminal and in the docs.

export function threeDigits(value) {
  return Math.abs(value) >= 100 ? value.toFixed(0) : value.toPrecision(3);
}

export function quantity(value, unit = "ms") {
  if (unit === "×") return times(value);
  // What is measured is the time for a token, so that ratios point the same way in every row.
  if (unit === "tokens/s") return `${threeDigits(1000 / value)} ${unit}`;
  if (unit === "ms" && value > 0 && value < 0.1) return `${threeDigits(value * 1000)} µs`;
  return `${threeDigits(value)} ${unit}`;
}

export const times = (ratio) => `${ratio.toFixed(2)}×`;
export const percent = (share) => `${Math.round(100 * share)}%`;

/** One result on one line. Beside each peer stands its figure divided by ours, so over 1 is in our favour. */
export function describeRow({ id, unit, flops, isRelative }, { values, errors }) {
  const ours = values.lanewise;
  const figures = Object.entries(values).map(([engine, value]) => {
    if (engine === "fma-limit") {
      const limit = `the FMA limit of ${threeDigits(flops / value / 1e6)} GFLOP/s`;
      return ours ? `${percent(value / ours)} of ${limit}` : limit;
    }
    if (engine === "memory-limit" && ours) return `${percent(value / ours)} of the memory's bandwidth`;
    const hasRatio = ours && engine !== "lanewise" && !isRelative;
    return `${engine} ${quantity(value, unit)}${hasRatio ? ` (${times(value / ours)})` : ""}`;
  });
  const failures = Object.entries(errors).map(([engine, message]) => `${engine} FAILED: ${message}`);
  return `  ${id.padEnd(22)} ${[...figures, ...failures].join(" | ")}`;
}
