// Softmax and the norms: a team of threads for each row, which passes over it two or three times.

import { contiguousStrides, physicalOrder } from "../../core/layout.js";
import { numel, replaceAt } from "../../core/shape.js";
import { layerNormOp, rmsNormOp } from "../../ops/norm.js";
import { logSoftmaxOp, softmaxOp } from "../../ops/softmax.js";
import { lanesFor, Shader } from "../shader.js";
import { type KernelEntry, kernel } from "./kernel.js";

const EACH = "for (var i = lane; i < u.size; i += u.lanes)";

function softmax(op: typeof softmaxOp, result: string): KernelEntry {
  return kernel(op, {
    prepare(steps, { inputs: [x], attrs: { dim }, outputs: [y] }) {
      const size = x.shape[dim] ?? 1;
      const shader = new Shader()
        .read({ x })
        .write({ y })
        .integers({ size, xStep: x.strides[dim] ?? 0, yStep: y.strides[dim] ?? 0 })
        .walk("locate", x.rank > 0 ? replaceAt(x.shape, dim, 1) : [], { x: x.strides, y: y.strides }, physicalOrder(y))
        .acrossTeam("greatest", "f32", "maximum_f(a, b)")
        .acrossTeam("summed", "f32", "a + b");
      const launch = shader.forEachTeam(
        x.numel / size,
        lanesFor(size),
        `
        let at = locate(team);
        var peak = x(at.x);
        ${EACH} { peak = maximum_f(peak, x(at.x + i * u.xStep)); }
        peak = greatest(peak);
        var total = 0.0;
        ${EACH} { total += exp_f(x(at.x + i * u.xStep) - peak); }
        total = select(nan(), summed(total), is_finite(peak));
        let logarithm = log_f(total);
        if (isReal) {
          ${EACH} { let shifted = x(at.x + i * u.xStep) - peak; set_y(at.y + i * u.yStep, ${result}); }
        }`,
      );
      steps.launch(launch);
    },
  });
}

function norm(op: typeof layerNormOp, isCentered: boolean): KernelEntry {
  return kernel(op, {
    prepare(steps, { inputs, attrs: { dims, eps }, outputs: [output] }) {
      const [x, weight, bias] = inputs.map((input) => input && steps.arranged(input, contiguousStrides(input.shape)));
      const size = numel(output.shape.slice(output.rank - dims));
      steps.through(output, contiguousStrides(output.shape), (y) => {
        const shader = new Shader()
          .read({ x, weight: weight ?? 1, bias: bias ?? 0 })
          .write({ y })
          .integers({ size })
          .floats({ eps })
          .acrossTeam("summed", "f32", "a + b");
        const launch = shader.forEachTeam(
          y.numel / size,
          lanesFor(size),
          `
          let row = team * u.size;
          var mean = 0.0;
          ${isCentered ? `${EACH} { mean += x(row + i); } mean = summed(mean) / f32(u.size);` : ""}
          var squares = 0.0;
          ${EACH} { let deviation = x(row + i) - mean; squares += deviation * deviation; }
          let scale = rsqrt_f(summed(squares) / f32(u.size) + u.eps);
          if (isReal) { ${EACH} { set_y(row + i, (x(row + i) - mean) * scale * weight(i) + bias(i)); } }`,
        );
        steps.launch(launch);
      });
    },
  });
}

export const rowKernels = (): KernelEntry[] => [
  softmax(softmaxOp, "exp_f(shifted) / total"),
  softmax(logSoftmaxOp, "shifted - logarithm"),
  norm(layerNormOp, true),
  norm(rmsNormOp, false),
];
