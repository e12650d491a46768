import { contiguousStrides } from "../../core/layout.js";
import { forestOp } from "../../ops/forest.js";
import * as kernels from "../generated/kernels.js";
import { type Binding, bind } from "../steps.js";

/** A tile's columns and scores stay in the first-level cache, beside the trees that it is walking. */
const TILE_BYTES = 16384;

const MOST_ROWS_PER_TILE = 64;

/** Operations for one row in a tree of common depth. */
const WORK = 200;

export const forestBindings: readonly Binding[] = [
  bind(forestOp, {
    prepare(steps, { inputs: [x, columns, records], attrs: { trees, targets, takesMaximum }, outputs: [output] }) {
      const [rows, features] = x.shape;
      const rowBytes = 8 * (columns.numel + targets);
      const rowsPerTile = Math.min(Math.ceil(TILE_BYTES / rowBytes), MOST_ROWS_PER_TILE);
      const launch = {
        tiles: Math.ceil(rows / rowsPerTile),
        work: WORK * rows * trees,
        scratch: rowsPerTile * rowBytes,
      };
      kernels.forest(steps, launch, {
        input: steps.at(steps.arranged(x, contiguousStrides(x.shape))),
        output: steps.at(output),
        columns: steps.at(columns),
        records: steps.at(records),
        rows,
        rowsPerTile,
        features,
        columnCount: columns.numel,
        trees,
        targets,
        isWide: Number(x.dtype === "float64"),
        takesMaximum: Number(takesMaximum),
      });
    },
  }),
];
