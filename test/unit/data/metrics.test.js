import assert from "node:assert/strict";
import { test } from "node:test";
import { tensor } from "lanewise";
import { accuracy, confusionMatrix, f1Score, precision, r2Score, recall, rocAuc, topKAccuracy } from "lanewise/data";
import { assertClose, vectors } from "../training/support.js";

const classes = (...indices) => tensor(indices, { dtype: "int64" });

test("precision, recall and the matrix count as their definitions say", () => {
  const [predicted, labels] = [classes(0, 0, 1, 0, 2, 1, 0), classes(0, 0, 0, 1, 1, 1, 0)];
  assert.equal(accuracy(predicted, labels), 4 / 7);
  assert.deepEqual(confusionMatrix(predicted, labels).toArray(), [
    [3, 1, 0],
    [1, 1, 1],
    [0, 0, 0],
  ]);
  assert.deepEqual(precision(predicted, labels, { average: "none" }), [3 / 4, 1 / 2, 0]);
  assert.deepEqual(recall(predicted, labels, { average: "none", numClasses: 4 }), [3 / 4, 1 / 3, 0, 0]);
  assert.equal(precision(predicted, labels, { numClasses: 9 }), (3 / 4 + 1 / 2) / 3);
  assert.equal(precision(predicted, labels, { average: "weighted" }), (3 + 3 / 2) / 7);
  assert.equal(recall(predicted, labels, { average: "micro" }), 4 / 7);
  assert.equal(recall(classes(1, 0, 0), classes(1, 1, 0), { average: "binary" }), 1 / 2);
});

test("scores count by their best classes, and a tie goes to the lower class", () => {
  const scores = tensor([
    [1, 3, 2],
    [5, 5, 5],
    [0, -1, 4],
  ]);
  const labels = classes(2, 2, 2);
  assert.equal(accuracy(scores, labels), 1 / 3);
  assert.deepEqual(
    [1, 2, 3].map((k) => topKAccuracy(scores, labels, k)),
    [1 / 3, 2 / 3, 1],
  );
});

test("labels out of range, NaN and shapes that do not match are errors", () => {
  assert.throws(() => accuracy(tensor([[1, 2]]), classes(2)), { code: "INDEX", message: /label 2 .* 0 to 1/ });
  assert.throws(() => accuracy(tensor([0.7]), classes(1)), { code: "INDEX" });
  assert.throws(() => topKAccuracy(tensor([[1, Number.NaN]]), classes(1)), { message: /NaN/ });
  assert.throws(() => accuracy(tensor([[0.7]]), classes(0)), { code: "SHAPE" });
  assert.throws(() => accuracy(classes(0, 1), classes(0)), { code: "SHAPE" });
});

test("F1, ROC-AUC and R² are scikit-learn's", () => {
  for (const [name, predictions, labels, options, expected] of vectors("scores")) {
    const actual = { f1Score, r2Score, rocAuc }[name](tensor(predictions), tensor(labels), options);
    assertClose([actual], [expected], `${name} ${JSON.stringify(options)}`, 1e-6);
  }
});

test("ROC-AUC and R² refuse what they are not defined for", () => {
  assert.throws(() => rocAuc(tensor([1, 2]), classes(1, 1)), { code: "ARGUMENT", message: /every label is 1/ });
  assert.throws(() => rocAuc(tensor([1, 2]), classes(0, 2)), { code: "INDEX" });
  assert.throws(
    () =>
      rocAuc(
        tensor([
          [1, 2],
          [3, 0],
        ]),
        classes(0, 1),
      ),
    { message: /softmax/ },
  );
  assert.throws(() => r2Score(tensor([[1], [2]]), tensor([1, 2])), { code: "SHAPE" });
  assert.throws(() => r2Score(tensor([1, Number.NaN]), tensor([1, 2])), { message: /sample 1 hold NaN/ });
});
