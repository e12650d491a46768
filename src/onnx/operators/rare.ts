// The families that few networks need. They load on demand.

import type { OperatorFamilies } from "../operator.js";
import { DETECTION } from "./detection.js";
import { EXPERTS_MICROSOFT } from "./experts-microsoft.js";
import { EXTRAS_MICROSOFT } from "./extras-microsoft.js";
import { LOSSES } from "./losses.js";
import { SAMPLING } from "./sampling.js";
import { SIGNAL } from "./signal.js";

export const FAMILIES: OperatorFamilies = {
  Sampling: SAMPLING,
  Detection: DETECTION,
  "Mixtures of experts": EXPERTS_MICROSOFT,
  Signal: SIGNAL,
  Losses: LOSSES,
  "Written by exporters": EXTRAS_MICROSOFT,
};
