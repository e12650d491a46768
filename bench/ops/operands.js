// The operands that the sweep's cases ask for by name. Most have 2^20 elements, and all are seeded.
import { toStored } from "../../dist/core/host-array.js";

const SIDE = 1024;
const MATRIX = [SIDE, SIDE];

const between = (low, high) => (draw) => low + (high - low) * draw;
const below = (count) => (draw) => Math.floor(count * draw);

/** Of either sign where the dtype has one, and never zero, so that it can divide. */
function ordinary(draw, dtype) {
  if (dtype === "bool") return Number(draw < 0.5);
  if (dtype.startsWith("float")) return 8 * draw - 4 || 1;
  return dtype.startsWith("u") ? 1 + Math.floor(200 * draw) : Math.floor(200 * draw) - 100 || 1;
}

/** Coordinate `i` of a list of boxes, which are 4 to 24 wide and high and scattered over a square of 100. */
function corner(_draw, _dtype, i) {
  const scatter = (salt) => (((i >> 2) * salt) % 10_007) / 10_007;
  return 100 * scatter(i & 1 ? 7919 : 104_729) + (i & 2 ? 4 + 20 * scatter(i & 1 ? 613 : 389) : 0);
}

/** Each is a shape, its elements from a draw in [0, 1), and a dtype if that is not the case's. */
const OPERANDS = {
  x: [MATRIX, ordinary],
  y: [MATRIX, ordinary],
  z: [MATRIX, ordinary],
  row: [[SIDE], ordinary],
  column: [[SIDE, 1], ordinary],
  vector: [[SIDE * SIDE], ordinary],
  triples: [[349_525, 3], ordinary],
  positive: [MATRIX, between(1, 9)],
  fraction: [MATRIX, between(0.01, 0.99)],
  nearOne: [MATRIX, between(0.999, 1.001)],
  angle: [MATRIX, between(-1e5, 1e5)],
  small: [MATRIX, below(7)],
  zero: [[], () => 0],
  unit: [[], () => 1],
  million: [[], () => SIDE * SIDE],
  ascending: [[SIDE], (_draw, _dtype, i) => i / 128 - 4],
  sound: [[1, 1, SIDE * SIDE], between(-1, 3)],
  signals: [[1, 64, 16_384], ordinary],
  image: [[1, 64, 128, 128], ordinary],
  volume: [[1, 32, 32, 32, 32], ordinary],
  channel: [[64], between(1, 2)],
  grid: [[1, 128, 128, 2], between(-1, 1)],
  boxes: [[1, 10_000, 4], corner],
  scores: [[1, 1, 10_000], between(0, 1)],
  regions: [[1000, 4], corner],
  regionImages: [[1000], () => 0, "int64"],
  mask: [MATRIX, ordinary, "bool"],
  index: [MATRIX, below(SIDE), "int64"],
  rows: [[SIDE], (_draw, _dtype, i) => (i * 389) % SIDE, "int64"],
  counts: [[SIDE * SIDE], below(3), "int64"],
  pairs: [[SIDE * SIDE, 2], below(SIDE), "int64"],
  photo: [[1, 3, 512, 512], ordinary],
  photoGrid: [[1, 512, 512, 2], between(-1, 1)],
};

const made = new Map();

/** The operand as a dtype, a shape and elements as the dtype stores them. */
export function operand(name, caseDtype) {
  const [shape, element, dtype = caseDtype] = OPERANDS[name];
  const key = `${name} ${dtype}`;
  if (!made.has(key)) {
    let state = 1 + 7919 * Object.keys(OPERANDS).indexOf(name);
    const data = new Float64Array(shape.reduce((a, b) => a * b, 1));
    for (let i = 0; i < data.length; i++) {
      state = (state * 48271) % 2147483647;
      data[i] = element(state / 2147483647, dtype, i);
    }
    made.set(key, { key, dtype, shape, data: toStored(dtype, data) });
  }
  return made.get(key);
}
