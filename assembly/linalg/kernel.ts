// One kernel runs every routine of src/ops/linalg, on each matrix of a batch. The ops there say what the results are.

import { reportFault } from "../runtime/fault";
import { log } from "../runtime/host";
import { Flag } from "../runtime/types";
import { clearBelowDiagonal, factorCholesky, factorLu, solveTriangle } from "./elimination";
import { factorLq, formQ } from "./reflectors";
import { decomposeSymmetric, decomposeWide } from "./spectral";
import { divide, doubles, get, largest, put, setIdentity } from "./vectors";

/** Named as the ops are. Those from `lu` on refuse a matrix that is not finite. @shared */
export enum Routine {
  det,
  slogdet,
  solve,
  solveTriangular,
  lu,
  cholesky,
  qr,
  eigh,
  svd,
}

// What a routine ends with. A positive number is the place, from 1, of a pivot that it cannot use.
const DONE = 0;
const NOT_FINITE = -1;
const NOT_CONVERGED = -2;

/** Everything is float64 and row-major. The matrices are overwritten, and right sides lie in the first output. */
@unmanaged
export class MatrixRoutineArgs {
  routine: Routine;
  matrices: usize;
  rows: i32;
  columns: i32;
  /** How many right sides there are, or how many vectors are wanted. */
  width: i32;
  upper: Flag;
  unit: Flag;
  /** The outputs, or 0 for one that the routine lacks, and the bytes that each has for one matrix. */
  first: usize;
  firstBytes: u32;
  second: usize;
  secondBytes: u32;
  third: usize;
  thirdBytes: u32;
  count: i32;
  countPerTile: i32;
  /** Each tile has its own `workspaceBytes`. */
  workspace: usize;
  workspaceBytes: u32;
}

function solve(a: usize, size: i32, b: usize, width: i32, scratch: usize): i32 {
  factorLu(a, size, size, b, width, scratch);
  for (let i = 0; i < size; i++) if (get(a, i * size + i) === 0) return i + 1;
  solveTriangle(a, false, true, b, size, width, scratch);
  solveTriangle(a, true, false, b, size, width, scratch);
  return DONE;
}

/** With `logarithm`, `result` gets only the sign. */
function determinant(a: usize, size: i32, result: usize, logarithm: usize, scratch: usize): void {
  let product = factorLu(a, size, size, 0, 0, scratch);
  let sum: f64 = 0;
  for (let i = 0; i < size; i++) {
    const pivot = get(a, i * size + i);
    if (logarithm) sum += log(abs(pivot));
    product *= logarithm && abs(pivot) > 0 ? copysign<f64>(1, pivot) : pivot;
  }
  store<f64>(result, product === 0 ? 0 : product);
  if (logarithm) store<f64>(logarithm, sum);
}

/** A power of two within a factor of 2 of `size`, by which dividing is exact. */
function scaleOf(size: f64): f64 {
  return max(reinterpret<f64>(reinterpret<u64>(size) & 0x7ff0000000000000), f64.MIN_NORMAL_VALUE);
}

function runRoutine(args: MatrixRoutineArgs, item: i32, work: usize, scratch: usize): i32 {
  const routine = args.routine;
  const rows = args.rows;
  const columns = args.columns;
  const width = args.width;
  const a = args.matrices + doubles(rows * columns) * item;
  const first = args.first + args.firstBytes * item;
  const second = args.second + args.secondBytes * item;

  if (routine === Routine.cholesky || routine === Routine.eigh) clearBelowDiagonal(a, rows);
  const most = routine >= Routine.lu ? largest(a, rows * columns) : 0;
  if (!(most < Infinity)) return NOT_FINITE;

  if (routine <= Routine.slogdet) determinant(a, rows, first, second, scratch);
  else if (routine === Routine.solve) return solve(a, rows, first, width, scratch);
  else if (routine === Routine.solveTriangular)
    solveTriangle(a, !!args.upper, !!args.unit, first, rows, width, scratch);
  else if (routine === Routine.lu) {
    setIdentity(second, rows, rows);
    memory.copy(first, a, args.firstBytes);
    factorLu(first, rows, columns, second, rows, scratch);
  } else if (routine === Routine.cholesky) {
    memory.copy(first, a, args.firstBytes);
    return factorCholesky(first, rows, scratch);
  } else if (routine === Routine.qr) {
    factorLq(a, rows, columns, work, scratch);
    const pitch = doubles(max(width, min(rows, columns)));
    for (let i = 0; i < rows; i++) memory.copy(first + pitch * i, a + doubles(i * columns), pitch);
    if (width > 0) formQ(second, width, work, min(rows, columns), columns, scratch);
  } else {
    const scale = scaleOf(most);
    divide(a, scale, rows * columns);
    const converged =
      routine === Routine.eigh
        ? decomposeSymmetric(a, rows, first, second, width, work, scratch)
        : decomposeWide(a, rows, columns, first, second, args.third + args.thirdBytes * item, width, work, scratch);
    if (!converged) return NOT_CONVERGED;
    for (let i = 0; i < rows; i++) put(first, i, get(first, i) * scale);
  }
  return DONE;
}

/** A fault gives the matrix's place in the batch, or -1 if it is alone, and what its routine ended with. @kernel */
export function matrixRoutine(args: MatrixRoutineArgs, tile: i32, scratch: usize): void {
  const end = min((tile + 1) * args.countPerTile, args.count);
  for (let item = tile * args.countPerTile; item < end; item++) {
    const outcome = runRoutine(args, item, args.workspace + args.workspaceBytes * tile, scratch);
    if (outcome === DONE) continue;
    reportFault(args.count > 1 ? item : -1, outcome);
    return;
  }
}
