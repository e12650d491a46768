// What each panel of the demo does, in any browser.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../models/reference.js";
import { loadFor, tinyModel } from "../../unit/llm/support.js";
import { create, floats, modelOf, node } from "../../unit/onnx/support.js";
import { hub, visit } from "./visitor.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const CAT = readFileSync(join(ROOT, "examples/data/cat.jpg"));
const LLAMA = tinyModel("llama");

const inFile = (value) =>
  create("tensor", { dataType: 1, dims: [2], dataLocation: 1, externalData: [{ key: "location", value }] });

export const WEIGHTS = Float32Array.of(0.3, -1.7);
export const IN_THREE_FILES = modelOf({
  inputs: { [MARKUP]: ["float32", [MARKUP, 2]] },
  constants: { w: inFile("first.bin"), b: inFile("weights/second.bin") },
  nodes: [{ ...node("MatMul", [MARKUP, "w"], ["product"]), name: MARKUP }, node("Add", ["product", "b"], ["y"])],
});

const CONVOLUTION = modelOf({
  inputs: { image: ["float32", ["batch", 1, "height", "width"]] },
  constants: { w: floats([1, 1, 3, 3], Array(9).fill(1)) },
  nodes: [node("Conv", ["image", "w"], ["y"])],
});

/** A folder whose weights are zeros, so that at temperature 0 it repeats token 0. That is respelled as markup. */
function talksInMarkup() {
  const { "config.json": config, "model.safetensors": weights, "tokenizer.json": tokenizer } = LLAMA.files;
  return {
    "config.json": config,
    "model.safetensors": Buffer.from(weights).fill(0, 8 + weights.readUint32LE()),
    "tokenizer.json": Buffer.from(`${tokenizer}`.replace(/"!": ?0/, `"${MARKUP.replaceAll(" ", "Ġ")}": 0`)),
  };
}

/** Presses Stop in the page, at the first change that matches, so that no short task can end before it. */
function stopAt({ page }, panel, selector) {
  const watch = (section, selector) => {
    const observer = new MutationObserver(() => {
      if (!section.querySelector(selector)) return;
      observer.disconnect();
      section.querySelector(".stop").click();
    });
    observer.observe(section, { subtree: true, childList: true, attributes: true });
  };
  return page.$eval(panel, watch, selector);
}

async function say(visitor, message) {
  await visitor.fill("#chat textarea", message);
  return visitor.press("#chat", "textarea");
}

const repliesTo = ({ page }) => page.$$eval("#chat .assistant p", (nodes) => nodes.map((node) => node.textContent));

export function testPanels(browser) {
  test("the page says what Lanewise is, how to install it, and why there is no GPU, in a visitor's words", async (t) => {
    const visitor = await visit(t, browser);
    assert.match(await visitor.textOf("header"), /neural networks in browsers and Node.*npm install/s);
    await visitor.page.waitForFunction(() => /GPU/.test(document.querySelector("#device-note").textContent));
    assert.match(await visitor.textOf("#device-note"), /^The GPU is not available, since this browser/);
    assert.equal(await visitor.count("[value=webgpu]:disabled"), 1);
    assert.doesNotMatch(await visitor.textOf("main"), /Node \d|AVX|relaxed/);
  });

  test("offline, a model's profile is a median, at the sizes and on the threads asked for", async (t) => {
    const visitor = await visit(t, browser);
    await visitor.goOffline();
    await visitor.select("#threads", "2");
    const first = await visitor.press("#model", ".start");
    assert.match(first, /on 2 threads.*images\s+float32 \[batch, 1, 28, 28\].*Latency\s+[\d.]+ ms.*conv/s);
    assert.ok(Number(/median of ([\d,]+) runs/.exec(first)?.[1].replace(",", "")) >= 3, first);

    await visitor.select("#threads", "1");
    await visitor.fill("#model form input", "7");
    assert.match(await visitor.press("#model", "form button"), /on 1 thread\..*\[7, ?1, ?28, ?28\]/s);

    const refused = await visitor.choose("#model", { "a.txt": "a", "b.txt": "b" });
    assert.match(refused, /None of these is an ONNX model/);
    assert.doesNotMatch(refused, /Latency|images/);
  });

  test("a model waits for all its missing files, and names stay text", async (t) => {
    const visitor = await visit(t, browser);
    const choose = (files) => visitor.choose("#model", files);
    assert.match(await choose({ [`${MARKUP}.onnx`]: IN_THREE_FILES }), /needs “first.bin” and “weights\/second.bin”\./);
    assert.match(await choose({ "first.bin": WEIGHTS.subarray(1) }), /needs “weights\/second.bin”\./);
    assert.match(await choose({ "second.bin": WEIGHTS }), /damaged or incomplete/);
    const whole = await choose({ "first.bin": WEIGHTS });
    assert.match(whole, /Latency/);
    // The file, the input, its size, that size's field and the node.
    assert.equal(whole.split(MARKUP).length - 1, 5, whole);
    assert.equal(await visitor.count("img"), 0);
  });

  test("a file that is no model is refused plainly, with the engine's words folded away", async (t) => {
    const visitor = await visit(t, browser);
    const choose = (files) => visitor.choose("#model", files);
    assert.match(await choose({ "cut.onnx": CONVOLUTION.subarray(0, 40) }), /cut.onnx is not an ONNX model, or/);
    assert.doesNotMatch(await choose({ "first.bin": WEIGHTS }), /truncated/);
    assert.match(await choose({ "cat.jpg": CAT }), /cat.jpg is not an ONNX model/);
    await visitor.page.click("#model summary");
    assert.match(await visitor.textOf("#model details"), /it is a JPEG/);
  });

  test("of several models one can be chosen, and open sizes start usable or are asked for", async (t) => {
    const visitor = await visit(t, browser);
    const shapeless = modelOf({ inputs: { x: ["float32", undefined] }, nodes: [node("Relu", ["x"], ["y"])] });
    assert.match(await visitor.choose("#model", { "a.onnx": CONVOLUTION, "b.onnx": shapeless }), /hold 2 models/);

    assert.match(await visitor.press("#model", ".choices :first-child"), /Latency.*\[1, ?1, ?224, ?224\]/s);
    await visitor.fill("#model form label:nth-child(2) input", "1");
    const misfit = await visitor.press("#model", "form button");
    assert.match(misfit, /does not run at these sizes/);
    assert.doesNotMatch(misfit, /Latency|Conv/);

    assert.match(await visitor.press("#model", ".choices :last-child"), /does not say what shape “x” has/);
    await visitor.fill("#model form input", "99999, 99999");
    assert.match(await visitor.press("#model", "form button"), /too large/);
    await visitor.fill("#model form input", "2 x 5");
    assert.match(await visitor.press("#model", "form button"), /Latency.*\[2, ?5\]/s);
  });

  test("offline, it trains the CNN, and a run that is stopped shows nothing of the one before", async (t) => {
    const visitor = await visit(t, browser);
    await visitor.goOffline();
    const text = await visitor.press("#training", ".start");
    assert.ok(Number(text.match(/on \d threads?\..*Test accuracy\s+([\d.]+)%/s)?.[1]) > 80, text);
    assert.equal(await visitor.page.$eval("#training polyline", ({ points }) => points.length), 360);
    assert.equal(await visitor.count("#training canvas"), 24);

    await stopAt(visitor, "#training", ".stop:not([hidden])");
    assert.match(await visitor.press("#training", ".start"), /Stopped\.\s*$/);
    assert.equal(await visitor.count("#training polyline"), 0);
  });

  test("offline, it charts the kernels, and Stop hands the focus back", async (t) => {
    const visitor = await visit(t, browser);
    await visitor.goOffline();
    assert.equal((await visitor.press("#kernels", ".start")).match(/\d (GFLOP|GB)\/s/g).length, 10);
    await visitor.page.click("#kernels .start");
    assert.match(await visitor.press("#kernels", ".stop"), /Stopped/);
    assert.equal(await visitor.page.evaluate(() => document.activeElement.textContent), "Measure");
  });

  test("offline, it chats with a GGUF file, and the conversation outlasts a change of device", async (t) => {
    const llm = await loadFor(t, LLAMA.gguf);
    const [question, another] = [MARKUP, "And then?"].map((content) => ({ role: "user", content }));
    const first = await llm.chat([question], { temperature: 0 }).text();
    const second = await llm
      .chat([question, { role: "assistant", content: first }, another], { temperature: 0 })
      .text();

    const visitor = await visit(t, browser);
    await visitor.goOffline();
    await visitor.select("#threads", "2");
    assert.match(await visitor.choose("#chat", { [`${MARKUP}.gguf`]: LLAMA.files["model.gguf"] }), /Ready/);
    await visitor.fill("[name=temperature]", "0");
    assert.match(await say(visitor, question.content), /on 2 threads.*Tokens a second\s+[1-9]/s);
    await visitor.select("#threads", "1");
    assert.match(await say(visitor, another.content), /on 1 thread\./);
    assert.deepEqual(await repliesTo(visitor), [first, second]);
    assert.equal(await visitor.count("img"), 0);

    await visitor.press("#chat", ".new-chat");
    await say(visitor, question.content);
    assert.deepEqual(await repliesTo(visitor), [first]);

    const tooLong = "why ".repeat(2000);
    await visitor.page.$eval("#chat textarea", (field, value) => void Object.assign(field, { value }), tooLong);
    assert.match(await visitor.press("#chat", "textarea"), /longer than the model can follow/);
    assert.equal(await visitor.page.$eval("#chat textarea", ({ value }) => value), tooLong);
  });

  test("a split GGUF file waits for its other part, and what is no language model is refused", async (t) => {
    const visitor = await visit(t, browser);
    const { files } = tinyModel("mistral");
    const [first, second] = [1, 2].map((part) => `model-0000${part}-of-00002.gguf`);
    assert.match(await visitor.choose("#chat", { [first]: files[first] }), /needs “model-00002-of-00002.gguf”/);
    assert.match(await visitor.choose("#chat", { [second]: files[second] }), /Your message.*Ready/s);
    const refused = await visitor.choose("#chat", { "cat.jpg": CAT });
    assert.match(refused, /cat.jpg is not a language model/);
    assert.doesNotMatch(refused, /Your message|parameters/);
  });

  test("a model from the Hub shows its progress, and both its download and its reply can be stopped", async (t) => {
    const visitor = await visit(t, browser);
    const load = async (name) => {
      await visitor.fill("[name=hub]", name);
      return visitor.press("#chat", "[name=hub]");
    };
    Object.assign(hub, { files: talksInMarkup(), stallAt: 30_000 });
    assert.match(await load("smol"), /not a model's name/);
    assert.match(await load("hf:owner/other"), /hf:owner\/other could not be downloaded/);

    await stopAt(visitor, "#chat", "progress");
    assert.match(await load("hf:owner/name"), /Stopped\.\s*$/);
    hub.stallAt = undefined;
    await stopAt(visitor, "#chat", `progress[max="${hub.files["model.safetensors"].length}"]`);
    assert.match(await load("owner/name"), /Stopped\.\s*$/);
    assert.match(await load("huggingface.co/owner/name/tree/main"), /not made for chat.*Ready/s);

    await visitor.fill("[name=temperature]", "0");
    await stopAt(visitor, "#chat", ".speed .figures");
    assert.match(await say(visitor, "Once"), /Stopped/);
    const [reply] = await repliesTo(visitor);
    assert.ok(reply.startsWith(MARKUP) && reply.length < 100 * MARKUP.length, reply);
    assert.equal(await visitor.count("img"), 0);
  });
}
