// The optimizers' updates, each in one pass over a parameter, its gradient and its state. Hyperparameters and the step
// count are read from memory, so a plan sees them change.

import { Flag } from "./runtime/types";
import { storeLanes } from "./simd/lanes";

/** @shared */
export enum UpdateRule {
  Sgd,
  Adagrad,
  RmsProp,
  Adam,
}

/** @shared */
export const UPDATE_BYTES_PER_TILE: i32 = 32768;

/** In the order of HYPERPARAMETERS in src/ops/update.ts. A switch is 0 or 1. */
@unmanaged
class Hyperparameters {
  lr: f64;
  lrDecay: f64;
  weightDecay: f64;
  decoupledWeightDecay: f64;
  maximize: f64;
  momentum: f64;
  dampening: f64;
  nesterov: f64;
  /** How much of the mean square is kept at each step. */
  smoothing: f64;
  eps: f64;
}

@unmanaged
export class UpdateArgs {
  rule: UpdateRule;
  isFloat64: Flag;
  bytes: u32;
  hyperparameters: usize;
  /** A 64-bit count of the steps, this one included. This and the state below are 0 where the rule has no use for them. */
  step: usize;
  parameter: usize;
  gradient: usize;
  momentum: usize;
  squares: usize;
  /** AMSGrad's greatest mean square, or centered RMSprop's mean gradient. */
  extra: usize;
}

/** @inline */
function splat<T>(x: f64): v128 {
  return v128.splat<T>(<T>x);
}

/** @inline */
function mix<T>(a: v128, aShare: v128, b: v128, bShare: v128): v128 {
  return v128.add<T>(v128.mul<T>(a, aShare), v128.mul<T>(b, bShare));
}

/**
 * The averages of a unit that gets no gradient decay into subnormals, on which x86 is a hundred times slower. They
 * become zero well before: at 1e-30 in float32.
 * @inline
 */
function flushed<T>(x: v128): v128 {
  return v128.andnot(x, v128.lt<T>(v128.abs<T>(x), splat<T>(sizeof<T>() === 4 ? 1e-30 : 1e-290)));
}

/** Zero where the square would be flushed anyway, without ever forming a subnormal. @inline */
function squared<T>(x: v128): v128 {
  const large = v128.andnot(x, v128.lt<T>(v128.abs<T>(x), splat<T>(sizeof<T>() === 4 ? 1e-15 : 1e-145)));
  return v128.mul<T>(large, large);
}

/** Stores the vector at byte `at` of an array, but nothing from byte `end` on. @inline */
function put(array: usize, at: usize, end: usize, x: v128): v128 {
  storeLanes(array + at, x, <i32>((end - at) >> 2));
  return x;
}

function power(base: f64, exponent: u64): f64 {
  let result: f64 = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) if (exponent & 1) result *= base;
  return result;
}

/** Where `rule` is a constant, only its own branches are compiled. @inline */
function updateRange<T>(rule: UpdateRule, args: UpdateArgs, start: usize, end: usize): void {
  const given = changetype<Hyperparameters>(args.hyperparameters);
  const step: u64 = args.step ? load<u64>(args.step) : 1;
  const parameters = args.parameter;
  const gradients = args.gradient;
  const momenta = args.momentum;
  const squares = args.squares;
  const extras = args.extra;

  let lr = given.lr;
  let momentumGain = 1 - given.momentum;
  let rootScale: f64 = 1;
  if (rule === UpdateRule.Sgd) momentumGain = step === 1 ? 1 : 1 - given.dampening;
  if (rule === UpdateRule.Adagrad) lr /= 1 + <f64>(step - 1) * given.lrDecay;
  if (rule === UpdateRule.Adam) {
    lr /= 1 - power(given.momentum, step);
    rootScale = 1 / sqrt(1 - power(given.smoothing, step));
  }
  const isDecoupled = given.decoupledWeightDecay !== 0;
  const isPenalized = !isDecoupled && given.weightDecay !== 0;
  const isNesterov = given.nesterov !== 0;
  const penalty = splat<T>(given.weightDecay);
  const shrink = splat<T>(isDecoupled ? 1 - given.lr * given.weightDecay : 1);
  const sign = splat<T>(given.maximize !== 0 ? -0.0 : 0.0);
  const momentumKept = splat<T>(given.momentum);
  const momentumTaken = splat<T>(momentumGain);
  const squareKept = splat<T>(given.smoothing);
  const squareTaken = splat<T>(1 - given.smoothing);
  const correction = splat<T>(rootScale);
  const eps = splat<T>(given.eps);
  const rate = splat<T>(lr);

  for (let at = start; at < end; at += 16) {
    let parameter = v128.load(parameters + at);
    let gradient = v128.xor(v128.load(gradients + at), sign);
    if (isPenalized) gradient = v128.add<T>(gradient, v128.mul<T>(parameter, penalty));
    let change = gradient;

    if (rule === UpdateRule.Sgd) {
      if (momenta) {
        change = put(
          momenta,
          at,
          end,
          flushed<T>(mix<T>(v128.load(momenta + at), momentumKept, gradient, momentumTaken)),
        );
        if (isNesterov) change = v128.add<T>(gradient, v128.mul<T>(change, momentumKept));
      }
    } else if (rule === UpdateRule.Adagrad) {
      const total = put(squares, at, end, v128.add<T>(v128.load(squares + at), squared<T>(gradient)));
      change = v128.div<T>(gradient, v128.add<T>(v128.sqrt<T>(total), eps));
    } else {
      let square = mix<T>(v128.load(squares + at), squareKept, squared<T>(gradient), squareTaken);
      square = put(squares, at, end, flushed<T>(square));
      if (rule === UpdateRule.Adam) {
        if (extras) square = put(extras, at, end, v128.max<T>(v128.load(extras + at), square));
        const mean = put(
          momenta,
          at,
          end,
          flushed<T>(mix<T>(v128.load(momenta + at), momentumKept, gradient, momentumTaken)),
        );
        change = v128.div<T>(mean, v128.add<T>(v128.mul<T>(v128.sqrt<T>(square), correction), eps));
        parameter = v128.mul<T>(parameter, shrink);
      } else {
        if (extras) {
          const mean = put(
            extras,
            at,
            end,
            flushed<T>(mix<T>(v128.load(extras + at), squareKept, gradient, squareTaken)),
          );
          // Flushing, or rounding, must not leave a variance below zero.
          square = v128.pmax<T>(v128.sub<T>(square, squared<T>(mean)), splat<T>(0));
        }
        change = v128.div<T>(gradient, v128.add<T>(v128.sqrt<T>(square), eps));
        if (momenta) {
          change = put(
            momenta,
            at,
            end,
            flushed<T>(v128.add<T>(v128.mul<T>(v128.load(momenta + at), momentumKept), change)),
          );
        }
      }
    }
    put(parameters, at, end, v128.sub<T>(parameter, v128.mul<T>(change, rate)));
  }
}

/** All arrays have the same layout, with no gaps. @kernel */
export function updateParameter(args: UpdateArgs, tile: i32, _scratch: usize): void {
  const start = <usize>tile * UPDATE_BYTES_PER_TILE;
  const end = start + min<usize>(UPDATE_BYTES_PER_TILE, args.bytes - start);
  if (args.isFloat64) updateRange<f64>(args.rule, args, start, end);
  else if (args.rule === UpdateRule.Sgd) updateRange<f32>(UpdateRule.Sgd, args, start, end);
  else if (args.rule === UpdateRule.Adam) updateRange<f32>(UpdateRule.Adam, args, start, end);
  else updateRange<f32>(args.rule, args, start, end);
}

@unmanaged
export class CountStepArgs {
  step: usize;
}

/** @kernel */
export function countStep(args: CountStepArgs, _tile: i32, _scratch: usize): void {
  store<u64>(args.step, load<u64>(args.step) + 1);
}
