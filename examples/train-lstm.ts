// Trains an LSTM to tell which category a saying is from. The text is Debian's package fortunes, or the folder given.
//   node examples/train-lstm.js [--data FOLDER] [--epochs 6]
import { parseArgs } from "node:util";
import { compile, manualSeed, noGrad, scope, type Tensor } from "lanewise";
import { DataLoader } from "lanewise/data";
import * as nn from "lanewise/nn";
import { AdamW, CosineAnnealingLR, clipGradNorm_ } from "lanewise/optim";
import { FORTUNES, loadFortunes, type Saying } from "./support/fortunes.js";
import { progressBar } from "./support/progress.js";

const CATEGORIES = ["computers", "definitions", "people", "politics", "science", "songs-poems", "startrek", "zippy"];
const MOST_WORDS = 48;
const WIDTH = 64;

/** The id of padding, and of the words that training text has fewer than `LEAST_USES` times. */
const UNKNOWN = 0;
const LEAST_USES = 2;

const { values } = parseArgs({
  options: { data: { type: "string", default: FORTUNES }, epochs: { type: "string", default: "6" } },
});
const epochs = Number(values.epochs);
const { training, heldOut } = loadFortunes(values.data, CATEGORIES);

const wordsOf = (text: string): string[] => text.toLowerCase().match(/[a-z']+|\d+|\S/g) ?? [];

function vocabularyOf(sayings: Saying[]): Map<string, number> {
  const uses = new Map<string, number>();
  for (const word of sayings.flatMap(({ text }) => wordsOf(text))) uses.set(word, (uses.get(word) ?? 0) + 1);
  const common = [...uses].filter(([, count]) => count >= LEAST_USES);
  return new Map(common.map(([word], i) => [word, i + 1]));
}

const vocabulary = vocabularyOf(training);

/** Every sample is padded to one length, so that one plan serves all the full batches. */
function encode({ text, label }: Saying) {
  const words = wordsOf(text).slice(0, MOST_WORDS);
  const ids = new Int32Array(MOST_WORDS).fill(UNKNOWN);
  ids.set(words.map((word) => vocabulary.get(word) ?? UNKNOWN));
  return { ids, lengths: BigInt(Math.max(words.length, 1)), labels: BigInt(label) };
}

class Classifier extends nn.Module {
  words = new nn.Embedding(vocabulary.size + 1, WIDTH);
  lstm = new nn.LSTM(WIDTH, WIDTH, { batchFirst: true, bidirectional: true });
  dropout = new nn.Dropout(0.5);
  head = new nn.Linear(2 * WIDTH, CATEGORIES.length);

  override forward(ids: Tensor, lengths: Tensor): Tensor {
    const [outputs] = this.lstm.forward(this.dropout.forward(this.words.forward(ids)), null, { lengths });
    return this.head.forward(this.dropout.forward(outputs.sum(1).div(lengths.unsqueeze(1))));
  }
}

manualSeed(0);
const net = new Classifier();
nn.init.normal_(net.words.weight, { std: 0.1 });
const optimizer = new AdamW(net.parameters(), { lr: 5e-3 });
const schedule = new CosineAnnealingLR(optimizer, epochs);
console.log(net);

const step = compile(({ ids, lengths, labels }: { ids: Tensor; lengths: Tensor; labels: Tensor }) => {
  optimizer.zeroGrad();
  const loss = nn.crossEntropy(net.forward(ids, lengths), labels, { labelSmoothing: 0.1 });
  loss.backward();
  clipGradNorm_(net.parameters(), 1);
  optimizer.step();
  return loss;
});

async function heldOutAccuracy(): Promise<number> {
  net.eval();
  let right = 0;
  for await (const { ids, lengths, labels } of new DataLoader(heldOut.map(encode), { batchSize: 128 })) {
    right += scope(() => noGrad(() => net.forward(ids, lengths).argmax(1).eq(labels).sum().item()));
  }
  net.train();
  return right / heldOut.length;
}

const percent = (share: number) => `${(100 * share).toFixed(1)}%`;
const largest = Math.max(...CATEGORIES.map((_, i) => heldOut.filter(({ label }) => label === i).length));
console.log(`${training.length} sayings to learn from, and ${heldOut.length} held out`);
console.log(`majority class ${percent(largest / heldOut.length)}`);

const loader = new DataLoader(training.map(encode), { batchSize: 32, shuffle: true, dropLast: true });
for (let epoch = 1; epoch <= epochs; epoch++) {
  const bar = progressBar(`epoch ${epoch}`, loader.length ?? 0);
  for await (const batch of loader) bar.advance(`loss ${scope(() => step(batch).item()).toFixed(3)}`);
  schedule.step();
  bar.finish(`held-out accuracy ${percent(await heldOutAccuracy())}`);
}
