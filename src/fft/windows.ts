import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import type { Device } from "../core/device.js";
import { checkDType, type DType, isFloat } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { backendFor } from "../device.js";
import { clone } from "../ops/copy.js";
import { sequence } from "../ops/create.js";
import { cosineSum } from "../ops/fourier.js";
import { call, type Tensor } from "../tensor.js";

/** Options of every window. */
export interface WindowOptions {
  /** By default a window is one period, as {@link stft} needs. Otherwise it is symmetric, as a filter's design needs. */
  periodic?: boolean;
  /** By default float32. */
  dtype?: DType;
  /** By default `defaultDevice()`. */
  device?: Device;
}

type Curve = (i: number, period: number) => number;

function windowOf(who: string, length: number, options: WindowOptions | undefined, curve: Curve): Tensor {
  const { periodic = true, dtype = "float32", device } = checkOptions(who, options, ["periodic", "dtype", "device"]);
  if (!isFloat(checkDType(who, dtype))) fail("DTYPE", `${who}: expected a floating-point dtype, not ${dtype}`);
  checkInteger(who, "length", length, 0);
  const period = checkChoice(who, "periodic", periodic, [true, false]) ? length : length - 1;
  const element = (i: number): number => (length === 1 ? 1 : curve(i, period));
  return call(who, () => clone(sequence(who, backendFor(who, device), dtype, length, element)));
}

/** `0.5 - 0.5 cos(x)` */
export function hannWindow(length: number, options?: WindowOptions): Tensor {
  return windowOf("hannWindow", length, options, (i, period) => cosineSum([0.5, -0.5], i, period));
}

/** `0.54 - 0.46 cos(x)` */
export function hammingWindow(length: number, options?: WindowOptions): Tensor {
  return windowOf("hammingWindow", length, options, (i, period) => cosineSum([0.54, -0.46], i, period));
}

/** `0.42 - 0.5 cos(x) + 0.08 cos(2x)` */
export function blackmanWindow(length: number, options?: WindowOptions): Tensor {
  return windowOf("blackmanWindow", length, options, (i, period) => cosineSum([0.42, -0.5, 0.08], i, period));
}

/** A triangle. */
export function bartlettWindow(length: number, options?: WindowOptions): Tensor {
  return windowOf("bartlettWindow", length, options, (i, period) => 1 - Math.abs((2 * i) / period - 1));
}
