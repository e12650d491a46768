// What chromium.test.js runs in a page, on a device with WebGPU's default limits.
import * as lanewise from "lanewise";
import * as nn from "lanewise/nn";
import { loadOnnx } from "lanewise/onnx";
import { createGpuDevice } from "lanewise/webgpu";
import { specialMismatches } from "./special-values.js";

const { defaultDevice, grad, rand, Tensor, tensor } = lanewise;

const { requestDevice } = GPUAdapter.prototype;
GPUAdapter.prototype.requestDevice = function () {
  return requestDevice.call(this);
};

export const refusal = await createGpuDevice().catch(({ code, message }) => ({ code, message }));
const device = await createGpuDevice({ allowSoftware: true });
export const { adapter } = device.info;

export const special = () => specialMismatches(lanewise, nn, device);

const read = async (x) => ({ dtype: x.dtype, shape: x.shape, data: [...(await x.data())] });

/** One case of the op table, as test/unit/ops/harness.js evaluates it. Its tensors are `{ $tensor }`. */
export async function evaluate({ name, args, hasGradients }) {
  const leaves = [];
  const build = (item) => {
    if (Array.isArray(item)) return item.map(build);
    if (item?.constructor !== Object) return item;
    if (!item.$tensor) return Object.fromEntries(Object.entries(item).map(([key, value]) => [key, build(value)]));
    const { elements, differentiable, ...type } = item.$tensor;
    const x = tensor(elements, { ...type, device });
    if (differentiable) leaves.push(x.requiresGrad_());
    return x;
  };
  const form = name.startsWith("nn.") ? nn[name.slice(3)] : (lanewise[name] ?? ((x, ...rest) => x[name](...rest)));
  const result = form(...build(args));
  const outputs = result instanceof Tensor ? [result] : Object.values(result);
  const weighted = (output, place) => {
    const { dtype, shape } = output;
    const weights = Array.from({ length: output.numel() }, (_, i) => Math.cos(i * 0.7 + place));
    return dtype.includes("float") ? output.mul(tensor(weights, { dtype, shape, device })).sum() : [];
  };
  const total = hasGradients && outputs.flatMap(weighted).reduce((sum, term) => sum.add(term));
  const gradients = total ? grad(total, leaves, { allowUnused: true }) : [];
  return { outputs: await Promise.all(outputs.map(read)), gradients: await Promise.all(gradients.map(read)) };
}

/** The logits of the examples' CNN, on the GPU and on the CPU. */
export function classify(url) {
  const images = rand([2, 1, 28, 28]);
  const on = async (where) =>
    read((await (await loadOnnx(url, { device: where })).run({ images: images.to(where) })).logits);
  return Promise.all([device, defaultDevice()].map(on));
}
