import { framed } from "../core/frame.js";
import type { Value } from "../core/value.js";
import { div, sub } from "./arithmetic.js";
import { cat, split } from "./join.js";
import { linear, matmul } from "./matmul.js";
import { norm } from "./statistics.js";

/**
 * Gram-Schmidt on the independent rows of a matrix. It goes by halves, so nearly all the work is in matrix products.
 * The second half is cleared of the first both before and after its own turn: rounding leaves a trace the first time.
 */
export function orthonormalRows(matrix: Value): Value {
  const [rows] = matrix.shape;
  if (rows === 1) return div(matrix, norm(matrix));
  return framed(() => {
    const [first, second] = split(matrix, Math.ceil(rows / 2));
    const basis = orthonormalRows(first);
    const cleared = (others: Value): Value => sub(others, matmul(linear(others, basis), basis));
    return cat([basis, cleared(orthonormalRows(cleared(second)))]);
  });
}
