// Operators that are a whole layer of a recurrent network or a transformer. They load on demand.

import type { OperatorFamilies } from "../operator.js";
import { ATTENTION } from "./attention.js";
import { ATTENTION_MICROSOFT } from "./attention-microsoft.js";
import { FUSED_MICROSOFT } from "./fused-microsoft.js";
import { QUANTIZED_LAYERS } from "./quantized-layers.js";
import { RECURRENT } from "./recurrent.js";

export const FAMILIES: OperatorFamilies = {
  Recurrent: RECURRENT,
  Attention: { ...ATTENTION, ...ATTENTION_MICROSOFT },
  "Fused by onnxruntime": FUSED_MICROSOFT,
  "Quantized layers": QUANTIZED_LAYERS,
};
