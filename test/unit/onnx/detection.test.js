// Operators over boxes, and Unique, at sizes that ONNX's own cases do not reach, against loops written from their specifications.
import assert from "node:assert/strict";
import { test } from "node:test";
import { tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import "../../support/devices.js";
import { seededRandom } from "../ops/case.js";
import { assertNear, evaluate, floats, integer, integers, modelOf, node } from "./support.js";

const listOf = (length, element) => Array.from({ length }, (_, i) => element(i));

function overlapOf(a, b) {
  const side = (axis) => Math.max(Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]), 0);
  const area = ([top, left, bottom, right]) => (bottom - top) * (right - left);
  return (side(0) * side(1)) / (area(a) + area(b) - side(0) * side(1));
}

test("NonMaxSuppression keeps what a greedy loop keeps, with ties, NaNs, empty boxes and either form of box", async () => {
  const [batch, classes, count] = [2, 3, 301];
  const random = seededRandom([count]);
  const whole = (limit) => Math.floor(random() * limit);
  const boxes = listOf(batch * count, () => [whole(30), whole(30)]).map(([y, x]) => [
    y,
    x,
    y + whole(12),
    x + whole(12),
  ]);
  const scores = listOf(batch * classes * count, () => (random() < 0.02 ? Number.NaN : whole(40) / 8 - 2));
  const forms = [
    ([top, left, bottom, right], i) => (i % 2 ? [bottom, left, top, right] : [top, right, bottom, left]),
    ([top, left, bottom, right]) => [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top],
  ];
  for (const [most, overlap, least] of [
    [2 ** 40, 0.25, -Infinity],
    [5, 0, 0],
    [50, 0.5, 2.5],
    [0, 0.5, 0],
  ]) {
    const expected = listOf(batch * classes, (row) => {
      const item = Math.floor(row / classes);
      const [score, box] = [(i) => scores[row * count + i], (i) => boxes[item * count + i]];
      const candidates = listOf(count, Number).filter((i) => score(i) > least);
      const kept = [];
      for (const i of candidates.sort((a, b) => score(b) - score(a))) {
        if (kept.length < most && !kept.some((better) => overlapOf(box(i), box(better)) > overlap)) kept.push(i);
      }
      return kept.map((i) => [item, row % classes, i]);
    });
    for (const [center_point_box, form] of forms.entries()) {
      const { y } = await evaluate({
        feeds: {
          boxes: floats([batch, count, 4], boxes.flatMap(form)),
          scores: floats([batch, classes, count], scores),
        },
        constants: { most: integer(most), overlap: floats([], [overlap]), least: floats([], [least]) },
        nodes: [
          node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "least"], ["y"], { center_point_box }),
        ],
      });
      assert.deepEqual(y, expected.flat());
    }
  }
});

test("NonMaxSuppression keeps a score of -Infinity only if it has no threshold", async () => {
  const inputs = ["boxes", "scores", "most", "overlap"];
  const selections = await evaluate({
    feeds: { boxes: floats([1, 1, 4], [0, 0, 1, 1]), scores: floats([1, 1, 1], [-Infinity]) },
    constants: { most: integer(1), overlap: floats([], [0.5]), least: floats([], [-Infinity]) },
    outputs: ["all", "greater"],
    nodes: [node("NonMaxSuppression", inputs, ["all"]), node("NonMaxSuppression", [...inputs, "least"], ["greater"])],
  });
  assert.deepEqual(selections, { all: [[0, 0, 0]], greater: [] });
});

test("NonMaxSuppression and NonZero select nothing from empty inputs", async () => {
  const selections = await evaluate({
    feeds: { boxes: floats([1, 0, 4], []), scores: floats([1, 2, 0], []), flags: ["bool", [0], []] },
    constants: { most: integer(5) },
    outputs: ["kept", "places"],
    nodes: [node("NonMaxSuppression", ["boxes", "scores", "most"], ["kept"]), node("NonZero", ["flags"], ["places"])],
  });
  assert.deepEqual(selections, { kept: [], places: [[]] });
});

/** The four weighted pixels around a point of a plane. */
function termsAt(pixel, [height, width], y, x) {
  if (y < -1 || y > height || x < -1 || x > width) return [0];
  const taps = (at, size) => {
    const inside = Math.min(Math.max(at, 0), size - 1);
    return [
      [Math.floor(inside), 1 - (inside % 1)],
      [Math.min(Math.floor(inside) + 1, size - 1), inside % 1],
    ];
  };
  return taps(y, height).flatMap(([row, a]) => taps(x, width).map(([column, b]) => a * b * pixel(row, column)));
}

test("RoiAlign pools regions of all sizes, some past the edge, in more than one part", async () => {
  const [channels, height, width, count, side] = [21, 20, 24, 40, 3];
  const random = seededRandom([count]);
  const image = listOf(2 * channels * height * width, () => Math.fround(random() - 0.5));
  const eighths = (limit) => Math.floor(random() * limit * 8) / 8;
  const rois = listOf(count, () => [eighths(20) - 3, eighths(20) - 3]).map(([x, y], i) => {
    const limit = i % 10 === 0 ? 13 : 3;
    return [x, y, x + side * eighths(limit), y + side * eighths(limit)];
  });
  const items = listOf(count, (i) => i % 2);
  for (const [mode, sampling_ratio, dtype] of [
    ["avg", 0, "float32"],
    ["avg", 2, "float32"],
    ["max", 0, "float32"],
    ["avg", 2, "float64"],
  ]) {
    const samplesOf = (from, to, bin) => {
      const step = (to - from) / side;
      const samples = sampling_ratio || Math.ceil(step);
      return listOf(samples, (i) => from - 0.5 + (bin + (i + 0.5) / samples) * step);
    };
    const pooled = ([left, top, right, bottom], plane, bin) => {
      const pixel = (row, column) => image[(plane * height + row) * width + column];
      const [ys, xs] = [samplesOf(top, bottom, Math.floor(bin / side)), samplesOf(left, right, bin % side)];
      const terms = ys.flatMap((y) => xs.flatMap((x) => termsAt(pixel, [height, width], y, x)));
      if (terms.length === 0) return 0;
      return mode === "max" ? Math.max(...terms) : terms.reduce((a, b) => a + b) / (ys.length * xs.length);
    };
    const { y } = await evaluate({
      feeds: {
        x: [dtype, [2, channels, height, width], image],
        rois: [dtype, [count, 4], rois.flat()],
        items: integers(...items),
      },
      nodes: [
        node("RoiAlign", ["x", "rois", "items"], ["y"], {
          mode,
          sampling_ratio,
          output_height: side,
          output_width: side,
        }),
      ],
    });
    const checked = [0, 15, 16, 20];
    assertNear(
      y.map((planes) => checked.map((channel) => planes[channel])),
      rois.map((roi, i) =>
        checked.map((channel) => listOf(side * side, (bin) => pooled(roi, items[i] * channels + channel, bin))),
      ),
      1e-5,
    );
  }
});

test("RoiAlign refuses a region in an image that is not there", async () => {
  const feeds = { x: floats([1, 1, 1, 1], [1]), rois: floats([1, 4], [0, 0, 1, 1]), items: integers(1) };
  const nodes = [node("RoiAlign", ["x", "rois", "items"], ["y"])];
  await assert.rejects(evaluate({ feeds, nodes }), {
    code: "INDEX",
    message: /a region is in image 1, but there are 1/,
  });
});

test("GridSample reads all its taps in one kernel", async () => {
  const inputs = { x: ["float32", [1, 1, 2, 2]], grid: ["float32", [1, 1, 1, 2]] };
  const model = await loadOnnx(modelOf({ inputs, nodes: [node("GridSample", ["x", "grid"], ["y"])] }));
  const { y } = model.runSync({
    x: tensor([
      [
        [
          [1, 2],
          [3, 8],
        ],
      ],
    ]),
    grid: tensor([[[[0, 0]]]]),
  });
  assert.equal(y.item(), 3.5);
  assert.deepEqual(
    model.plan.ops.filter((op) => op === "sample" || op === "indexSelect"),
    ["sample"],
  );
  model.dispose();
});

test("Unique compares slices of any length element by element, and takes NaNs for equal", async () => {
  const random = seededRandom([5]);
  const levels = [-1, 2, Number.NaN];
  for (const length of [0, 1, 2, 5]) {
    const codes = listOf(200, () => listOf(length, () => Math.floor(random() * 3)).join(""));
    const sliceOf = (code) => [...code].map((digit) => levels[digit]);
    for (const sorted of [0, 1]) {
      const distinct = sorted ? [...new Set(codes)].sort() : [...new Set(codes)];
      const outputs = ["y", "firsts", "inverse", "counts"];
      const feeds = { x: floats([200, length], codes.flatMap(sliceOf)) };
      assert.deepEqual(
        await evaluate({ feeds, outputs, nodes: [node("Unique", ["x"], outputs, { axis: 0, sorted })] }),
        {
          y: distinct.map(sliceOf),
          firsts: distinct.map((code) => codes.indexOf(code)),
          inverse: codes.map((code) => distinct.indexOf(code)),
          counts: distinct.map((code) => codes.filter((other) => other === code).length),
        },
      );
    }
  }
});

test("Unique orders the slices along a later axis by their elements in row-major order", async () => {
  // The slices are [[0, 2], [1, 0]] and [[0, 1], [2, 0]], whose transposes have the other order.
  const feeds = { x: floats([2, 2, 2], [0, 0, 2, 1, 1, 2, 0, 0]) };
  const outputs = ["y", "firsts"];
  const { firsts } = await evaluate({ feeds, outputs, nodes: [node("Unique", ["x"], outputs, { axis: -1 })] });
  assert.deepEqual(firsts, [1, 0]);
});
