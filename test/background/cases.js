// What lanewise/background must do in Node and in a page alike. Each case returns what it saw, for the test to compare
// with `expected`. See host.js for `host`.
import { LanewiseError, tensor } from "lanewise";
import { loadLlm, loadOnnx } from "lanewise/background";

const GREEDY = { temperature: 0, maxTokens: 24 };
const X = { x: { data: Float32Array.of(1, 2), shape: [2] } };
const ENDLESS = 2n ** 40n;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** A LanewiseError's code, another error's message, or "resolved". */
const ending = (promise) =>
  promise.then(
    () => "resolved",
    (error) => (error instanceof LanewiseError ? error.code : error.message),
  );

const failure = (promise) => promise.then(Promise.reject.bind(Promise), (error) => error);

/** The matrix is 1/256 throughout, and so is its square. */
function squarings(turns) {
  const x = { data: new Float32Array(256 * 256).fill(1 / 256), shape: [256, 256] };
  return { turns: { data: [turns], shape: [] }, x };
}

async function resultOf(source, options) {
  const model = await loadOnnx(source, options);
  const { y } = await model.run(X);
  await model.dispose();
  return [...y.data];
}

const bytesAt = async (url) => new Uint8Array(await (await fetch(url)).arrayBuffer());

function abortedAfter(milliseconds, reason) {
  const controller = new AbortController();
  setTimeout(() => controller.abort(new Error(reason)), milliseconds);
  return controller.signal;
}

/** Whether `text` is transformers' reply, but for a character that its end cuts. */
async function isReference(llm, text, { reply }) {
  const [got, wanted] = [text, await llm.detokenize(reply)].map((each) => each.replace(/\ufffd+$/, ""));
  return got.length > 0 && got === wanted;
}

export const CASES = {
  "feeds are read at the call and stay usable, and nothing is left on the device": {
    async run({ relative }) {
      // Frameworks wrap their state in proxies.
      const model = new Proxy(await loadOnnx(relative("double.onnx")), {});
      const memory = Float32Array.of(9, 1, 2, 9);
      const feeds = new Proxy({ x: { data: memory.subarray(1, 3), shape: new Proxy([2], {}) } }, {});
      const first = model.run(feeds);
      memory[1] = 5;
      const results = await Promise.all([first, model.run(feeds)]);
      const again = await model.run({ x: results[0].y });
      const { tensors } = await model.memory();
      await model.dispose();
      const seen = [...results, again].map(({ y }) => [y.dtype, y.shape, ...y.data]);
      return { seen, memory: [...memory], tensors, inputs: model.inputs };
    },
    expected: {
      seen: [
        ["float32", [2], 2, 4],
        ["float32", [2], 10, 4],
        ["float32", [2], 4, 8],
      ],
      memory: [9, 5, 2, 9],
      tensors: 0,
      inputs: [{ name: "x", dtype: "float32", shape: ["n"] }],
    },
  },

  "integers, booleans, halves, strings, sequences, maps and optionals cross": {
    async run({ relative }) {
      const model = await loadOnnx(relative("kinds.onnx"));
      const { same, longer, scores, row, ...tensors } = await model.run({
        id: { data: BigInt64Array.of(2n ** 60n + 1n, -3n), shape: [2] },
        flag: { data: [true, false], shape: [2] },
        half: { data: Float32Array.of(0.5, 2049), shape: [2] },
        words: ["é", ""],
        list: [{ data: [4], shape: [1] }],
        counts: new Map([["b", 3]]),
      });
      await model.dispose();
      const spelt = ({ dtype, data }) => `${dtype} ${data.constructor.name} ${data}`;
      return [Object.values(tensors).map(spelt), same, longer.map(spelt), scores.map((map) => [...map])];
    },
    expected: [
      ["int64 BigInt64Array -1152921504606846977,3", "bool Uint8Array 0,1", "float16 Float32Array 1,4096"],
      { dtype: "string", shape: [2], data: ["é", ""] },
      ["int64 BigInt64Array 4", "int64 BigInt64Array 1152921504606846977,-3"],
      [
        [
          [7, 0],
          [8, 3],
        ],
      ],
    ],
  },

  "a wrong feed is named, and the model goes on": {
    async run({ relative }) {
      const model = await loadOnnx(relative("double.onnx"));
      const wrong = [
        { x: { data: Int32Array.of(1), shape: [1] } },
        { x: { data: [1, 2, 3], shape: [2] } },
        { x: { data: [1], dims: [1] } },
        { x: Float32Array.of(1) },
        { x: tensor([1]) },
        { ...X, z: X.x },
        undefined,
      ];
      const errors = await Promise.all(wrong.map((feeds) => failure(model.run(feeds))));
      const { y } = await model.run({ x: { data: Int32Array.of(3), shape: [1], dtype: "float32" } });
      await model.dispose();
      return [...errors.map(({ code, message }) => `${code} ${message}`), ...y.data];
    },
    expected: [
      'DTYPE run: the input "x" must be float32, not int32',
      'SHAPE run: tensor: 3 elements do not fill [2], in the input "x"',
      'ARGUMENT run: expected { data, shape }, not { data, dims }, in the input "x"',
      'ARGUMENT run: expected { data, shape }, not an instance of Float32Array, in the input "x"',
      "ARGUMENT run: a worker takes arrays and plain objects, such as { data, shape }, not an instance of Tensor",
      'ARGUMENT run: the model has no input "z"; it has "x"',
      'ARGUMENT run: expected an object of tensors by input name ("x"), not undefined',
      6,
    ],
  },

  "every kind of source loads, and bytes stay usable": {
    async run({ absolute }) {
      const url = absolute("double.onnx");
      const bytes = await bytesAt(url);
      const padded = new Uint8Array(new SharedArrayBuffer(bytes.length + 3)).subarray(3);
      padded.set(bytes);
      const halves = ReadableStream.from?.([bytes.subarray(0, 9), bytes.subarray(9)]) ?? new Blob([bytes]).stream();
      const sources = [
        new URL(url),
        bytes,
        bytes.buffer,
        padded,
        new Blob([bytes]),
        await fetch(url),
        new Response(halves),
      ];
      const results = [];
      for (const source of sources) results.push(await resultOf(source));
      return [results, bytes.length > 0];
    },
    expected: [Array(7).fill([2, 4]), true],
  },

  "external data is found beside the model, or given in any form": {
    async run({ relative, absolute }) {
      const model = await bytesAt(absolute("external.onnx"));
      const weights = absolute("weights/w.data");
      const unused = await fetch(weights);
      const results = [
        await resultOf(relative("external.onnx")),
        await resultOf(await fetch(absolute("external.onnx"))),
      ];
      for (const file of [relative("weights/w.data"), new File([await bytesAt(weights)], "w"), await fetch(weights)]) {
        results.push(await resultOf(model, { externalData: { "weights/w.data": file, unused } }));
      }
      const { code, missingFiles } = await failure(loadOnnx(model));
      return [results, (await unused.arrayBuffer()).byteLength, code, missingFiles];
    },
    expected: [Array(5).fill([11, 22]), 8, "IO", ["weights/w.data"]],
  },

  "a failed load has the class, the code, the file's name and the cause": {
    async run({ absolute }) {
      const broken = new ReadableStream({ pull: (body) => body.error(new RangeError("the line went dead")) });
      const used = new Response("text");
      await used.text();
      const sources = [
        new File(["<html>"], "page.onnx"),
        await fetch(absolute("none.onnx")),
        used,
        new Response(broken),
      ];
      const errors = [];
      for (const source of sources) errors.push(await failure(loadOnnx(source)));
      const { cause } = errors.at(-1);
      const seen = errors.map((error) => [
        error instanceof LanewiseError,
        error.code,
        error.message.replace(absolute(""), ""),
      ]);
      return [seen, cause instanceof RangeError, cause.message];
    },
    expected: [
      [
        [true, "FORMAT", "loadOnnx: page.onnx: is an HTML page; check that the address is that of the raw file"],
        [true, "IO", "loadOnnx: none.onnx: the server answered HTTP 404 Not Found"],
        [true, "ARGUMENT", "loadOnnx: the data: the Response's body was already read"],
        [true, "IO", "loadOnnx: the data: the download broke off: the line went dead"],
      ],
      true,
      "the line went dead",
    ],
  },

  "wrong options are refused": {
    async run({ relative }) {
      const wrong = [
        { trainable: true },
        { device: "gpu" },
        { signal: {} },
        { workerUrl: 1 },
        { threads: 0 },
        { cache: 1 },
      ];
      const errors = await Promise.all(wrong.map((options) => failure(loadOnnx(relative("double.onnx"), options))));
      errors.push(await failure(loadOnnx(7)));
      return errors.map(({ code, message }) => `${code} ${message.split(" ", 3).join(" ")}`);
    },
    expected: [
      "ARGUMENT loadOnnx: unknown option",
      "ARGUMENT loadOnnx: device must",
      "ARGUMENT loadOnnx: signal must",
      "ARGUMENT loadOnnx: workerUrl must",
      "ARGUMENT loadOnnx: createDevice: threads",
      "ARGUMENT loadOnnx: cache must",
      "ARGUMENT loadOnnx: expected a",
    ],
  },

  "progress ends at the total before the load does, and a callback that throws ends the load": {
    async run({ absolute }) {
      const url = absolute("double.onnx");
      const reports = [];
      const model = await loadOnnx(url, { onProgress: (progress) => reports.push(progress) });
      const { file, loaded, total } = reports.at(-1);
      await model.dispose();
      const { length } = await bytesAt(url);
      const onProgress = () => {
        throw new Error("no bar");
      };
      return [file === url, loaded === length, total === length, await ending(loadOnnx(url, { onProgress }))];
    },
    expected: [true, true, true, "no bar"],
  },

  "it has threads of its own, a profile and a plan": {
    async run({ relative, countWorkers }) {
      const model = await loadOnnx(relative("squaring.onnx"), { threads: 2 });
      const before = await model.plan();
      const { y } = await model.run(squarings(2));
      const workers = await countWorkers(2);
      const [profile, plan] = [await model.profile(squarings(5)), await model.plan()];
      await model.dispose();
      const { calls } = profile.ops.find(({ name }) => name === "matmul");
      const texts = [`${profile}`, profile.toChromeTrace(), `${plan}`, plan.toDot()].map((text) => /matmul/.test(text));
      return [model.deviceInfo.threads, workers, y.data[0], profile.result.y.data[0], calls, before, texts];
    },
    expected: [2, 2, 1 / 256, 1 / 256, 5, undefined, [true, true, true, true]],
  },

  "it computes on WebGPU, though on a software adapter only if allowed": {
    async run({ relative }, reference) {
      const options = { device: "webgpu", allowSoftware: true };
      const model = await loadOnnx(relative("double.onnx"), options);
      const { y } = await model.run(X);
      await model.dispose();
      const llm = await loadLlm(relative("llm/"), options);
      const isRight = await isReference(llm, await llm.chat(reference.messages, GREEDY).text(), reference);
      await llm.dispose();
      const { code, message } = await failure(loadOnnx(relative("double.onnx"), { device: "webgpu" }));
      const adapters = [model, llm].map(({ deviceInfo }) => typeof deviceInfo.adapter);
      return [adapters, ...y.data, isRight, code, /computes in software/.test(message)];
    },
    expected: [["string", "string"], 2, 4, true, "DEVICE", true],
  },

  "a load is cancelled before it starts, while its worker starts, and in mid-download": {
    async run({ relative }) {
      const source = relative("double.onnx");
      const early = new AbortController();
      const starting = ending(loadOnnx(new Response(new ReadableStream()), { signal: early.signal }));
      await sleep(5);
      early.abort(new Error("starting"));

      const late = new AbortController();
      let isBodyCancelled = false;
      const stalled = new ReadableStream({
        start: (body) => body.enqueue(new Uint8Array(10)),
        cancel() {
          isBodyCancelled = true;
        },
      });
      const onProgress = () => late.abort(new Error("downloading"));
      return [
        await ending(loadOnnx(source, { signal: AbortSignal.abort(new Error("before")) })),
        await starting,
        await ending(loadOnnx(new Response(stalled), { signal: late.signal, onProgress })),
        isBodyCancelled,
      ];
    },
    expected: ["before", "starting", "downloading", true],
  },

  "a run is cancelled before it starts, in the queue and under way, and the next one runs": {
    async run({ relative }) {
      const model = await loadOnnx(relative("squaring.onnx"), { threads: 2 });
      const order = [];
      const start = (turns, signal) => ending(model.run(squarings(turns), { signal })).then((how) => order.push(how));
      await Promise.all([
        start(ENDLESS, abortedAfter(200, "under way")),
        start(ENDLESS, abortedAfter(20, "queued")),
        start(ENDLESS, AbortSignal.abort(new Error("before"))),
        start(1),
      ]);
      const { tensors } = await model.memory();
      await model.dispose();
      return [order, tensors];
    },
    expected: [["before", "queued", "under way", "resolved"], 0],
  },

  "dispose rejects the runs under way, even one that cannot pause, and may be repeated": {
    async run({ relative }) {
      const endings = [];
      for (const method of ["run", "profile"]) {
        const model = await loadOnnx(relative("squaring.onnx"), { threads: 2 });
        const runs = [model[method](squarings(ENDLESS)), model.run(squarings(1))].map(ending);
        await sleep(100);
        const disposals = [model.dispose(), model[Symbol.asyncDispose]()].map(ending);
        endings.push(
          await Promise.all([...runs, ...disposals, ending(model.run(squarings(1))), ending(model.memory())]),
        );
        await model.dispose();
      }
      return endings;
    },
    expected: Array(2).fill(["DISPOSED", "DISPOSED", "resolved", "resolved", "DISPOSED", "DISPOSED"]),
  },

  "a worker that dies fails its load, its runs and every later call": {
    async run({ relative, killWorker }) {
      const stalled = new ReadableStream({ start: (body) => body.enqueue(new Uint8Array(10)) });
      const load = await ending(loadOnnx(new Response(stalled), { onProgress: killWorker }));
      const model = await loadOnnx(relative("squaring.onnx"), { threads: 2 });
      const runs = [ENDLESS, 1].map((turns) => ending(model.run(squarings(turns))));
      await sleep(100);
      killWorker();
      const endings = await Promise.all(runs);
      const { code, message } = await failure(model.run(squarings(1)));
      return [load, endings, code, /^run: the model's worker died/.test(message), await ending(model.dispose())];
    },
    expected: ["DEVICE", ["DEVICE", "DEVICE"], "DEVICE", true, "resolved"],
  },

  "a model that nobody can reach finishes its run, and then its worker ends": {
    async run({ relative, countWorkers }) {
      const running = await loadOnnx(relative("squaring.onnx"), { threads: 1 }).then((model) => ({
        result: model.run(squarings(100)),
      }));
      const collecting = setInterval(globalThis.gc, 50);
      const seen = [(await running.result).y.data[0], await countWorkers(0)];
      clearInterval(collecting);
      return seen;
    },
    expected: [1 / 256, 0],
  },

  "a chat streams transformers' reply, and a context gives its logits": {
    async run({ relative }, reference) {
      const llm = await loadLlm(relative("llm/"), { contextLength: 128 });
      const messages = [...reference.messages];
      const reply = llm.chat(new Proxy(messages, {}), GREEDY);
      messages.push({ role: "assistant", content: "" });
      const pieces = [];
      for await (const piece of reply) pieces.push({ piece, tokens: reply.stats.generatedTokens });
      const text = pieces.map(({ piece }) => piece).join("");
      const again = llm.chat(reference.messages, GREEDY);

      const context = await llm.createContext();
      await context.feed([1, 2, 3]);
      await context.truncate(0);
      const logits = await context.feed(Int32Array.from(reference.prompt));
      await context.dispose();
      const seen = {
        contextLength: llm.info.contextLength,
        streams: pieces.length > 1 && pieces[0].tokens > 0,
        isRight: await isReference(llm, text, reference),
        texts: [(await reply.text()) === text, (await again.text()) === text],
        end: [reply.finishReason, reply.stats.generatedTokens, reply.stats.promptTokens - reference.chatLength],
        reused: again.stats.reusedTokens === reference.chatLength - 1,
        logits: reference.logits.every((logit, id) => Math.abs(logit - logits[id]) < 1e-3),
        context: [context.length === reference.prompt.length, await ending(context.feed([1]))],
        tokens: await llm.detokenize(await llm.tokenize("the sky", { addSpecialTokens: false })),
        refusal: await ending(llm.generate("a b ".repeat(200)).text()),
      };
      llm.generate("");
      await llm.dispose();
      return seen;
    },
    expected: {
      contextLength: 128,
      streams: true,
      isRight: true,
      texts: [true, true],
      end: ["length", 24, 0],
      reused: true,
      logits: true,
      context: [true, "DISPOSED"],
      tokens: "the sky",
      refusal: "LIMIT",
    },
  },

  "leaving a reply pauses the model, reading on resumes it, and a slow reader does not hold it back": {
    async run({ relative }, reference) {
      const llm = await loadLlm(relative("llm/"));
      const paused = llm.chat(reference.messages, GREEDY);
      for await (const _ of paused) break;
      const endless = llm.generate("a", { temperature: 0 });
      for await (const _ of endless) break;

      // Replies take turns, so this one ends only once the others have paused or ended.
      const slow = llm.chat(reference.messages, GREEDY);
      const reader = slow[Symbol.asyncIterator]();
      await reader.next();
      await llm.generate("a", { maxTokens: 1 }).text();
      const unread = slow.stats.generatedTokens;
      const seen = [endless.finishReason, unread, await isReference(llm, await paused.text(), reference)];
      await llm.dispose();
      return seen;
    },
    expected: [undefined, 24, true],
  },

  "a reply ends with its signal, with dispose and with its worker's death": {
    async run({ relative, killWorker }, reference) {
      const interrupted = async (llm, interrupt, signal) => {
        const reading = (async () => {
          for await (const _ of llm.generate("a", { temperature: 0, signal })) interrupt();
        })();
        return ending(reading);
      };
      const controller = new AbortController();
      const llm = await loadLlm(relative("llm.gguf"));
      const aborted = await interrupted(llm, () => controller.abort(new Error("enough")), controller.signal);
      const next = await ending(llm.chat(reference.messages, GREEDY).text());
      const context = await llm.createContext();
      const disposed = await interrupted(llm, llm.dispose);
      const late = [await ending(llm.tokenize("a")), await ending(context.feed([1])), await ending(context.dispose())];
      return [aborted, next, disposed, late, await interrupted(await loadLlm(relative("llm.gguf")), killWorker)];
    },
    expected: ["enough", "resolved", "DISPOSED", ["DISPOSED", "DISPOSED", "resolved"], "DEVICE"],
  },
};
