import * as nn from "lanewise/nn";
import { fixed, floats, given, op } from "../case.js";

const ids = (nested) => given(nested, "int64");
const TABLE = floats([5, 3]);
const [FLAT, OFFSETS] = [ids([1, 2, 4, 4, 0, 2]), ids([0, 2, 2, 5])];
const BAGS = ids([
  [1, 2, 2],
  [0, 4, 3],
]);

/** PyTorch's gradient is right only behind a log-softmax. */
function ctc(logits, targets, inputLengths, targetLengths, options = {}, compiles = true) {
  return op("nn.ctcLoss", [logits, targets, inputLengths, targetLengths, options], {
    torch: "lambda x, *rest, **options: F.ctc_loss(x.log_softmax(-1), *rest, **options)",
    run: (x, ...rest) => nn.ctcLoss(x.logSoftmax(-1), ...rest),
    compiles,
  });
}

const LOGITS = floats([5, 3, 4]);
const LABELS = ids([
  [1, 1, 2],
  [3, 2, 0],
  [2, 0, 0],
]);

const padded = (sequences, options = {}) =>
  op("nn.padSequence", [sequences, options], { torch: "torch.nn.utils.rnn.pad_sequence" });

export const cases = [
  ...["sum", "mean", "max"].flatMap((mode) => [
    op("nn.embeddingBag", [BAGS, TABLE, null, { mode }]),
    op("nn.embeddingBag", [BAGS, TABLE, null, { mode, paddingIdx: 2 }]),
    op("nn.embeddingBag", [FLAT, TABLE, OFFSETS, { mode }]),
  ]),
  op("nn.embeddingBag", [FLAT, TABLE, ids([0, 1, 6]), { includeLastOffset: true, paddingIdx: -1 }]),
  op("nn.embeddingBag", [FLAT, TABLE, OFFSETS, { mode: "sum", perSampleWeights: floats([6]) }]),

  ...["mean", "sum", "none"].map((reduction) => ctc(LOGITS, LABELS, ids([5, 3, 4]), ids([3, 2, 0]), { reduction })),
  ctc(
    LOGITS,
    ids([
      [0, 1],
      [2, -1],
      [1, 1],
    ]),
    [5, 1, 3],
    [2, 1, 2],
    { blank: 3 },
  ),
  ctc(LOGITS, ids([1, 1, 2, 3, 2, 2]), [5, 4, 5], [3, 2, 1]),
  ctc(LOGITS, LABELS, [3, 5, 5], [3, 2, 1], { zeroInfinity: true }),
  ctc(fixed(LOGITS), LABELS, [3, 5, 0], [3, 2, 1], { reduction: "none" }),
  ctc(floats([4, 3]), ids([2, 1]), ids(4), ids(2), { reduction: "none" }),

  padded([floats([2, 3]), floats([4, 3]), floats([0, 3])]),
  padded([ids([1, 2]), ids([3])], { batchFirst: true, paddingValue: -1, paddingSide: "left" }),

  op("nn.cosineSimilarity", [floats([3, 4]), floats([3, 4])]),
  op("nn.cosineSimilarity", [floats([2, 1, 4]), floats([3, 4]), -1]),
  op("nn.cosineSimilarity", [
    fixed(
      given([
        [0, 0],
        [1, 2],
      ]),
    ),
    fixed(given([[3], [4]])),
    { eps: 0.01 },
  ]),
];
