// Philox4x32-10, with the words in the order that assembly/random.ts gives them, so that a seed means the same here.

import { ITEM_SIZE } from "../../core/dtype.js";
import { countDrawOp, type Draw, drawOp } from "../../ops/generator.js";
import { Shader } from "../shader.js";
import { counting } from "./elementwise.js";
import { type KernelEntry, kernel, viewed } from "./kernel.js";

const RESULTS: Readonly<Record<Draw["distribution"], string>> = {
  bits: "block",
  uniform: "bitcast<vec4u>(u.a + u.b * unit)",
  bernoulli: "bitcast<vec4u>(select(vec4f(), vec4f(u.b), unit < vec4f(u.a)))",
  normal: "bitcast<vec4u>(u.a + u.b * vec4f(normal_pair(unit.xy), normal_pair(unit.zw)))",
};

export const randomKernels = (): KernelEntry[] => [
  kernel(drawOp, {
    prepare(steps, { inputs: [state], attrs: { distribution, a, b }, outputs: [output] }) {
      const scale = ITEM_SIZE[output.dtype] / 4;
      const words = output.numel * scale;
      const y = viewed(output, { shape: [words], strides: [1], offset: output.offset * scale }, "uint32");
      const shader = new Shader()
        .read({ state })
        .write({ y })
        .integers({ words })
        .floats({ a, b })
        .define(`
        fn normal_pair(unit: vec2f) -> vec2f {
          let angle = unit.y * ${2 * Math.PI};
          return sqrt(-2 * log_f(1 - unit.x)) * vec2f(cos_f(angle), sin_f(angle));
        }`);
      // Each 16 words are four blocks, interleaved.
      const launch = shader.forEach(
        4 * Math.ceil(words / 16),
        `
        var key = state(0);
        var block = vec4u(u32(id), 0, state(1));
        for (var turn = 0; turn < 10; turn++) {
          let low = whole_product(block.x, 0xd2511f53);
          let high = whole_product(block.z, 0xcd9e8d57);
          block = vec4u(high.y ^ block.y ^ key.x, high.x, low.y ^ block.w ^ key.y, low.x);
          key += vec2u(0x9e3779b9, 0xbb67ae85);
        }
        let unit = vec4f(block >> vec4u(8)) * 0x1p-24;
        let result = ${RESULTS[distribution]};
        for (var i = 0; i < 4; i++) {
          let at = 16 * (id >> 2) + 4 * i + (id & 3);
          if (at < u.words) { set_y(at, vec2u(result[i], 0)); }
        }`,
      );
      steps.launch(launch);
    },
  }),
  kernel(countDrawOp, { prepare: (steps, { outputs: [state] }) => steps.launch(counting(state, 1)) }),
];
