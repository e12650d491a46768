// What the factorizations share. Each is a routine of one kernel, which works in float64 on each matrix of a batch.

import { fail, LanewiseError } from "../../core/errors.js";
import { mode } from "../../core/mode.js";
import type { Op } from "../../core/op.js";
import { formatShape, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { checkMatrices } from "../diagonal.js";
import { checkFloat } from "../reduce.js";
import { transpose } from "../view.js";

export interface RoutineAttrs {
  /** How many right sides there are, or how many vectors are wanted. */
  readonly width?: number;
  readonly upper?: boolean;
  readonly unit?: boolean;
}

/** The matrices, and for a solve the right sides, which have the same batch dimensions. */
export type RoutineOp = Op<readonly Value[], RoutineAttrs>;

interface RoutineRule extends Pick<RoutineOp, "saves" | "gradient"> {
  /** The shape of each result for one matrix. */
  results(rows: number, columns: number, width: number): readonly Shape[];
  /** What errors call it, if not its name. */
  readonly who?: string;
}

function problemOf(name: string, outcome: number): string {
  if (outcome === -1) return "has a NaN or an infinity";
  if (outcome === -2) return "did not converge";
  return name === "cholesky" ? `is not positive definite: its leading minor of order ${outcome} is not` : "is singular";
}

/** `name` is one of `Routine` in assembly/linalg/kernel.ts, which also defines the numbers of a fault. */
export function routineOp(name: string, { results, who = name, ...rule }: RoutineRule): RoutineOp {
  return {
    name,
    matrixRoutine: true,
    infer: ([{ dtype, shape, rank }], { width = 0 }) =>
      results(shape[rank - 2], shape[rank - 1], width).map((own) => ({
        dtype,
        shape: [...shape.slice(0, -2), ...own],
      })),
    fault(item, outcome) {
      const matrix = item < 0 ? "the matrix" : `matrix ${item} of the batch`;
      return new LanewiseError("ARGUMENT", `${who}: ${matrix} ${problemOf(name, outcome)}`);
    },
    ...rule,
  };
}

/** The rows and columns of a batch of float matrices. */
export function sizesOf(who: string, a: Value): Shape {
  return checkMatrices(who, checkFloat(who, a)).shape.slice(-2);
}

export function squareSizeOf(who: string, a: Value): number {
  const [rows, columns] = sizesOf(who, a);
  return rows === columns ? rows : fail("SHAPE", `${who}: the matrices must be square: ${formatShape(a.shape)}`);
}

export function swapped(matrices: Value): Value {
  return transpose(matrices, -1, -2);
}

/** A gradient needs the vectors of a factorization even where the caller does not. */
export function isDifferentiated(a: Value): boolean {
  return mode.recordsGradients && a.history !== undefined;
}
