// Square systems.

import { apply } from "../../core/apply.js";
import { promoteTypes } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { OUTPUT } from "../../core/op.js";
import { broadcastShapes, formatShape, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { neg } from "../arithmetic.js";
import { cast } from "../copy.js";
import { eye } from "../create.js";
import { tril, triu } from "../diagonal.js";
import { matmul } from "../matmul.js";
import { checkFloat } from "../reduce.js";
import { expand, squeeze, unsqueeze } from "../view.js";
import { type RoutineAttrs, type RoutineOp, routineOp, sizesOf, squareSizeOf, swapped } from "./routine.js";

/** `readPart` keeps what the solve reads of a matrix. */
function solvingOp(name: string, who: string, readPart = (a: Value, _attrs: RoutineAttrs): Value => a): RoutineOp {
  const op: RoutineOp = routineOp(name, {
    who,
    results: (rows, _, width) => [[rows, width]],
    saves: [[0, OUTPUT], [0]],
    gradient({ grad, inputs: [a], output, attrs }) {
      const ofSides = apply(op, [swapped(a), grad], { ...attrs, upper: !attrs.upper });
      return [() => readPart(neg(matmul(ofSides, swapped(output))), attrs), ofSides];
    },
  });
  return op;
}

const solveOp = /* @__PURE__ */ solvingOp("solve", "solve");
const inverseOp = /* @__PURE__ */ solvingOp("solve", "inv");
const solveTriangularOp = /* @__PURE__ */ solvingOp("solveTriangular", "solveTriangular", (a, { upper, unit }) =>
  upper ? triu(a, unit ? 1 : 0) : tril(a, unit ? -1 : 0),
);

/** Matrices and right sides in one dtype, with the same batch dimensions. */
export function systemsOf(who: string, a: Value, b: Value): [Value, Value] {
  if (a.shape.at(-2) !== sizesOf(who, b)[0]) {
    fail("SHAPE", `${who}: the right side ${formatShape(b.shape)} does not fit ${formatShape(a.shape)}`);
  }
  const batch = broadcastShapes(who, a.shape.slice(0, -2), b.shape.slice(0, -2));
  const dtype = promoteTypes(a.dtype, b.dtype);
  const batched = (x: Value): Value => expand(cast(x, dtype), [...batch, ...x.shape.slice(-2)]);
  return [batched(a), batched(b)];
}

/** Right sides are vectors if they have one dimension, or the shape of `a` less its last. */
export function holdsVectors(who: string, a: Value, b: Value): boolean {
  return checkFloat(who, b).rank === 1 || sameShape(b.shape, a.shape.slice(0, -1));
}

function solveBy(op: RoutineOp, a: Value, b: Value, attrs?: RoutineAttrs): Value {
  return apply(op, systemsOf(op.name, a, b), { ...attrs, width: b.shape.at(-1) });
}

/** The `x` for which `a @ x = b`. */
export function solve(a: Value, b: Value): Value {
  squareSizeOf("solve", a);
  return holdsVectors("solve", a, b) ? squeeze(solveBy(solveOp, a, unsqueeze(b, -1)), -1) : solveBy(solveOp, a, b);
}

export function inverse(a: Value): Value {
  const size = squareSizeOf("inv", a);
  return solveBy(inverseOp, a, eye(a.backend, a.dtype, size));
}

/** The `x` for which `a @ x = b`. It reads one triangle of `a`, and with `unit` takes the diagonal to be ones. */
export function solveTriangular(a: Value, b: Value, upper: boolean, unit = false): Value {
  squareSizeOf("solveTriangular", a);
  return solveBy(solveTriangularOp, a, b, { upper, unit });
}

/** As `solveTriangular`, for `x @ a = b`. */
export function solveTriangularFromRight(a: Value, b: Value, upper: boolean, unit = false): Value {
  if (squareSizeOf("solveTriangular", a) !== sizesOf("solveTriangular", b)[1]) {
    fail("SHAPE", `solveTriangular: the right side ${formatShape(b.shape)} does not fit ${formatShape(a.shape)}`);
  }
  return swapped(solveTriangular(swapped(a), swapped(b), !upper, unit));
}
