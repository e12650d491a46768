// BERT's encoder (Devlin et al., 2018), with the field names that Hugging Face uses, so that its weights load as they are.
import type { Tensor } from "lanewise";
import * as nn from "lanewise/nn";

/** The part of config.json that gives the sizes. */
export interface BertConfig {
  vocab_size: number;
  max_position_embeddings: number;
  type_vocab_size: number;
  hidden_size: number;
  intermediate_size: number;
  num_attention_heads: number;
  num_hidden_layers: number;
  layer_norm_eps: number;
}

const normOf = (config: BertConfig) => new nn.LayerNorm(config.hidden_size, { eps: config.layer_norm_eps });

class Embeddings extends nn.Module {
  word_embeddings: nn.Embedding;
  position_embeddings: nn.Embedding;
  token_type_embeddings: nn.Embedding;
  LayerNorm: nn.LayerNorm;

  constructor(config: BertConfig) {
    super();
    this.word_embeddings = new nn.Embedding(config.vocab_size, config.hidden_size);
    this.position_embeddings = new nn.Embedding(config.max_position_embeddings, config.hidden_size);
    this.token_type_embeddings = new nn.Embedding(config.type_vocab_size, config.hidden_size);
    this.LayerNorm = normOf(config);
  }

  /** Each row is one text, so every token is of the first type. */
  override forward(ids: Tensor): Tensor {
    const positions = this.position_embeddings.weight.narrow(0, 0, ids.size(1));
    const type = this.token_type_embeddings.weight.select(0, 0);
    return this.LayerNorm.forward(this.word_embeddings.forward(ids).add(positions).add(type));
  }
}

export class SelfAttention extends nn.Module {
  query: nn.Layer;
  key: nn.Layer;
  value: nn.Layer;
  heads: number;

  constructor({ hidden_size: width, num_attention_heads: heads }: BertConfig) {
    super();
    this.query = new nn.Linear(width, width);
    this.key = new nn.Linear(width, width);
    this.value = new nn.Linear(width, width);
    this.heads = heads;
  }

  override forward(x: Tensor, attnMask: Tensor): Tensor {
    const byHead = (layer: nn.Layer) => layer.forward(x).unflatten(2, [this.heads, -1]).transpose(1, 2);
    const mixed = nn.scaledDotProductAttention(byHead(this.query), byHead(this.key), byHead(this.value), { attnMask });
    return mixed.transpose(1, 2).flatten(2);
  }
}

/** Projects what a sublayer computed, adds the sublayer's input, and normalizes. */
class Residual extends nn.Module {
  dense: nn.Linear;
  LayerNorm: nn.LayerNorm;

  constructor(from: number, config: BertConfig) {
    super();
    this.dense = new nn.Linear(from, config.hidden_size);
    this.LayerNorm = normOf(config);
  }

  override forward(computed: Tensor, input: Tensor): Tensor {
    return this.LayerNorm.forward(this.dense.forward(computed).add(input));
  }
}

class Block extends nn.Module {
  attention;
  intermediate;
  output: Residual;

  constructor(config: BertConfig) {
    super();
    const { hidden_size: width, intermediate_size: inner } = config;
    this.attention = new nn.ModuleDict({ self: new SelfAttention(config), output: new Residual(width, config) });
    this.intermediate = new nn.ModuleDict({ dense: new nn.Linear(width, inner) });
    this.output = new Residual(inner, config);
  }

  override forward(x: Tensor, attnMask: Tensor): Tensor {
    const attended = this.attention.output.forward(this.attention.self.forward(x, attnMask), x);
    return this.output.forward(nn.gelu(this.intermediate.dense.forward(attended)), attended);
  }
}

export class Bert extends nn.Module {
  embeddings: Embeddings;
  encoder;

  constructor(config: BertConfig) {
    super();
    this.embeddings = new Embeddings(config);
    const blocks = Array.from({ length: config.num_hidden_layers }, () => new Block(config));
    this.encoder = new nn.ModuleDict({ layer: new nn.ModuleList(blocks) });
  }

  /** From ids [N, T], and a bool mask that is false at their padding, to a vector for each token, [N, T, width]. */
  override forward(ids: Tensor, mask: Tensor): Tensor {
    const attnMask = mask.unsqueeze(1).unsqueeze(1);
    let x = this.embeddings.forward(ids);
    for (const block of this.encoder.layer) x = block.forward(x, attnMask);
    return x;
  }
}
