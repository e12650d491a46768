// Gathers and scatters. Every index is checked.

import { physicalOrder, sameLayout } from "../../core/layout.js";
import { replaceAt } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { gatherOp, type Indexing, indexSelectOp, scatterOp, scatterReduceOp } from "../../ops/indexing.js";
import { Shader, type ShaderLaunch } from "../shader.js";
import { primitive } from "../wgsl/library.js";
import { copying } from "./elementwise.js";
import { asBits, type KernelEntry, kernel } from "./kernel.js";

const COMBINERS = { sum: "add", prod: "mul", amax: "maximum", amin: "minimum" } as const;

function indexedShader(table: Value, indices: Value, { dim, wraps }: Indexing): Shader {
  return new Shader()
    .read({ indices })
    .integers({ limit: table.shape[dim], pickStep: table.strides[dim], wraps })
    .define("fn picked(at: i32) -> i32 { return u.pickStep * checked_index(indices(at), u.limit, u.wraps != 0); }");
}

/** `strides` are those of the table and the indices, for each dimension of `y`. */
function gathering(
  table: Value,
  indices: Value,
  y: Value,
  attrs: Indexing,
  strides: Record<string, readonly number[]>,
): ShaderLaunch {
  return indexedShader(table, indices, attrs)
    .read({ x: asBits(table) })
    .write({ y: asBits(y) })
    .walk("locate", y.shape, { ...strides, y: y.strides }, physicalOrder(y))
    .forEach(y.numel, "let at = locate(id); set_y(at.y, x(at.x + picked(at.indices)));");
}

/** Only elements along `dim` can collide, so one thread takes each such line, in order, as the CPU does. */
function scattering(op: typeof scatterOp): KernelEntry {
  return kernel(op, {
    takesFloat64: true,
    supports: ([x], { reduce }) => reduce === "replace" || x.dtype !== "float64",
    prepare(steps, { inputs: [x, indices, source], attrs, outputs: [y] }) {
      const { dim, reduce } = attrs;
      if (x.storage !== y.storage || !sameLayout(x, y)) steps.launch(copying(x, y));
      if (source.numel === 0) return;
      const [terms, table] = reduce === "replace" ? [asBits(source), asBits(y)] : [source, y];
      const combined = reduce === "replace" ? "term" : `${primitive(COMBINERS[reduce], y.dtype)}(table(to), term)`;
      const strides = { table: y.strides, indices: indices.strides, terms: source.strides };
      const shader = indexedShader(y, indices, attrs)
        .read({ terms })
        .update({ table })
        .integers({ count: source.shape[dim], indexStep: indices.strides[dim], termStep: source.strides[dim] })
        .walk("locate", replaceAt(source.shape, dim, 1), strides);
      const launch = shader.forEach(
        source.numel / source.shape[dim],
        `
        let at = locate(id);
        for (var i = 0; i < u.count; i++) {
          let to = at.table + picked(at.indices + i * u.indexStep);
          let term = terms(at.terms + i * u.termStep);
          set_table(to, ${combined});
        }`,
      );
      steps.launch(launch);
    },
  });
}

export const indexingKernels = (): KernelEntry[] => [
  kernel(indexSelectOp, {
    takesFloat64: true,
    prepare(steps, { inputs: [table, indices], attrs, outputs: [y] }) {
      const strides = {
        x: table.strides.toSpliced(attrs.dim, 1, ...indices.shape.map(() => 0)),
        indices: table.shape.map(() => 0).toSpliced(attrs.dim, 1, ...indices.strides),
      };
      steps.launch(gathering(table, indices, y, attrs, strides));
    },
  }),
  kernel(gatherOp, {
    takesFloat64: true,
    prepare(steps, { inputs: [table, indices], attrs, outputs: [y] }) {
      const strides = { x: replaceAt(table.strides, attrs.dim, 0), indices: indices.strides };
      steps.launch(gathering(table, indices, y, attrs, strides));
    },
  }),
  scattering(scatterOp),
  scattering(scatterReduceOp),
];
