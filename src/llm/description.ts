import type { FileTensor } from "../io/gguf.js";
import type { DecoderSettings } from "./architecture.js";
import type { ChatTemplate } from "./template.js";
import type { TextCodec } from "./tokenizer.js";

/** All that a model's files say before their weights, whichever kind they are. */
export interface ModelDescription {
  /** How messages about the model begin. */
  readonly label: string;
  /** As the files name it. */
  readonly architecture: string;
  readonly settings: DecoderSettings;
  /** Those that the decoder must account for, in the order in which they lie in the files. */
  readonly tensors: readonly FileTensor[];
  /** What the files call one of the decoder's weights. */
  nameInFile(name: string): string;
  /** What to add to the stored weights of a norm. */
  readonly normOffset: number;
  readonly codec: TextCodec;
  readonly template: ChatTemplate | undefined;
}
