// A bar chart as SVG text, legible on light and dark pages.
import { times } from "../format.js";

const WIDTH = 720;
const LABEL_WIDTH = 180;
const VALUE_WIDTH = 60;
const TOP = 64;
const BAR = 14;
const GAP = 12;
const COLOURS = ["#2563eb", "#f59e0b"];

/** `series` are `{ name, ratios }`, with one ratio (or undefined) for each of `labels`. A line marks 1. */
export function ratioChart(title, labels, series) {
  const largest = Math.max(1, ...series.flatMap(({ ratios }) => ratios.filter(Boolean)));
  const lengthOf = (ratio) => Math.round((ratio / largest) * (WIDTH - LABEL_WIDTH - VALUE_WIDTH));
  const rowTop = (row) => TOP + row * (series.length * BAR + GAP);
  const bottom = rowTop(labels.length);
  const text = (x, y, content, attributes = "") => `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;
  const bar = (x, y, width, index) =>
    `<rect x="${x}" y="${y}" width="${width}" height="${BAR - 2}" fill="${COLOURS[index]}"/>`;
  const level = LABEL_WIDTH + lengthOf(1);

  const legend = series.flatMap(({ name }, index) => {
    const x = LABEL_WIDTH + 150 * index;
    return [bar(x, 36, BAR - 2, index), text(x + 18, 46, name)];
  });
  const bars = series.flatMap(({ ratios }, index) =>
    ratios.flatMap((ratio, row) => {
      const y = rowTop(row) + index * BAR;
      return ratio
        ? [bar(LABEL_WIDTH, y, lengthOf(ratio), index), text(LABEL_WIDTH + lengthOf(ratio) + 6, y + 10, times(ratio))]
        : [];
    }),
  );
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 24}" font-family="sans-serif" font-size="12" fill="#1f2937">`,
    `<title>${title}</title>`,
    `<rect width="100%" height="100%" rx="6" fill="white"/>`,
    text(LABEL_WIDTH, 24, title, 'font-size="15" font-weight="bold"'),
    ...legend,
    ...labels.map((label, row) =>
      text(LABEL_WIDTH - 10, rowTop(row) + (series.length * BAR) / 2 + 3, label, 'text-anchor="end"'),
    ),
    ...bars,
    `<path d="M${level} ${TOP - 6}V${bottom - 2}" stroke="#1f2937" stroke-dasharray="3 3"/>`,
    text(level, bottom + 12, "onnxruntime-web", 'text-anchor="middle"'),
    "</svg>\n",
  ].join("\n");
}
