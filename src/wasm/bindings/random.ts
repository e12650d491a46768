import { ITEM_SIZE } from "../../core/dtype.js";
import { countDrawOp, type Draw, drawOp } from "../../ops/generator.js";
import * as kernels from "../generated/kernels.js";
import { Distribution, RANDOM_WORDS_PER_TILE } from "../generated/kernels.js";
import { type Binding, bind } from "../steps.js";

const DISTRIBUTIONS: Readonly<Record<Draw["distribution"], Distribution>> = {
  bits: Distribution.Bits,
  uniform: Distribution.Uniform,
  normal: Distribution.Normal,
  bernoulli: Distribution.Bernoulli,
};

const OPERATIONS_PER_WORD = 30;

export const randomBindings: readonly Binding[] = [
  /* @__PURE__ */ bind(drawOp, {
    prepare(steps, { inputs: [state], attrs: { distribution, a, b }, outputs: [output] }) {
      const words = (output.numel * ITEM_SIZE[output.dtype]) / 4;
      const tiles = Math.ceil(words / RANDOM_WORDS_PER_TILE);
      kernels.fillRandom(
        steps,
        { tiles, work: words * OPERATIONS_PER_WORD, scratch: 4 * RANDOM_WORDS_PER_TILE },
        { state: steps.at(state), target: steps.at(output), words, distribution: DISTRIBUTIONS[distribution], a, b },
      );
    },
  }),
  /* @__PURE__ */ bind(countDrawOp, {
    prepare: (steps, { outputs: [state] }) =>
      kernels.countDraw(steps, { tiles: 1, work: 1 }, { state: steps.at(state) }),
  }),
];
