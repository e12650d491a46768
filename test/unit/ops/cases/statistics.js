import { booleans, fixed, floats, given, integers, op } from "../case.js";

const [MATRIX, CUBE] = [floats([3, 6]), floats([2, 5, 3])];
const NAN = Number.NaN;
const HOLES = given([
  [1, NAN, 3],
  [0.5, -2, 4],
]);
const KINKED = { differences: false };
const EDGES = fixed(given([-1, 0, 0, 0.5, 2]));
const SOUGHT = fixed(
  given([
    [0, -3, 2],
    [0.25, 9, NAN],
  ]),
);
const GAMMA_POINTS = [-20.3, -3.5, -1.2, -0.5, -0.1, 0.001, 0.5, 0.9, 1, 1.46, 2, 2.5, 3.3, 7.5, 8.4, 8.5, 12];

export const cases = [
  ...["linear", "lower", "higher", "nearest", "midpoint"].map((interpolation) =>
    op("quantile", [MATRIX, 0.33, 1, { interpolation }]),
  ),
  op("quantile", [MATRIX, 0.5]),
  op("quantile", [CUBE, given([0.1, 0.8]), 1, { keepdim: true }]),
  op("quantile", [CUBE, fixed(given([0, 1])), { keepdim: true }]),
  op("quantile", [MATRIX, [0.25, 0.7], 0], { torch: "lambda x, q, dim: x.quantile(torch.tensor(q), dim)" }),
  op("quantile", [floats([]), 0.3]),
  op("quantile", [floats([7], { dtype: "float64" }), 0.9]),
  op("quantile", [fixed(HOLES), 0.25, 1]),

  op("kthvalue", [MATRIX, 2]),
  op("kthvalue", [CUBE, 5, 1, { keepdim: true }]),
  op("kthvalue", [floats([]), 1]),
  op(
    "mode",
    [
      given([
        [2, 1, 2, 1, 3],
        [4, 4, 0, 4, 0],
        [5, 4, 3, 2, 1],
      ]),
    ],
    KINKED,
  ),
  op("mode", [integers([7, 3], 0, 3), 0, { keepdim: true }]),
  op("mode", [floats([])]),

  op("histc", [fixed(floats([40])), 5]),
  op("histc", [fixed(given([0, 1, 1.5, 3, 3.5, -1, NAN])), { bins: 3, min: 0, max: 3 }]),
  op("histc", [fixed(given([2, 2])), 3]),
  op("histc", [fixed(floats([0])), 2]),

  op("diff", [MATRIX]),
  op("diff", [CUBE, 2, 1]),
  op("diff", [MATRIX, { dim: 0, prepend: floats([1, 6]), append: floats([2, 6]) }]),
  op("diff", [floats([2]), 3]),
  op("diff", [booleans([6])]),
  op("diff", [integers([5], -9, 9, "int32")]),

  ...["nansum", "nanmean"].flatMap((name) => [op(name, [HOLES]), op(name, [HOLES, 1, { keepdim: true }])]),
  op("nansum", [integers([4], -9, 9, "int32")]),
  op("nanmean", [fixed(given([NAN, NAN]))]),

  op("cov", [MATRIX]),
  op("cov", [floats([5]), { correction: 0 }]),
  op("cov", [integers([2, 5], -9, 9)]),
  op("cov", [MATRIX, { fweights: integers([6], 1, 4) }]),
  op("cov", [MATRIX, { aweights: floats([6], { low: 0.5 }) }]),
  op("cov", [MATRIX, { fweights: integers([6], 1, 4), aweights: floats([6], { low: 0.5 }), correction: 2 }]),
  op("corrcoef", [MATRIX]),

  ...[2, 1, 3, 0.5, Infinity].map((p) => op("cdist", [floats([3, 4]), floats([2, 4]), p])),
  op("cdist", [floats([2, 1, 2, 3]), floats([3, 2, 3])]),
  op("cdist", [floats([26, 3]), floats([2, 3], { low: 3, high: 5 })]),
  op("cdist", [floats([2, 3]), floats([3, 3]), { computeMode: "use_mm_for_euclid_dist" }]),
  op(
    "cdist",
    [
      given([
        [1, 2],
        [0, 1],
      ]),
      given([[1, 2]]),
    ],
    KINKED,
  ),
  op("cdist", [floats([0, 3]), floats([2, 3])]),

  ...[{}, { right: true }, { side: "right", outInt32: true }].map((options) =>
    op("searchsorted", [EDGES, SOUGHT, options]),
  ),
  op("searchsorted", [EDGES, 0.5]),
  op("searchsorted", [
    given(
      [
        [1, 3, 5, 7],
        [2, 2, 4, 8],
      ],
      "int64",
    ),
    integers([2, 9], 0, 10),
  ]),
  op("searchsorted", [fixed(given([3, 1, 2])), SOUGHT, { sorter: given([1, 2, 0], "int64") }]),
  op("searchsorted", [fixed(floats([0])), SOUGHT]),
  op("bucketize", [SOUGHT, EDGES]),
  op("bucketize", [integers([7], -2, 4), EDGES, { right: true }]),
  op("isin", [integers([3, 5], 0, 12), integers([2, 3], 0, 9)]),
  op("isin", [SOUGHT, fixed(given([NAN, 2, 0])), { invert: true }]),
  op("isin", [integers([4], 0, 3), 2]),
  op("isin", [integers([2], 0, 3), integers([0], 0, 3)]),

  op("logaddexp", [MATRIX, floats([6])]),
  op("logaddexp", [given([1, 300, -300]), given([1, 299, -301])]),
  op("logaddexp", [
    fixed(given([-Infinity, Infinity, -Infinity, NAN])),
    fixed(given([-Infinity, Infinity, 2, Infinity])),
  ]),
  // Each alone, since a case's tolerance follows its largest element.
  ...GAMMA_POINTS.map((x) => op("lgamma", [given([x])])),
  op("lgamma", [given(GAMMA_POINTS, "float64")]),
  op("lgamma", [given([1e4, 3e5])], KINKED),
  op("lgamma", [fixed(given([0, -1, -4, Infinity, -Infinity, NAN]))]),
  op("lgamma", [integers([5], 1, 9)]),
  op("clampMin", [MATRIX, 0.3]),
  op("clampMin", [integers([5], -9, 9), 0]),
  op("clampMax", [MATRIX, floats([6])]),
];
