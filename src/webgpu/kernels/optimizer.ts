// The optimizers' updates, as assembly/optimizer.ts has them: one pass over a parameter, its gradient and its state.

import { physicalOrder } from "../../core/layout.js";
import { HYPERPARAMETERS, type OptimizerRule, updateOp } from "../../ops/update.js";
import { Shader } from "../shader.js";
import { counting } from "./elementwise.js";
import { asBits, type KernelEntry, kernel } from "./kernel.js";

const SETTINGS = /* wgsl */ `
  fn setting(place: i32) -> f32 { return from_float64(settings(place)); }
  // One minus a setting. That of 0.999 would lose three digits if the float64 were rounded first.
  fn complement(place: i32) -> f32 {
    let bits = settings(place);
    if (setting(place) < 0.5 || setting(place) >= 1) { return 1 - setting(place); }
    return uint64_to_float(sub_i(vec2u(0, 0x3ff00000), bits)) * 0x1p-53;
  }
  // One minus a setting to the power of the step.
  fn bias_correction(place: i32) -> f32 { return -expm1_f(steps(0) * log1p_f(-complement(place))); }`;

/** WGSL that sets a part of the state, and names its new value. */
const renewed = (name: string, part: string, value: string): string =>
  `let ${name} = ${value}; set_${part}(at.${part}, ${name});`;

const averaged = (part: string, setting: string, term: string): string =>
  `${part}(at.${part}) * setting(${setting}) + ${term} * complement(${setting})`;

const accelerated = (term: string): string =>
  renewed("velocity", "moments", `moments(at.moments) * setting(momentum) + ${term}`);

/** Each turns `change`, which starts as the gradient `g`, into what is subtracted at the `rate`. */
const RULES: Readonly<Record<OptimizerRule, (hasMomentum: boolean, hasExtra: boolean) => string>> = {
  sgd: (hasMomentum) =>
    hasMomentum
      ? `${accelerated("g * select(complement(dampening), 1, steps(0) == 1)")}
         change = select(velocity, g + velocity * setting(momentum), setting(nesterov) != 0);`
      : "",
  adagrad: () => `
    ${renewed("total", "squares", "squares(at.squares) + g * g")}
    rate /= 1 + (steps(0) - 1) * setting(lrDecay);
    change = g / (sqrt(total) + setting(eps));`,
  rmsprop: (hasMomentum, isCentered) => `
    ${renewed("square", "squares", averaged("squares", "smoothing", "g * g"))}
    ${isCentered ? renewed("mean", "extra", averaged("extra", "smoothing", "g")) : "let mean = 0.0;"}
    change = g / (sqrt(relu_f(square - mean * mean)) + setting(eps));
    ${hasMomentum ? `${accelerated("change")} change = velocity;` : ""}`,
  adam: (_, keepsGreatest) => `
    ${renewed("square", "squares", averaged("squares", "smoothing", "g * g"))}
    ${keepsGreatest ? renewed("greatest", "extra", "maximum_f(extra(at.extra), square)") : "let greatest = square;"}
    ${renewed("mean", "moments", averaged("moments", "momentum", "g"))}
    if (isDecoupled) { weight *= 1 - rate * setting(weightDecay); }
    rate /= bias_correction(momentum);
    change = mean / (sqrt(greatest) / sqrt(bias_correction(smoothing)) + setting(eps));`,
};

export const optimizerKernels = (): KernelEntry[] => [
  kernel(updateOp, {
    takesFloat64: true,
    supports: ([parameter]) => parameter.dtype !== "float64",
    prepare(steps, { inputs: [parameter, gradient, settings, step, moments, squares, extra], attrs: { rule } }) {
      if (step) steps.launch(counting(step));
      const operands = Object.entries({ parameter, gradient, moments, squares, extra });
      const strides = Object.fromEntries(operands.flatMap(([name, value]) => (value ? [[name, value.strides]] : [])));
      const shader = new Shader()
        .read({ gradient, steps: step ?? 1 }, "float")
        .read({ settings: asBits(settings) })
        .update({ parameter, moments, squares, extra })
        .walk("locate", parameter.shape, strides, physicalOrder(parameter))
        .define(HYPERPARAMETERS.map((name, place) => `const ${name} = ${place};`).join(" ") + SETTINGS);
      const launch = shader.forEach(
        parameter.numel,
        `
        let at = locate(id);
        let isDecoupled = setting(decoupledWeightDecay) != 0;
        var weight = parameter(at.parameter);
        var g = gradient(at.gradient) * select(1.0, -1.0, setting(maximize) != 0);
        if (!isDecoupled && setting(weightDecay) != 0) { g += weight * setting(weightDecay); }
        var rate = setting(lr);
        var change = g;
        ${RULES[rule](moments !== undefined, extra !== undefined)}
        set_parameter(at.parameter, weight - change * rate);`,
      );
      steps.launch(launch);
    },
  }),
];
