import { ITEM_SIZE, isHalf } from "../../core/dtype.js";
import { hasStrides, stridesLike } from "../../core/layout.js";
import type { Value } from "../../core/value.js";
import { type OptimizerRule, updateOp } from "../../ops/update.js";
import * as kernels from "../generated/kernels.js";
import { UPDATE_BYTES_PER_TILE, UpdateRule } from "../generated/kernels.js";
import { type Binding, bind } from "../steps.js";

const RULES: Readonly<Record<OptimizerRule, UpdateRule>> = {
  sgd: UpdateRule.Sgd,
  adagrad: UpdateRule.Adagrad,
  rmsprop: UpdateRule.RmsProp,
  adam: UpdateRule.Adam,
};

export const optimizerBindings: readonly Binding[] = [
  /* @__PURE__ */ bind(updateOp, {
    prepare(steps, { inputs, attrs, outputs }) {
      const [parameter, gradient, hyperparameters, step, momentum, squares, extra] = inputs;
      const dtype = isHalf(parameter.dtype) ? "float32" : parameter.dtype;
      const strides = stridesLike(parameter);
      const workable = (value: Value): Value => {
        if (value.dtype === dtype && hasStrides(value, strides)) return value;
        const copy = steps.temporary({ dtype, shape: value.shape, strides });
        steps.copy(value, copy);
        return copy;
      };
      if (step) kernels.countStep(steps, { tiles: 1, work: 1 }, { step: steps.at(step) });
      if (parameter.numel === 0) return;

      const [target, slope] = [workable(parameter), workable(gradient)];
      const bytes = parameter.numel * ITEM_SIZE[dtype];
      kernels.updateParameter(
        steps,
        { tiles: Math.ceil(bytes / UPDATE_BYTES_PER_TILE), work: 3 * outputs.length * parameter.numel },
        {
          rule: RULES[attrs.rule],
          isFloat64: dtype === "float64",
          bytes,
          hyperparameters: steps.at(hyperparameters),
          step: steps.at(step),
          parameter: steps.at(target),
          gradient: steps.at(slope),
          momentum: steps.at(momentum),
          squares: steps.at(squares),
          extra: steps.at(extra),
        },
      );
      if (target !== parameter) steps.copy(target, parameter);
    },
  }),
];
