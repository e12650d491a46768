// The tensors that a module owns.

import { checkValue } from "../core/apply.js";
import { checkOptions } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import type { Device } from "../core/device.js";
import { checkDType, type DType, isFloat } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { isDense } from "../core/layout.js";
import { withoutGradients } from "../core/mode.js";
import { checkLimits, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { backendFor } from "../device.js";
import { clone, full } from "../ops/copy.js";
import { rand } from "../ops/random.js";
import { detach } from "../ops/view.js";
import { keep } from "../tensor/handle.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { checkFlag, refuseCapture } from "./state.js";

/** A transient buffer moves and is freed with its module, but is left out of the state dict. */
export type Role = "parameter" | "buffer" | "transient";

const roles = /* @__PURE__ */ new WeakMap<object, Role>();

export function roleOf(candidate: unknown): Role | undefined {
  return roles.get(candidate as object);
}

/** A tensor outside every scope, on the value that `make` returns. */
export function ownedTensor(who: string, role: Role, requiresGrad: boolean, make: () => Value): Tensor {
  refuseCapture(who);
  const writable = (): Value => {
    const value = checkValue(who, make());
    if (requiresGrad && !isFloat(value.dtype)) fail("DTYPE", `${who}: only floats have gradients, not ${value.dtype}`);
    return isDense(value) && !value.storage.constant ? detach(value) : clone(value);
  };
  const tensor = keep(withoutGradients(() => call(who, writable)));
  tensor.requiresGrad = requiresGrad;
  roles.set(tensor, role);
  return tensor;
}

/** A trainable tensor that shares the memory of `data`. The module with a field that holds it owns it, and no scope does. */
export function parameter(data: Tensor, options?: { requiresGrad?: boolean }): Tensor {
  const { requiresGrad = true } = checkOptions("parameter", options, ["requiresGrad"]);
  return ownedTensor("parameter", "parameter", checkFlag("parameter", "requiresGrad", requiresGrad), () =>
    unwrap(data, "parameter"),
  );
}

/** As `parameter`, for state that is not trained. Unless it is `persistent`, as by default, the state dict leaves it out. */
export function buffer(data: Tensor, options?: { persistent?: boolean }): Tensor {
  const { persistent = true } = checkOptions("buffer", options, ["persistent"]);
  const role = checkFlag("buffer", "persistent", persistent) ? "buffer" : "transient";
  return ownedTensor("buffer", role, false, () => unwrap(data, "buffer"));
}

/** Where a layer's parameters are made. */
export interface Placement {
  device?: Device;
  /** By default float32. */
  dtype?: DType;
}

export const PLACEMENT = ["device", "dtype"] as const;

/** Makes the tensors of one built-in layer. */
export class Maker {
  readonly backend: Backend;
  readonly dtype: DType;

  constructor(
    readonly who: string,
    { device, dtype = "float32" }: Placement,
  ) {
    this.backend = backendFor(who, device);
    this.dtype = checkDType(who, dtype);
    if (!isFloat(dtype)) fail("DTYPE", `${who}: parameters must be floats, not ${dtype}`);
  }

  parameter(shape: Shape, make: (backend: Backend, dtype: DType, shape: Shape) => Value): Tensor {
    checkLimits(this.who, shape);
    return ownedTensor(this.who, "parameter", true, () => make(this.backend, this.dtype, shape));
  }

  /** PyTorch's default: uniform within one over the root of `fanIn`. */
  uniform(shape: Shape, fanIn: number): Tensor {
    const bound = fanIn > 0 ? 1 / Math.sqrt(fanIn) : 0;
    return this.parameter(shape, (backend, dtype) => rand(backend, dtype, shape, -bound, bound));
  }

  filled(shape: Shape, element: number): Tensor {
    return this.parameter(shape, (backend, dtype) => full(backend, { dtype, shape }, element));
  }

  buffer(shape: Shape, element: number, dtype: DType = this.dtype): Tensor {
    return ownedTensor(this.who, "buffer", false, () => full(this.backend, { dtype, shape }, element));
  }
}
