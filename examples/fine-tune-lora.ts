// Teaches the MiniLM-L6 sentence encoder which category a saying is from, with LoRA (Hu et al., 2021): the pretrained
// weights stay frozen, and only a correction of low rank to each query and value projection is trained, with a new head.
//   node examples/fine-tune-lora.js FOLDER OUTPUT.safetensors [--data FOLDER] [--steps 100] [--tested 512]
// FOLDER holds model.safetensors, config.json, tokenizer.json and tokenizer_config.json from
// https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2. The text is Debian's package fortunes.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Tokenizer } from "@huggingface/tokenizers";
import { compile, manualSeed, noGrad, scope, type Tensor } from "lanewise";
import { DataLoader } from "lanewise/data";
import { loadSafetensors, saveSafetensors } from "lanewise/io";
import * as nn from "lanewise/nn";
import { AdamW, LinearLR } from "lanewise/optim";
import { Bert, type BertConfig, SelfAttention } from "./bert.js";
import { FORTUNES, loadFortunes, type Saying } from "./support/fortunes.js";
import { progressBar } from "./support/progress.js";

const CATEGORIES = ["computers", "definitions", "people", "politics", "science", "songs-poems", "startrek", "zippy"];
const MOST_TOKENS = 32;
const PADDING = 0;
const RANK = 8;
const ALPHA = 16;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    data: { type: "string", default: FORTUNES },
    steps: { type: "string", default: "100" },
    tested: { type: "string", default: "512" },
  },
});
const [folder, target] = positionals;
if (!folder || !target) throw new Error("usage: node examples/fine-tune-lora.js FOLDER OUTPUT.safetensors");
const steps = Number(values.steps);

const readJson = (file: string) => JSON.parse(readFileSync(join(folder, file), "utf8"));
const config: BertConfig = readJson("config.json");
const tokenizer = new Tokenizer(readJson("tokenizer.json"), readJson("tokenizer_config.json"));

/** Every sample has one length, so that one plan serves all the batches. A long one keeps its closing token. */
function encode({ text, label }: Saying) {
  const tokens = tokenizer.encode(text).ids;
  const ids = new Int32Array(MOST_TOKENS).fill(PADDING);
  ids.set([...tokens.slice(0, -1).slice(0, MOST_TOKENS - 1), ...tokens.slice(-1)]);
  return { ids, labels: BigInt(label) };
}

/** `base(x) + up(down(x)) * alpha / rank`. `up` starts at zero, so at first it computes what `base` does. */
class Lora extends nn.Module {
  base: nn.Layer;
  down = new nn.Linear(config.hidden_size, RANK, { bias: false });
  up = new nn.Linear(RANK, config.hidden_size, { bias: false });

  constructor(base: nn.Layer) {
    super();
    this.base = base;
    nn.init.zeros_(this.up.weight);
  }

  override forward(x: Tensor): Tensor {
    return this.base.forward(x).add(this.up.forward(this.down.forward(x)), { alpha: ALPHA / RANK });
  }
}

class Classifier extends nn.Module {
  bert = new Bert(config);
  head = new nn.Linear(config.hidden_size, CATEGORIES.length);

  /** The head reads the mean of the tokens' vectors. */
  override forward(ids: Tensor): Tensor {
    const mask = ids.ne(PADDING);
    const total = this.bert.forward(ids, mask).mul(mask.unsqueeze(2)).sum(1);
    return this.head.forward(total.div(mask.sum(1, { keepdim: true })));
  }
}

manualSeed(0);
const net = new Classifier();
// The file also holds a pooler, which is not used here.
const pretrained = await loadSafetensors(join(folder, "model.safetensors"));
const { missingKeys } = net.bert.loadStateDict(pretrained, { strict: false });
if (missingKeys.length > 0) throw new Error(`${folder} holds no BERT: it lacks ${missingKeys[0]}`);
for (const weight of Object.values(pretrained)) weight.dispose();

// Freezing comes first, so that the adapters stay trainable.
net.bert.requiresGrad_(false);
for (const module of net.modules()) {
  if (module instanceof SelfAttention) [module.query, module.value] = [new Lora(module.query), new Lora(module.value)];
}
const trained = Object.fromEntries(net.namedParameters().filter(([, parameter]) => parameter.requiresGrad));
const countOf = (tensors: Tensor[]) => tensors.reduce((count, tensor) => count + tensor.numel(), 0);
console.log(`training ${countOf(Object.values(trained))} of ${countOf(net.parameters())} parameters`);

const optimizer = new AdamW(Object.values(trained), { lr: 3e-3 });
const schedule = new LinearLR(optimizer, { startFactor: 1, endFactor: 0, totalIters: steps });
const step = compile((ids: Tensor, labels: Tensor) => {
  optimizer.zeroGrad();
  const loss = nn.crossEntropy(net.forward(ids), labels);
  loss.backward();
  optimizer.step();
  return loss;
});

const { training, heldOut } = loadFortunes(values.data, CATEGORIES);
const loader = new DataLoader(training, { batchSize: 16, shuffle: true, dropLast: true, transform: encode });
const bar = progressBar("training", steps);
for (let done = 0; done < steps; ) {
  for await (const { ids, labels } of loader) {
    bar.advance(`loss ${scope(() => step(ids, labels).item()).toFixed(3)}`);
    schedule.step();
    if (++done === steps) break;
  }
}
bar.finish("");

// The sayings are in order of category, so the tested ones are spread evenly over them.
const stride = Math.ceil(heldOut.length / Number(values.tested));
const tested = heldOut.filter((_, i) => i % stride === 0);
let right = 0;
for await (const { ids, labels } of new DataLoader(tested, { batchSize: 32, transform: encode })) {
  right += scope(() => noGrad(() => net.forward(ids).argmax(1).eq(labels).sum().item()));
}
const percent = (count: number) => `${((100 * count) / tested.length).toFixed(1)}%`;
const largest = Math.max(...CATEGORIES.map((_, i) => tested.filter(({ label }) => label === i).length));
console.log(`majority class ${percent(largest)}, held-out accuracy ${percent(right)}, of ${tested.length} sayings`);

// To use the result, adapt the pretrained model in the same way, and load this file with `strict: false`.
await saveSafetensors(target, trained);
