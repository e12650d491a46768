// What the 8-bit matrix product and both convolutions share: their operands, and the numbers for each output column.

import { Flag } from "../runtime/types";
import { Encoder, flipOf } from "./codes";
import { CodeSumArgs } from "./elementwise";

/** What becomes of the integer sums. @shared */
export enum SumOutput {
  Integers,
  Floats,
  Codes,
}

/**
 * Sums of (input - inputZero) * (weight - weightZero), plus `bias`; then times `scale` and plus `shift`; then encoded. If the
 * operands of a sum are given, a tile of a matrix product goes on to that while its codes are in cache.
 */
@unmanaged
export class CodeProductArgs extends CodeSumArgs {
  input: usize;
  inputZero: usize;
  inputSigned: Flag;
  /** Packed. */
  weights: usize;
  weightZero: usize;
  weightZeroPerColumn: Flag;
  weightSigned: Flag;
  bias: usize;
  scale: usize;
  scalePerColumn: Flag;
  shift: usize;
  output: SumOutput;
  outZero: usize;
  outSigned: Flag;
  least: i32;
  most: i32;
}

/** @inline */
export function encoderFor(args: CodeProductArgs, scratch: usize): Encoder {
  return Encoder.at(scratch, args.outZero, args.outSigned, args.least, args.most);
}

/** Four words from `column` on, or zeros if there is no such array or it has ended. @inline */
export function wordsAt(array: usize, column: i32, end: i32): v128 {
  return array && column < end ? v128.load(array + ((<usize>column) << 2)) : i32x4.splat(0);
}

/** @inline */
export function scalesAt(args: CodeProductArgs, column: i32, end: i32): v128 {
  return args.scale && !args.scalePerColumn ? v128.load32_splat(args.scale) : wordsAt(args.scale, column, end);
}

/** Weights are packed as signed codes, whatever they were. This is the zero point that goes with those. @inline */
export function signedWeightZero(weightZero: usize, perColumn: Flag, signed: Flag, column: i32): i32 {
  const code = weightZero ? <i32>load<u8>(weightZero + (perColumn ? column : 0)) : 0;
  return (code ^ flipOf(signed)) - 128;
}
