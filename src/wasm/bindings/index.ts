import type { Binding } from "../steps.js";
import { attentionBindings } from "./attention.js";
import { convBindings } from "./conv.js";
import { elementwiseBindings } from "./elementwise.js";
import { forestBindings } from "./forest.js";
import { fourierBindings } from "./fourier.js";
import { gatesBindings } from "./gates.js";
import { indexingBindings } from "./indexing.js";
import { matmulBindings } from "./matmul.js";
import { normBindings } from "./norm.js";
import { optimizerBindings } from "./optimizer.js";
import { orderBindings } from "./order.js";
import { poolBindings } from "./pool.js";
import { quantBindings } from "./quant.js";
import { randomBindings } from "./random.js";
import { rearrangeBindings } from "./rearrange.js";
import { reduceBindings } from "./reduce.js";
import { resampleBindings } from "./resample.js";
import { scanBindings } from "./scan.js";
import { softmaxBindings } from "./softmax.js";
import { storedBindings } from "./stored.js";

export function allBindings(): readonly Binding[] {
  return [
    ...attentionBindings,
    ...convBindings,
    ...elementwiseBindings,
    ...forestBindings,
    ...fourierBindings,
    ...gatesBindings,
    ...indexingBindings,
    ...matmulBindings,
    ...normBindings,
    ...optimizerBindings,
    ...orderBindings,
    ...poolBindings,
    ...quantBindings,
    ...randomBindings,
    ...rearrangeBindings,
    ...reduceBindings,
    ...resampleBindings,
    ...scanBindings,
    ...softmaxBindings,
    ...storedBindings,
  ];
}
