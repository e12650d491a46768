import type { Value } from "../../core/value.js";
import { type NllSettings, nllLoss } from "../../ops/loss.js";
import { logSoftmax } from "../../ops/softmax.js";
import { type OnnxNode, type OperatorTable, operator } from "../operator.js";

/** Unless a node names a class to ignore, it ignores one that no target has. */
const NO_CLASS = -(2 ** 31);

function settingsOf({ attributes }: OnnxNode): NllSettings<Value> {
  return {
    reduction: attributes.choice("reduction", ["mean", "sum", "none"]),
    ignoreIndex: attributes.int("ignore_index", NO_CLASS),
  };
}

export const LOSSES: OperatorTable = {
  NegativeLogLikelihoodLoss: operator([2, 3], (node) => {
    const settings = settingsOf(node);
    return ([logs, target, weight]) => nllLoss(logs, target, { ...settings, weight });
  }),
  SoftmaxCrossEntropyLoss: operator([2, 3], (node) => {
    const settings = settingsOf(node);
    return ([scores, target, weight]) => {
      const logs = logSoftmax(scores, 1);
      return [nllLoss(logs, target, { ...settings, weight }), logs];
    };
  }),
};
