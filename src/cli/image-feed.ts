import { isFloat } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { centerCrop, normalize, resize } from "../data/transforms.js";
import { loadImage } from "../io/index.js";
import type { SourceFile } from "../io/source.js";
import type { ValueInfo } from "../onnx/index.js";
import type { Tensor } from "../tensor.js";
import type { CommandLine, Option } from "./command.js";
import { formatType } from "./terminal.js";

export const IMAGE_OPTIONS: Readonly<Record<string, Option>> = {
  mean: { value: "R,G,B", help: "images: subtract this after scaling (default: ImageNet's for colour, else 0)" },
  std: { value: "R,G,B", help: "images: then divide by this (default: ImageNet's for colour, else 1)" },
  size: { value: "N", help: "images: the height and width, where the model leaves them open (default: 224)" },
};

const IMAGENET = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };
const MODES = { 1: "gray", 3: "rgb", 4: "rgba" } as const;

/** The largest central part of an image that has the input's proportions, as a batch of one. */
export async function imageFeed(file: SourceFile, input: ValueInfo, line: CommandLine): Promise<Tensor> {
  const { dtype = "float32", shape = ["?", 3, "?", "?"] } = input;
  const isChannelsLast = !(shape[1] in MODES) && shape[3] in MODES;
  const [declared, ...sides] = isChannelsLast ? [shape[3], shape[1], shape[2]] : shape.slice(1);
  const channels = typeof declared === "string" ? 3 : declared;
  if (shape.length !== 4 || !(channels in MODES) || (dtype !== "uint8" && !isFloat(dtype))) {
    fail("SHAPE", `${file.label}: is an image, but the input ${describe(input.name)} is ${formatType(input)}`);
  }
  const [height, width] = sides.map((side) => (typeof side === "number" ? side : (line.count("size") ?? 224)));

  const image = await loadImage(file.asSource(), { mode: MODES[channels as keyof typeof MODES] });
  const zoom = Math.min(image.shape[1] / height, image.shape[2] / width);
  const centre = centerCrop(image, [Math.ceil(height * zoom - 0.5) || 1, Math.ceil(width * zoom - 0.5) || 1]);
  let pixels = resize(centre, [height, width], { interpolation: "bicubic" });
  if (isFloat(dtype)) {
    const usual = channels === 3 ? IMAGENET : { mean: 0, std: 1 };
    const scaled = pixels.to("float32").mul(line.number("scale") ?? 1 / 255);
    pixels = normalize(scaled, line.numbers("mean") ?? usual.mean, line.numbers("std") ?? usual.std).to(dtype);
  }
  return (isChannelsLast ? pixels.permute([1, 2, 0]) : pixels).unsqueeze(0);
}
