// What the converters of scikit-learn, LightGBM and XGBoost write. It loads on demand.

import type { OperatorFamilies } from "../operator.js";
import { ENCODERS } from "./encoders.js";
import { FEATURES } from "./features.js";
import { LINEAR_MODELS } from "./linear.js";
import { MAPS } from "./maps.js";
import { TF_IDF } from "./ngrams.js";
import { SVM } from "./svm.js";
import { TEXT } from "./text.js";
import { TREES } from "./trees.js";

const CLASSICAL = Object.entries({ ...ENCODERS, ...FEATURES, ...LINEAR_MODELS, ...MAPS, ...SVM, ...TREES });

export const FAMILIES: OperatorFamilies = {
  "Classical models": Object.fromEntries(CLASSICAL.map(([name, each]) => [`ai.onnx.ml.${name}`, each])),
  Text: { ...TEXT, ...TF_IDF },
};
