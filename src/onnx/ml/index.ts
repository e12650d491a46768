// What the converters of scikit-learn, LightGBM and XGBoost write.

import type { OperatorTable } from "../operator.js";
import { ENCODERS } from "./encoders.js";
import { FEATURES } from "./features.js";
import { LINEAR_MODELS } from "./linear.js";
import { MAPS } from "./maps.js";
import { TF_IDF } from "./ngrams.js";
import { SVM } from "./svm.js";
import { TEXT } from "./text.js";
import { TREES } from "./trees.js";

const UNQUALIFIED = { ...ENCODERS, ...FEATURES, ...LINEAR_MODELS, ...MAPS, ...SVM, ...TREES };

export const CLASSICAL: OperatorTable = Object.fromEntries(
  Object.entries(UNQUALIFIED).map(([name, each]) => [`ai.onnx.ml.${name}`, each]),
);

export const TEXTUAL: OperatorTable = { ...TEXT, ...TF_IDF };
