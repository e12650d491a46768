import { checkNumber } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { formatShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { dropout as drop } from "../ops/dropout.js";
import { checkFloat } from "../ops/reduce.js";
import { named } from "../tensor/methods.js";
import { call, type Tensor } from "../tensor.js";
import type { Leading } from "./arguments.js";
import { Module } from "./module.js";
import { checkFlag } from "./state.js";

type DropoutArgs = Leading<"p", number, { training?: boolean }>;

/** The share to drop, which is none outside training. */
function shareOf(who: string, args: DropoutArgs): number {
  const { p = 0.5, training = true } = named(who, args, ["p", "training"]);
  checkNumber(who, "p", p, 0, 1);
  return checkFlag(who, "training", training) ? p : 0;
}

/** Zeros each element with probability `p` (0.5), and scales the rest by `1 / (1 - p)`, unless `training` is false. */
export function dropout(input: Tensor, ...args: DropoutArgs): Tensor {
  const p = shareOf("dropout", args);
  return call("dropout", (x: Value) => drop(checkFloat("dropout", x), p), input);
}

/** As {@link dropout}, but it zeros whole channels of [N, C, H, W]. */
export function dropout2d(input: Tensor, ...args: DropoutArgs): Tensor {
  const who = "dropout2d";
  const p = shareOf(who, args);
  const dropChannels = (x: Value): Value => {
    if (checkFloat(who, x).rank !== 4) fail("SHAPE", `${who}: expected [N, C, H, W], not ${formatShape(x.shape)}`);
    return drop(x, p, [...x.shape.slice(0, 2), 1, 1]);
  };
  return call(who, dropChannels, input);
}

/** {@link dropout} in training mode, and nothing in evaluation mode. */
export class Dropout extends Module {
  readonly p: number;

  constructor(...args: [p?: number] | [options: { p?: number }]) {
    super();
    this.p = checkNumber("Dropout", "p", named("Dropout", args, ["p"]).p ?? 0.5, 0, 1);
    this.built(this.p);
  }

  override forward(input: Tensor): Tensor {
    return dropout(input, this.p, { training: this.training });
  }
}

/** {@link dropout2d} in training mode, and nothing in evaluation mode. */
export class Dropout2d extends Dropout {
  override forward(input: Tensor): Tensor {
    return dropout2d(input, this.p, { training: this.training });
  }
}
