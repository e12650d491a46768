import assert from "node:assert/strict";
import { after, test } from "node:test";
import { tinyModel } from "../../unit/llm/support.js";
import { launchChromium } from "../support.js";
import { IN_THREE_FILES, testPanels, WEIGHTS } from "./panels.js";
import { folderOf, PHONE, visit } from "./visitor.js";

const driving = (chromium) => ({
  newPage: () => chromium.newPage({ viewport: PHONE }),
  upload: (page, selector, paths) => page.setInputFiles(selector, paths),
});

const chromium = await launchChromium();
after(() => chromium.close());
const browser = driving(chromium);

testPanels(browser);

/** Drags files or folders from the disk, and waits until `panel` has taken them. */
async function drop({ page, outcomeOf }, target, files, panel = target) {
  await page.$eval(`${panel} .status`, (status) => status.replaceChildren());
  await page.locator(`${target} .drop`).scrollIntoViewIfNeeded();
  const { x, y } = await page.locator(`${target} .drop`).boundingBox();
  const devTools = await page.context().newCDPSession(page);
  const drag = { x: x + 9, y: y + 9, data: { items: [], files, dragOperationsMask: 1 } };
  for (const type of ["dragEnter", "dragOver", "drop"])
    await devTools.send("Input.dispatchDragEvent", { type, ...drag });
  return outcomeOf(panel);
}

test("a folder can be dropped or chosen, with weights in a subfolder", async (t) => {
  const visitor = await visit(t, browser);
  const folder = folderOf({
    "onnx/model.onnx": IN_THREE_FILES,
    "onnx/._model.onnx": "What macOS leaves on a memory stick",
    "onnx/first.bin": WEIGHTS,
    "onnx/weights/second.bin": WEIGHTS,
    // A reader gives only 100 entries at a time.
    ...Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`onnx/${index}.txt`, ""])),
  });
  assert.match(await drop(visitor, "#model", [folder]), /Latency/);

  const { gguf, files } = tinyModel("qwen3");
  assert.match(await drop(visitor, "#model", [gguf], "#chat"), /model.gguf.*Ready/s);
  await browser.upload(visitor.page, "#chat [webkitdirectory]", folderOf(files));
  await visitor.waitFor("#chat .choices button");
  await visitor.page.getByRole("button", { name: /config.json$/ }).click();
  assert.match(await visitor.outcomeOf("#chat"), /Ready/);
});

test("where there is an adapter, each panel runs on the GPU", async (t) => {
  const withGpu = await launchChromium(["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]);
  const visitor = await visit(t, driving(withGpu)).finally(() => t.after(() => withGpu.close()));
  await visitor.page.selectOption("#device", "webgpu");
  assert.match(await visitor.textOf("#device-note"), /in software/);
  assert.match(await visitor.press("#model", ".start"), /on the GPU.*Latency/s);

  await visitor.choose("#chat", { "model.gguf": tinyModel("qwen3").files["model.gguf"] });
  await visitor.fill("[name=temperature]", "0");
  await visitor.fill("#chat textarea", "Why?");

  // Software takes minutes over the whole of these.
  for (const [panel, start, result] of [
    ["#chat", ".composer .start", ".figures"],
    ["#training", ".start", "polyline"],
    ["#kernels", ".start", ".bars"],
  ]) {
    await visitor.page.click(`${panel} ${start}`);
    await visitor.waitFor(`${panel} :is(${result}, .error)`);
    assert.equal(await visitor.count(`${panel} ${result}`), 1, await visitor.textOf(panel));
    await visitor.page.$eval(`${panel} .stop`, (stop) => stop.click());
  }
});
