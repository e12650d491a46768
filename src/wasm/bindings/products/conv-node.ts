import type { Node } from "../../../core/op.js";
import type { ConvAttrs } from "../../../ops/conv.js";
import type { ProductInputs } from "../../../ops/epilogue.js";

export type ConvNode = Node<ProductInputs, ConvAttrs>;
