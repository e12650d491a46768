import type { Op } from "../../core/op.js";
import { attentionKernels } from "./attention.js";
import { codeKernels } from "./codes.js";
import { convKernels } from "./conv.js";
import { elementwiseKernels, primitiveKernel } from "./elementwise.js";
import { indexingKernels } from "./indexing.js";
import type { Kernel } from "./kernel.js";
import { matmulKernels } from "./matmul.js";
import { optimizerKernels } from "./optimizer.js";
import { randomKernels } from "./random.js";
import { reductionKernels } from "./reduce.js";
import { rowKernels } from "./rows.js";
import { windowKernels } from "./windows.js";

/** A function that finds an op's kernel. An op that has none runs by its expansion. */
export function allKernels(): (op: Op) => Kernel | undefined {
  const families = [
    attentionKernels,
    codeKernels,
    convKernels,
    elementwiseKernels,
    indexingKernels,
    matmulKernels,
    optimizerKernels,
    randomKernels,
    reductionKernels,
    rowKernels,
    windowKernels,
  ];
  const kernels = new Map(families.flatMap((family) => family()));
  return (op) => kernels.get(op) ?? (op.elementwise ? primitiveKernel(op) : undefined);
}
