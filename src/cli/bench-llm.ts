import type { Device } from "../core/device.js";
import { range } from "../core/shape.js";
import type { Source } from "../io/source.js";
import type { CachedContext } from "../llm/context.js";
import { loadLlm } from "../llm/index.js";
import { QUANTIZE_TARGETS } from "../ops/stored/writer.js";
import { QUANTIZE_OPTION } from "./chat.js";
import type { CommandLine, Option } from "./command.js";
import { formatCount, formatRate, formatTime } from "./terminal.js";
import { quantile, type Timing } from "./timing.js";

export const LLM_BENCH_OPTIONS: Readonly<Record<string, Option>> = {
  "prompt-tokens": { value: "N", help: "language model: the prompt's length (default: 128)" },
  "new-tokens": { value: "N", help: "language model: how many to decode after it (default: 32)" },
  quantize: QUANTIZE_OPTION,
};

const RUNS = 3;
const WARM_UP_TOKENS = 128;

/** A run is a prompt of made-up tokens, and then single tokens. Its profile is that of one more of those. */
export async function timeLlm(source: Source, device: Device, line: CommandLine, start: number): Promise<Timing> {
  const [promptTokens, newTokens] = [line.count("prompt-tokens") ?? 128, line.count("new-tokens") ?? 32];
  const runs = line.count("runs") ?? RUNS;
  const quantize = line.choice("quantize", QUANTIZE_TARGETS);
  const llm = await loadLlm(source, { device, quantize, contextLength: promptTokens + newTokens });
  const load = performance.now() - start;
  const context = llm.createContext() as CachedContext;
  const prompt = range(promptTokens).map((index) => index % llm.info.vocabularySize);

  const timeRun = async (ids: readonly number[]): Promise<number[]> => {
    const times = [];
    context.truncate(0);
    for (const batch of [ids, ...range(newTokens).map(() => [0])]) {
      const before = performance.now();
      await context.feed(batch);
      times.push(performance.now() - before);
    }
    return times;
  };
  // This has the prompt's last batch and a whole one, so every plan exists afterwards.
  await timeRun(prompt.slice(0, WARM_UP_TOKENS + (promptTokens % WARM_UP_TOKENS)));
  const timed: number[][] = [];
  while (timed.length < runs) timed.push(await timeRun(prompt));
  context.truncate(context.length - 1);

  const promptTime = quantile(
    timed.map(([first]) => first),
    0.5,
  );
  const tokenTime = quantile(
    timed.flatMap((times) => times.slice(1)),
    0.5,
  );
  const { info } = llm;
  const tokensPerSecond = { prompt: (1000 * promptTokens) / promptTime, decoding: 1000 / tokenTime };
  return {
    runs,
    json: { model: info, promptTokens, newTokens, tokensPerSecond },
    milliseconds: { load, prompt: promptTime, token: tokenTime },
    subject: [[info.architecture, `${formatCount(info.parameters)} parameters in ${info.formats.join(", ")}`]],
    rows: [
      [`prompt of ${formatCount(promptTokens)}`, formatRate(promptTokens, promptTime)],
      ["decoding", formatRate(1, tokenTime)],
      ["load", formatTime(load)],
    ],
    runOnce: () => context.stage([0]).run([]),
  };
}
