import { booleans, floats, given, integers, op } from "../case.js";

const [MATRIX, BLOCK] = [floats([4, 3]), floats([2, 3, 2, 3])];
const ids = (nested) => given(nested, "int64");
const mask = (nested) => given(nested, "bool");
const ROWS = mask([true, false, true, true]);
const CELLS = booleans([3, 2]);

/**
 * NumPy itself says which elements the subscripts name, where PyTorch's rules differ from its rules or lack negative
 * steps. `text` is what goes between Python's brackets, with `a` and `b` for the tensors.
 */
const placesOf = (text) =>
  `torch.tensor((lambda a=None, b=None: torch.arange(x.numel()).reshape(x.shape).numpy()[${text}].copy())(*[t.numpy() for t in ts]))`;

/** `subscripts` has "a" and "b" in place of the tensors. */
const filledIn = (subscripts, [a, b]) => subscripts.map((item) => (item === "a" ? a : item === "b" ? b : item));

const hasMask = (subscripts, tensors) =>
  tensors.some(({ dtype }) => dtype === "bool") || subscripts.flat().some((item) => typeof item === "boolean");

function read(x, text, subscripts, ...tensors) {
  return op("index", [x, ...tensors], {
    torch: `lambda x, *ts: x.flatten()[${placesOf(text)}]`,
    run: (y, ...rest) => y.index(...filledIn(subscripts, rest)),
    compiles: !hasMask(subscripts, tensors),
  });
}

function write(
  x,
  text,
  subscripts,
  tensors,
  values,
  { accumulate = false, compiles = !hasMask(subscripts, tensors) } = {},
) {
  const put = `x.flatten().index_put((p,), torch.as_tensor(v).to(x.dtype).squeeze(0).expand(p.shape) if torch.as_tensor(v).dim() > p.dim() else torch.as_tensor(v).to(x.dtype), ${accumulate ? "True" : "False"})`;
  return op("indexPut_", [x, values, ...tensors], {
    torch: `lambda x, v, *ts: (lambda p: ${put})(${placesOf(text)}).reshape(x.shape)`,
    run: (y, v, ...rest) => y.clone().indexPut_(filledIn(subscripts, rest), v, { accumulate }),
    compiles,
  });
}

export const cases = [
  read(MATRIX, "1:4:2, -1", ["1:4:2", -1]),
  read(MATRIX, "-3:, :-1", [" -3 : ", ":-1"]),
  read(MATRIX, "2:100, 5:", ["2:100", "5:"]),
  read(MATRIX, "1, 2", [1, 2n]),
  read(MATRIX, "::-1", ["::-1"]),
  read(MATRIX, "-1:0:-2, 9:-9:-1", ["-1:0:-2", "9:-9:-1"]),
  read(MATRIX, "1:2:-1", ["1:2:-1"]),
  read(floats([]), "None, ...", [null, "..."]),
  read(BLOCK, "None, 1, ..., None, ::2", [null, 1, "...", null, "::2"]),
  read(
    MATRIX,
    "a",
    ["a"],
    ids([
      [3, -1],
      [0, 0],
    ]),
  ),
  read(MATRIX, "a", ["a"], ids(2)),
  read(MATRIX, "[2, 0], 1:", [[2, 0], "1:"]),
  read(MATRIX, "[]", [[]]),
  read(MATRIX, "a, b", ["a", "b"], ids([[0], [-1]]), given([2, -3, 2], "int32")),
  read(BLOCK, "..., None, a", ["...", null, "a"], ids([2, 0])),
  read(BLOCK, "::-1, a, b, ::-1", ["::-1", "a", "b", "::-1"], ids([[0], [2]]), ids([1, 0, 1])),
  read(BLOCK, ":, a, ::-1, b", [":", "a", "::-1", "b"], ids([0, 2, 1]), ids([1, 0, 0])),
  read(BLOCK, "0, :, a", [0, ":", "a"], ids([1, 0, 0, 1])),
  read(BLOCK, ":, 1, a", [":", 1, "a"], ids([1, 0, 0, 1])),
  read(BLOCK, ":, a, None, b", [":", "a", null, "b"], ids([0, 2, 1]), ids([1])),
  read(BLOCK, ":, :, a, ..., b", [":", ":", "a", "...", "b"], ids([0, 1, 1, 0]), ids([1])),
  read(MATRIX, "a", ["a"], ROWS),
  read(floats([4, 4]), "a", ["a"], ROWS),
  read(MATRIX, "a", ["a"], booleans([4, 3])),
  read(MATRIX, "a", ["a"], mask([false, false, false, false])),
  read(MATRIX, ":, [True, False, True]", [":", [true, false, true]]),
  read(MATRIX, "True", [true]),
  read(MATRIX, "a, b", ["a", "b"], ROWS, ids([2, 0, 1])),
  read(BLOCK, ":, a, b", [":", "a", "b"], CELLS, ids([[2], [0]])),
  read(integers([3, 2], -9, 9, "int16"), "a", ["a"], ids([2, 0])),

  write(MATRIX, "1::2, -1", ["1::2", -1], [], floats([2])),
  write(MATRIX, "0", [0], [], floats([1, 3])),
  write(MATRIX, "::-1, :2", ["::-1", ":2"], [], floats([4, 1]), { accumulate: true }),
  write(MATRIX, "a, :", ["a", ":"], [ids([3, 0])], floats([2, 3])),
  write(MATRIX, "a", ["a"], [ids([1, -3, 0, 1])], floats([3]), { accumulate: true }),
  write(MATRIX, "a, b", ["a", "b"], [ids([[0], [-1]]), ids([2, 0])], floats([2, 2])),
  write(MATRIX, "a, b", ["a", "b"], [ids([1, 1, 2]), ids([2, 2, 0])], 0.5, { accumulate: true }),
  write(BLOCK, "::-1, a, ::-1, b", ["::-1", "a", "::-1", "b"], [ids([0, 2, 1]), ids([1, 0, 0])], floats([3, 2, 2])),
  write(BLOCK, "1, 1:, a", [1, "1:", "a"], [ids([1])], floats([1, 2, 3])),
  write(MATRIX, "a", ["a"], [ROWS], 7, { compiles: true }),
  write(MATRIX, "a, ::-1", ["a", "::-1"], [ROWS], floats([3]), { compiles: true }),
  write(BLOCK, ":, a", [":", "a"], [CELLS], floats([2, 1, 3]), { compiles: true, accumulate: true }),
  write(MATRIX, "a", ["a"], [ROWS], floats([3, 3])),
  write(MATRIX, "a, b", ["a", "b"], [ROWS, ids([2, 0, 1])], floats([3])),
  write(integers([3, 2], -9, 9), "[0, 2], 1", [[0, 2], 1], [], 5),
];
