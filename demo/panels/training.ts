import { element, figures, svgElement, threeDigits } from "../dom.ts";
import { runJob } from "../job.ts";
import type { EpochReport, Sample, TrainingUpdate } from "../jobs/training.ts";
import { Panel } from "./panel.ts";

const CLASSES = ["T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Boot"];
const IMAGE_SIDE = 28;
const TOP_LOSS = 2.5;

/** The plot has a unit for each step across, and for each unit of loss up. Text is placed in percentages instead. */
function lossCurve(losses: number[], steps: number): HTMLElement {
  const heightOf = (loss: number): string => `${100 * (1 - loss / TOP_LOSS)}%`;
  const grid = [0, 0.5, 1, 1.5, 2].flatMap((loss) => [
    svgElement("line", { x2: "100%", y1: heightOf(loss), y2: heightOf(loss) }),
    svgElement("text", { x: -6, y: heightOf(loss) }, loss.toFixed(1)),
  ]);
  const points = losses.map((loss, step) => `${step},${TOP_LOSS - loss}`).join(" ");
  const plot = { viewBox: `0 0 ${steps} ${TOP_LOSS}`, preserveAspectRatio: "none" };
  const caption = `Loss at step ${losses.length} of ${steps}: ${losses.at(-1)?.toFixed(3)}`;
  const chart = svgElement(
    "svg",
    { "aria-hidden": "true" },
    ...grid,
    svgElement("svg", plot, svgElement("polyline", { points })),
  );
  return element("figure", {}, element("figcaption", {}, caption), chart);
}

function sampleView({ pixels, guess, label }: Sample): HTMLElement {
  const [guessed = "", actual = ""] = [CLASSES[guess], CLASSES[label]];
  const canvas = element("canvas", {
    width: IMAGE_SIDE,
    height: IMAGE_SIDE,
    role: "img",
    "aria-label": guess === label ? "Right:" : "Wrong:",
  });
  const image = new ImageData(IMAGE_SIDE, IMAGE_SIDE);
  for (const [index, brightness] of pixels.entries()) {
    image.data.fill(255 * brightness, 4 * index, 4 * index + 3).fill(255, 4 * index + 3, 4 * index + 4);
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  if (guess === label) return element("li", {}, canvas, guessed);
  return element("li", { class: "error" }, canvas, element("s", {}, guessed), element("small", {}, actual));
}

function reportViews({ epoch, epochs, accuracy, imagesPerSecond, samples }: EpochReport): HTMLElement[] {
  return [
    figures({
      "Test accuracy": `${(100 * accuracy).toFixed(1)}%`,
      Epoch: `${epoch} of ${epochs}`,
      "Images a second": threeDigits(imagesPerSecond),
    }),
    element("h3", {}, "What it makes of images that it has not seen"),
    element("ul", { class: "samples" }, ...samples.map(sampleView)),
  ];
}

export function setUpTraining(): void {
  const panel = new Panel("training");
  let fileUrl = "";

  function offerDownload(file: Blob): void {
    URL.revokeObjectURL(fileUrl);
    fileUrl = URL.createObjectURL(file);
    const link = { class: "button", href: fileUrl, download: "fashion-cnn.onnx" };
    panel.find(".results", HTMLElement).append(element("a", link, "Download it as an ONNX file"));
  }

  panel.find(".start", HTMLButtonElement).onclick = () => {
    const losses: number[] = [];
    const showUpdate = (update: TrainingUpdate): void => {
      if ("report" in update) panel.show(".results", ...reportViews(update.report));
      else if ("file" in update) offerDownload(update.file);
      else {
        losses.push(update.loss);
        panel.show(".curve", lossCurve(losses, update.steps));
      }
    };
    panel.reset();
    panel.run("Training…", (signal) => runJob("training", signal, showUpdate));
  };
}
