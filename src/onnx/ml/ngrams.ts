import { fail } from "../../core/errors.js";
import { checkShape, numel } from "../../core/shape.js";
import { fromHost } from "../../ops/transfer.js";
import type { OnnxNode, OperatorTable } from "../operator.js";
import { checkLength, checkRank } from "../operators/arguments.js";
import { onItems } from "../operators/sequence.js";
import { cellsOf, type ListElement, listOf } from "./lists.js";

/** The n-grams that begin with some tokens. */
interface Trie {
  /** The output's column, if those tokens are an n-gram themselves. */
  column?: number;
  longer?: Map<ListElement, Trie>;
}

/** The pool lists all 1-grams, then all 2-grams, and so on. */
function trieOf(node: OnnxNode, pool: readonly ListElement[], columns: readonly number[]): Trie {
  const starts = node.attributes.ints("ngram_counts");
  const root: Trie = {};
  let count = 0;
  starts.forEach((start, i) => {
    const [length, end] = [i + 1, starts[i + 1] ?? pool.length];
    if (start < 0 || end < start || end > pool.length || (end - start) % length !== 0) {
      fail("FORMAT", `${node.opType}: ngram_counts does not cut the pool into whole ${length}-grams`);
    }
    for (let at = start; at < end; at += length) {
      let trie = root;
      for (const token of pool.slice(at, at + length)) {
        trie.longer ??= new Map();
        const next = trie.longer.get(token) ?? {};
        trie.longer.set(token, next);
        trie = next;
      }
      trie.column = columns[count++];
    }
  });
  checkLength(node.opType, "ngram_indexes", columns, count);
  return root;
}

export const TF_IDF: OperatorTable = {
  TfIdfVectorizer: onItems([1, 1], (node) => {
    const { attributes, backend, opType } = node;
    const [shortest, longest, mostSkips] = ["min_gram_length", "max_gram_length", "max_skip_count"].map((name) =>
      attributes.int(name),
    );
    const [mode, weights] = [attributes.choice("mode", ["TF", "IDF", "TFIDF"]), attributes.floats("weights", [])];
    const [pool, columns] = [listOf(node, "pool_strings", "pool_int64s"), attributes.ints("ngram_indexes")];
    if (columns.some((column) => column < 0)) fail("FORMAT", `${opType}: ngram_indexes has a negative entry`);
    const root = trieOf(node, pool.cells, columns);
    const width = columns.reduce((most, column) => Math.max(most, column + 1), 0);

    const count = (tokens: readonly ListElement[], counts: Float32Array): void => {
      for (let stride = 1; stride <= Math.min(mostSkips + 1, tokens.length); stride++) {
        // A 1-gram skips nothing, so it counts only once.
        const least = stride > 1 ? Math.max(shortest, 2) : shortest;
        for (let first = 0; first < tokens.length; first++) {
          let trie: Trie | undefined = root;
          for (let length = 1; trie && length <= longest; length++) {
            trie = trie.longer?.get(tokens[first + (length - 1) * stride]);
            if (trie?.column !== undefined && length >= least) counts[trie.column]++;
          }
        }
      }
    };
    // A weight goes by its column, as in onnxruntime and ONNX's reference.
    const weigh = (times: number, at: number): number =>
      (mode === "IDF" ? Math.min(times, 1) : times) * (weights[at % width] ?? 1);

    return ([x]) => {
      const { dtype, shape, cells } = cellsOf(opType, x);
      if ((dtype === "string") !== (pool.dtype === "string"))
        fail("DTYPE", `${opType}: its pool is ${pool.dtype}, not ${dtype}`);
      checkRank(opType, "the input", { shape }, 1, 2);
      const result = checkShape(opType, shape.with(-1, width));
      const [counts, length] = [new Float32Array(numel(result)), shape[shape.length - 1]];
      for (let row = 0; row * width < counts.length; row++) {
        count(cells.slice(row * length, (row + 1) * length), counts.subarray(row * width));
      }
      return fromHost(backend, "float32", result, mode === "TF" ? counts : counts.map(weigh));
    };
  }),
};
