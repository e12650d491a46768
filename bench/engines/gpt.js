// A small GPT, as people write one. test/reference/native_timings.py has the same in PyTorch.
import { arange } from "../../dist/node/index.js";
import * as nn from "../../dist/node/nn.js";

class Block extends nn.Module {
  constructor({ width, heads, dropout }) {
    super();
    this.heads = heads;
    this.attentionNorm = new nn.LayerNorm(width);
    this.qkv = new nn.Linear(width, 3 * width);
    this.merge = new nn.Linear(width, width);
    this.dropout = new nn.Dropout(dropout);
    this.mlp = new nn.Sequential(
      new nn.LayerNorm(width),
      new nn.Linear(width, 4 * width),
      new nn.GELU(),
      new nn.Linear(4 * width, width),
      new nn.Dropout(dropout),
    );
  }

  forward(x) {
    const parts = this.qkv.forward(this.attentionNorm.forward(x)).chunk(3, 2);
    const [query, key, value] = parts.map((part) => part.unflatten(2, [this.heads, -1]).transpose(1, 2));
    const heads = nn.scaledDotProductAttention(query, key, value, { isCausal: true, dropoutP: this.dropout.p });
    const attended = x.add(this.dropout.forward(this.merge.forward(heads.transpose(1, 2).flatten(2))));
    return attended.add(this.mlp.forward(attended));
  }
}

export class Gpt extends nn.Module {
  constructor(config) {
    super();
    const { vocabulary, length, width, layers, dropout } = config;
    this.tokens = new nn.Embedding(vocabulary, width);
    this.positions = new nn.Embedding(length, width);
    this.body = new nn.Sequential(
      new nn.Dropout(dropout),
      ...Array.from({ length: layers }, () => new Block(config)),
      new nn.LayerNorm(width),
      new nn.Linear(width, vocabulary),
    );
  }

  /** From tokens [N, T] to the logits of the one after each, [N * T, vocabulary]. */
  forward(ids) {
    return this.body.forward(this.tokens.forward(ids).add(this.positions.forward(arange(ids.size(1))))).flatten(0, 1);
  }
}
