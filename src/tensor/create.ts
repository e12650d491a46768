import { checkOptions } from "../core/arguments.js";
import type { Device } from "../core/device.js";
import type { DType } from "../core/dtype.js";
import type { Shape } from "../core/shape.js";
import { backendFor } from "../device.js";
import { call, type Tensor } from "../tensor.js";
import { type TensorData, valueFromData } from "./elements.js";
import { setRequiresGrad } from "./state.js";

export interface TensorOptions {
  shape?: Shape;
  dtype?: DType;
  device?: Device;
  requiresGrad?: boolean;
}

/** A tensor with a copy of `data`. Numbers give float32, bigints int64, booleans bool, and a typed array its own dtype. */
export function tensor(data: TensorData, options?: TensorOptions): Tensor {
  const { shape, dtype, device, requiresGrad } = checkOptions("tensor", options, [
    "shape",
    "dtype",
    "device",
    "requiresGrad",
  ]);
  return call(() => {
    const value = valueFromData(backendFor("tensor", device), data, dtype, shape);
    setRequiresGrad(value, requiresGrad === true);
    return value;
  });
}
