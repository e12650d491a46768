// Trains a small transformer to predict the next character, and lets it write. The text is Debian's package fortunes,
// or the folder given.
//   node examples/train-transformer.js [--data FOLDER] [--steps 1500]
import { parseArgs } from "node:util";
import { arange, compile, manualSeed, noGrad, randint, randn, scope, type Tensor, tensor } from "lanewise";
import * as nn from "lanewise/nn";
import { AdamW, CosineAnnealingLR, clipGradNorm_, LinearLR, SequentialLR } from "lanewise/optim";
import { FORTUNES, loadFortunes, type Saying } from "./support/fortunes.js";
import { progressBar } from "./support/progress.js";

const CATEGORIES = ["art", "computers", "cookie", "literature", "people", "science", "wisdom", "work"];
const CONTEXT = 64;
const WIDTH = 96;
const BATCH_SIZE = 16;

const { values } = parseArgs({
  options: { data: { type: "string", default: FORTUNES }, steps: { type: "string", default: "1500" } },
});
const steps = Number(values.steps);

/** A newline ends each saying. The rest is printable ASCII. */
const ALPHABET = `\n${String.fromCharCode(...Array.from({ length: 95 }, (_, i) => 32 + i))}`;

function encode(sayings: Saying[]): Tensor {
  const lines = sayings.map(({ text }) => `${text.replace(/[^!-~]+/g, " ").trim()}\n`);
  return tensor(Int32Array.from(lines.join(""), (character) => ALPHABET.indexOf(character)));
}

const sayings = loadFortunes(values.data, CATEGORIES);
const [training, heldOut] = [encode(sayings.training), encode(sayings.heldOut)];

/** The baseline: the loss of guessing from the one character before, by counts with 0.1 added to each. */
function bigramLoss(): number {
  const pairsOf = (text: Tensor) => text.slice(0, 0, -1).mul(ALPHABET.length).add(text.slice(0, 1));
  const counts = pairsOf(training).bincount({ minlength: ALPHABET.length ** 2 });
  const logs = counts.reshape(ALPHABET.length, -1).add(0.1).log().logSoftmax(1);
  return -logs.take(pairsOf(heldOut)).mean().item();
}

class Transformer extends nn.Module {
  characters = new nn.Embedding(ALPHABET.length, WIDTH);
  positions = nn.parameter(randn([CONTEXT, WIDTH]));
  blocks = [0, 1].map(
    () =>
      new nn.TransformerEncoderLayer(WIDTH, 4, {
        dimFeedforward: 2 * WIDTH,
        dropout: 0,
        batchFirst: true,
        normFirst: true,
      }),
  );
  norm = new nn.LayerNorm(WIDTH);
  head = new nn.Linear(WIDTH, ALPHABET.length);

  /** From characters [N, T] to the logits of the one after each, [N, T, alphabet]. */
  override forward(ids: Tensor): Tensor {
    let x = this.characters.forward(ids).add(this.positions.narrow(0, 0, ids.size(1)));
    for (const block of this.blocks) x = block.forward(x, { isCausal: true });
    return this.head.forward(this.norm.forward(x));
  }
}

manualSeed(0);
const net = new Transformer();
for (const table of [net.characters.weight, net.positions]) nn.init.normal_(table, { std: 0.1 });
const optimizer = new AdamW(net.parameters(), { lr: 5e-3 });
const warmUp = Math.ceil(steps / 20);
const phases = [
  new LinearLR(optimizer, { startFactor: 0.05, totalIters: warmUp }),
  new CosineAnnealingLR(optimizer, steps),
];
const schedule = new SequentialLR(optimizer, phases, [warmUp]);

/** The mean loss on windows [N, CONTEXT + 1]. */
function lossOn(windows: Tensor): Tensor {
  const logits = net.forward(windows.narrow(1, 0, CONTEXT));
  return nn.crossEntropy(logits.flatten(0, 1), windows.narrow(1, 1, CONTEXT).flatten());
}

// The step draws its own batch: each call of a compiled function gets new random numbers.
const step = compile(() => {
  const starts = randint(training.numel() - CONTEXT, [BATCH_SIZE, 1]);
  optimizer.zeroGrad();
  const loss = lossOn(training.take(starts.add(arange(CONTEXT + 1))));
  loss.backward();
  clipGradNorm_(net.parameters(), 1);
  optimizer.step();
  return loss;
});

function heldOutLoss(): number {
  const windows = heldOut.unfold(0, CONTEXT + 1, CONTEXT);
  const totals = windows.split(64).map((batch) => scope(() => lossOn(batch).item()) * batch.size(0));
  return totals.reduce((a, b) => a + b) / windows.size(0);
}

function write(length: number, temperature: number): string {
  const ids = [0];
  while (ids.length <= length) {
    const context = ids.slice(-CONTEXT);
    const logits = () => net.forward(tensor([context], { dtype: "int32" })).select(1, -1);
    ids.push(scope(() => logits().div(temperature).softmax(1).multinomial(1).item()));
  }
  return ids.map((id) => ALPHABET[id]).join("");
}

console.log(`${training.numel()} characters to learn from, and ${heldOut.numel()} held out`);
const bar = progressBar("training", steps);
for (let i = 0; i < steps; i++) {
  bar.advance(`loss ${scope(() => step().item()).toFixed(3)}`);
  schedule.step();
}
bar.finish("");

net.eval();
noGrad(() => {
  console.log(`bigram held-out loss ${scope(bigramLoss).toFixed(3)}`);
  console.log(`transformer held-out loss ${scope(heldOutLoss).toFixed(3)}`);
  console.log(write(300, 0.7));
});
