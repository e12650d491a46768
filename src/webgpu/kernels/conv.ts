// Convolutions, on channels-last images. Each is a product whose rows are pixels, with no unfolded copy of the image.

import { channelsLastStrides, contiguousStrides, stridesInOrder } from "../../core/layout.js";
import { numel, range, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { convFilterGradientOp, convOp, convTransposeOp } from "../../ops/conv.js";
import type { ConvGeometry } from "../../ops/conv-geometry.js";
import { quantizedConvOp } from "../../ops/quantized/product.js";
import { Shader, type ShaderLaunch } from "../shader.js";
import type { GpuSteps } from "../steps.js";
import { allFloat32, type KernelEntry, kernel, viewed } from "./kernel.js";
import { areByteCodes, multiply } from "./matmul.js";
import { type Arithmetic, codeArithmetic, defineLeft, defineRight, floatArithmetic, tiles } from "./product.js";
import { fold } from "./reduce.js";

/** Three spatial dimensions, with `missing` in front of those that there are. */
function inThree(sizes: readonly number[], missing: number): number[] {
  return [missing, missing, ...sizes].slice(-3);
}

/** A shader with the `window_of` and `source` that `tiles` asks for. The pixels of `y` are the rows. */
function windowedShader(x: Value, y: Value, kernelSize: Shape, geometry: ConvGeometry, isTransposed = false): Shader {
  const [stride, dilation] = [geometry.stride, geometry.dilation].map((sizes) => inThree(sizes, 1));
  const [inputSize, outputSize] = [x, y].map(({ shape }) => inThree(shape.slice(2), 1));
  const forwards = "let place = window.xyz * u.stride.xyz - u.padding.xyz + reach; let isMet = true;";
  const backwards = `
    let spread = window.xyz + u.padding.xyz - reach;
    let place = spread / u.stride.xyz;
    let isMet = all(place * u.stride.xyz == spread);`;
  return new Shader()
    .integers({ stride, dilation, inputSize, outputSize, kernelSize: inThree(kernelSize, 1) })
    .integers({ padding: inThree(geometry.padBefore, 0), channels: x.shape[1] })
    .define(`
      fn unravel(index: i32, size: vec4i) -> vec4i {
        let line = index / size.z;
        let plane = line / size.y;
        let item = plane / size.x;
        return vec4i(plane - item * size.x, line - plane * size.y, index - line * size.z, item);
      }
      fn window_of(pixel: i32) -> vec4i { return unravel(pixel, u.outputSize); }
      fn source(window: vec4i, tap: i32) -> i32 {
        let reach = unravel(tap, u.kernelSize).xyz * u.dilation.xyz;
        ${isTransposed ? backwards : forwards}
        let pixel = ((window.w * u.inputSize.x + place.x) * u.inputSize.y + place.y) * u.inputSize.z + place.z;
        return select(-1, pixel * u.channels, isMet & all(vec3u(place) < vec3u(u.inputSize.xyz)));
      }`);
}

/** Each channel has a filter of its own, so a thread takes four channels of one pixel. */
function depthwise(shader: Shader, x: Value, weight: Value, y: Value, { sums }: Arithmetic): ShaderLaunch {
  const channels = x.shape[1];
  const quads = Math.ceil(channels / 4);
  const [aZero, bZeros] = sums === "vec4i" ? ["aZero(0)", "bZeros(channel)"] : [0, 0];
  shader.readQuads("a", x, 1, [channels]).readQuads("b", weight, 1, [channels]);
  return shader.integers({ quads, taps: numel(weight.shape.slice(2)) }).forEach(
    (y.numel / channels) * quads,
    `
    let pixel = id / u.quads;
    let channel = 4 * (id - pixel * u.quads);
    let window = window_of(pixel);
    var sums = ${sums}();
    for (var tap = 0; tap < u.taps; tap++) {
      let at = source(window, tap);
      if (at >= 0) { sums += ${sums}((a4(at + channel) - ${aZero}) * (b4(tap * u.channels + channel) - ${bZeros})); }
    }
    finish(sums, pixel * u.channels + channel, channel, u.channels - channel);`,
  );
}

function isPointwise(weight: Value, { stride, padBefore, padAfter, groups }: ConvGeometry): boolean {
  const isPlain = stride.every((step, dim) => step === 1 && padBefore[dim] === 0 && padAfter[dim] === 0);
  return isPlain && groups === 1 && weight.numel > 0 && numel(weight.shape.slice(2)) === 1;
}

function convolve(
  steps: GpuSteps,
  [image, filters]: readonly [Value, Value, ...unknown[]],
  output: Value,
  geometry: ConvGeometry,
  arithmetic: Arithmetic,
  isTransposed = false,
): void {
  const x = steps.arranged(image, channelsLastStrides(image.shape));
  const { groups } = geometry;
  const [inputs, outputs] = [x.shape[1], output.shape[1]];
  const [depth, columns, rows] = [inputs / groups, outputs / groups, output.numel / outputs];
  const kernelSize = filters.shape.slice(2);
  // The dimensions of the filters that run over input channels and over output channels.
  const [depthDim, columnDim] = isTransposed ? [0, 1] : [1, 0];
  const spatial = range(x.rank).slice(2);

  steps.through(output, channelsLastStrides(output.shape), (y) => {
    if (isPointwise(filters, geometry)) {
      const a = viewed(x, { shape: [rows, depth], strides: [depth, 1] });
      const b = viewed(filters, {
        shape: [depth, columns],
        strides: [filters.strides[depthDim], filters.strides[columnDim]],
      });
      return multiply(steps, a, b, y, arithmetic);
    }
    const weight = steps.arranged(filters, stridesInOrder(filters.shape, [...spatial, depthDim, columnDim]));
    const shader = windowedShader(x, y, kernelSize, geometry, isTransposed);
    const isDepthwise = depth === 1 && columns === 1;
    arithmetic.define(steps, shader, y, isDepthwise ? [outputs] : [outputs, columns]);
    if (isDepthwise) return steps.launch(depthwise(shader, x, weight, y, arithmetic));

    const depthStep = isTransposed ? columns : outputs;
    const groupStep = isTransposed ? depth * columns : columns;
    shader.walk("item_of", [groups], { a: [depth], b: [groupStep], y: [columns], channel: [columns] });
    defineLeft(shader.integers({ tapStep: depth * outputs }), x, 1, [depth]);
    defineRight(shader, weight, depthStep, 1, [columns]);
    steps.launch(
      tiles(shader, { items: groups, rows, columns, depth, rowStep: outputs }, arithmetic, numel(kernelSize)),
    );
  });
}

/** A filter's gradient sums over all pixels. Threads take runs of them, at least this long, and a reduction follows. */
const LEAST_PIXELS = 64;
const BUSY_THREADS = 2 ** 15;

const filterGradient = (): KernelEntry =>
  kernel(convFilterGradientOp, {
    supports: allFloat32,
    prepare(steps, { inputs, attrs, outputs: [gradient] }) {
      const [x, grad] = inputs.map((image) => steps.arranged(image, channelsLastStrides(image.shape)));
      const [filters, depth, ...kernelSize] = gradient.shape;
      const [taps, pixels] = [numel(kernelSize), grad.numel / filters];
      // A depthwise gradient is the diagonal of that of one group.
      const isDepthwise = depth === 1 && filters === attrs.groups;
      const [groups, width] = isDepthwise ? [1, filters] : [attrs.groups, filters / attrs.groups];
      const tileGrid = [groups, taps, Math.ceil(width / 4), Math.ceil(depth / 4)];
      const runs = Math.max(Math.ceil(Math.min(pixels / LEAST_PIXELS, BUSY_THREADS / numel(tileGrid))), 1);
      const partial = steps.temporary({ dtype: "float32", shape: [runs, ...gradient.shape] });
      const shader = windowedShader(x, grad, kernelSize, attrs)
        .readQuads("x", x, 1, [isDepthwise ? width : depth])
        .readQuads("grad", grad, 1, [width])
        .write({ partial })
        .integers({ filters, width, depth, taps, pixels, run: Math.ceil(pixels / runs) })
        .integers({
          tileGrid: tileGrid.slice(1),
          groups,
          partialStrides: contiguousStrides([runs, filters, depth, taps]),
        });
      const launch = shader.forEach(
        runs * numel(tileGrid),
        `
        let tile = unravel(id, u.tileGrid);
        let run = tile.w / u.groups;
        let part = tile.w % u.groups;
        let first = 4 * tile.yz;
        var sums = mat4x4f();
        for (var pixel = run * u.run; pixel < min((run + 1) * u.run, u.pixels); pixel++) {
          let at = source(window_of(pixel), tile.x);
          if (at < 0) { continue; }
          let g = grad4(pixel * u.filters + part * u.width + first.x);
          let v = x4(at + ${isDepthwise ? "first.x" : "part * u.depth + first.y"});
          ${isDepthwise ? "sums[0] += g * v;" : "sums += mat4x4f(g * v.x, g * v.y, g * v.z, g * v.w);"}
        }
        let found = sums;
        for (var c = 0; c < min(u.depth - first.y, 4); c++) {
          for (var f = 0; f < min(u.width - first.x, 4); f++) {
            let place = vec4i(run, part * u.width + first.x + f, first.y + c, tile.x);
            set_partial(dot(place, u.partialStrides), found[c][f]);
          }
        }`,
      );
      steps.launch(launch);
      fold(steps, "add", partial, [0], gradient);
    },
  });

export const convKernels = (): KernelEntry[] => [
  ...[convOp, convTransposeOp].map((op) =>
    kernel(op, {
      supports: (inputs, { planar }) => !planar && allFloat32(inputs),
      prepare: (steps, { inputs, attrs, outputs: [y] }) =>
        convolve(steps, inputs, y, attrs, floatArithmetic(inputs, attrs), op === convTransposeOp),
    }),
  ),
  kernel(quantizedConvOp, {
    supports: areByteCodes,
    prepare: (steps, { inputs, attrs, outputs: [y] }) =>
      convolve(steps, inputs, y, attrs, codeArithmetic(inputs, attrs)),
  }),
  filterGradient(),
];
