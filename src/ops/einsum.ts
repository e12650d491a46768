// Contractions. Operands are joined in pairs from left to right, and each pair is one batched matrix product.

import { checkValue } from "../core/apply.js";
import { checkInteger } from "../core/arguments.js";
import { promoteTypes } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { broadcastShapes, formatShape, normalizeDim, normalizeDims, numel, range } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { mul, sub } from "./arithmetic.js";
import { cast } from "./copy.js";
import { diagonal } from "./diagonal.js";
import { matmul } from "./matmul.js";
import { apartFrom, roll } from "./rearrange.js";
import { sum } from "./reduce.js";
import { expand, permute, reshape } from "./view.js";

/** A letter, or for a dimension under an ellipsis its distance from the ellipsis's end. */
type Label = string | number;

interface Term {
  readonly value: Value;
  readonly labels: readonly Label[];
}

const SUBSCRIPTS = /^([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)$/;

function parseSubscripts(subscripts: string, ellipsisRank: (letters: number) => number): Label[] {
  const [, before, ellipsis, after] =
    SUBSCRIPTS.exec(subscripts) ??
    fail("ARGUMENT", `einsum: subscripts are letters and at most one "...", not ${describe(subscripts)}`);
  return [...before, ...range(ellipsis ? ellipsisRank(before.length + after.length) : 0).reverse(), ...after];
}

function parseTerm(subscripts: string, value: Value): Term {
  const labels = parseSubscripts(subscripts, (letters) => value.rank - letters);
  if (labels.length === value.rank) return { value, labels };
  return fail("SHAPE", `einsum: the subscripts ${describe(subscripts)} do not fit ${formatShape(value.shape)}`);
}

/** Without "->", the result has the ellipsis and then the letters that occur once, in alphabetical order. */
function parseResult(subscripts: string | undefined, terms: readonly Term[]): Label[] {
  const used = terms.flatMap((term) => term.labels);
  const letters = used.filter((label) => typeof label === "string");
  const single = letters.filter((letter) => letters.indexOf(letter) === letters.lastIndexOf(letter)).sort();
  const ellipsisRank = new Set(used).size - new Set(letters).size;
  const labels = parseSubscripts(subscripts ?? `...${single.join("")}`, () => ellipsisRank);
  const wrong = labels.find((label, i) => !used.includes(label) || labels.indexOf(label) !== i);
  if (wrong !== undefined) fail("ARGUMENT", `einsum: "${wrong}" repeats in the result, or is in no operand`);
  return labels;
}

/** The size of each label. A dimension of size 1 broadcasts. */
function labelSizes(who: string, terms: readonly Term[]): Map<Label, number> {
  const sizes = new Map<Label, number>();
  for (const { value, labels } of terms) {
    labels.forEach((label, dim) => {
      const [known, size] = [sizes.get(label) ?? 1, value.shape[dim]];
      if (known === 1) sizes.set(label, size);
      else if (size !== 1 && size !== known) {
        const shapes = terms.map((term) => formatShape(term.value.shape)).join(", ");
        fail("SHAPE", `${who}: sizes that must match differ: ${shapes} (${known} is not ${size})`);
      }
    });
  }
  return sizes;
}

function withoutRepeats({ value, labels }: Term): Term {
  const second = labels.findIndex((label, dim) => labels.indexOf(label) !== dim);
  if (second < 0) return { value, labels };
  const first = labels.indexOf(labels[second]);
  const others = labels.filter((_, dim) => dim !== first && dim !== second);
  return withoutRepeats({ value: diagonal(value, 0, first, second), labels: [...others, labels[first]] });
}

/** Sums over the labels that are not `needed`. */
function keepOnly({ value, labels }: Term, needed: readonly Label[]): Term {
  const dims = range(labels.length).filter((dim) => !needed.includes(labels[dim]));
  if (dims.length === 0) return { value, labels };
  return { value: cast(sum(value, dims), value.dtype), labels: labels.filter((label) => needed.includes(label)) };
}

function ordered({ value, labels }: Term, order: readonly Label[]): Value {
  return permute(
    value,
    order.map((label) => labels.indexOf(label)),
  );
}

function joinPair(first: Term, second: Term, needed: readonly Label[], sizeOf: (label: Label) => number): Term {
  const a = keepOnly(first, [...needed, ...second.labels]);
  const b = keepOnly(second, [...needed, ...first.labels]);
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const batch = shared.filter((label) => needed.includes(label));
  const inner = shared.filter((label) => !needed.includes(label));
  const [rows, columns] = [a, b].map((term) => term.labels.filter((label) => !shared.includes(label)));
  const matrices = (term: Term, ...groups: Label[][]): Value =>
    reshape(
      ordered(term, groups.flat()),
      groups.map((group) => numel(group.map(sizeOf))),
    );
  const multiply = inner.length > 0 ? matmul : mul;
  const product = multiply(matrices(a, batch, rows, inner), matrices(b, batch, inner, columns));
  const labels = [...batch, ...rows, ...columns];
  return { value: reshape(product, labels.map(sizeOf)), labels };
}

function contract(who: string, given: readonly Term[], result: readonly Label[]): Value {
  const sizes = labelSizes(who, given);
  const sizeOf = (label: Label): number => sizes.get(label) as number;
  const dtype = given.map((term) => term.value.dtype).reduce(promoteTypes);
  const terms = given.map(({ value, labels }) =>
    withoutRepeats({ value: expand(cast(value, dtype), labels.map(sizeOf)), labels }),
  );
  const joined = terms.reduce((left, right, i) =>
    joinPair(left, right, [...result, ...terms.slice(i + 1).flatMap((term) => term.labels)], sizeOf),
  );
  return apartFrom(given[0].value, ordered(keepOnly(joined, result), result));
}

export function einsum(equation: string, operands: readonly Value[]): Value {
  if (typeof equation !== "string") fail("ARGUMENT", `einsum: expected an equation, not ${describe(equation)}`);
  const [inputs, result, extra] = equation.replaceAll(" ", "").split("->");
  const subscripts = inputs.split(",");
  if (extra !== undefined || subscripts.length !== operands.length) {
    fail("ARGUMENT", `einsum: ${describe(equation)} is not an equation for ${operands.length} operands`);
  }
  const terms = operands.map((operand, i) => parseTerm(subscripts[i], checkValue("einsum", operand)));
  return contract("einsum", terms, parseResult(result, terms));
}

/** The last `n` dimensions of one tensor with the first `n` of the other, or the two lists of dimensions. */
export type ContractedDims = number | readonly [readonly number[], readonly number[]];

export function tensordot(a: Value, b: Value, dims: ContractedDims = 2): Value {
  const who = "tensordot";
  const ranks = [a, b].map((operand) => checkValue(who, operand).rank);
  const count = Array.isArray(dims) ? 0 : checkInteger(who, "dims", dims, 0);
  if (count > Math.min(...ranks)) fail("SHAPE", `${who}: ${a} and ${b} do not both have ${count} dimensions`);
  const listed = typeof dims === "number" ? [range(count).map((i) => i - count), range(count)] : dims;
  const [left, right] = ranks.map((rank, i) => normalizeDims(who, listed[i], rank));
  if (left.length !== right.length) fail("ARGUMENT", `${who}: the two lists of dims differ in length`);
  const labels = range(b.rank).map((dim) => left[right.indexOf(dim)] ?? a.rank + dim);
  const result = [...range(a.rank), ...labels].filter((label) => !left.includes(label));
  const terms = [
    { value: a, labels: range(a.rank) },
    { value: b, labels },
  ];
  return contract(who, terms, result);
}

function checkRanks(who: string, a: Value, b: Value, ranks: readonly [number, number]): void {
  if (checkValue(who, a).rank === ranks[0] && checkValue(who, b).rank === ranks[1]) return;
  fail("SHAPE", `${who}: expected ${ranks.join(" and ")} dimensions, not ${a} and ${checkValue(who, b)}`);
}

/** `matmul`, under a name that holds its operands to these ranks. */
function productOfRanks(who: string, ...ranks: [number, number]): (a: Value, b: Value) => Value {
  return (a, b) => {
    checkRanks(who, a, b, ranks);
    return matmul(a, b);
  };
}

export const dot = /* @__PURE__ */ productOfRanks("dot", 1, 1);
export const mv = /* @__PURE__ */ productOfRanks("mv", 2, 1);
export const mm = /* @__PURE__ */ productOfRanks("mm", 2, 2);
export const bmm = /* @__PURE__ */ productOfRanks("bmm", 3, 3);

export function outer(a: Value, b: Value): Value {
  checkRanks("outer", a, b, [1, 1]);
  return mul(reshape(a, [a.numel, 1]), b);
}

/** The cross product along `dim`, which has size 3. */
export function cross(a: Value, b: Value, dim = -1): Value {
  const shape = broadcastShapes("cross", checkValue("cross", a).shape, checkValue("cross", b).shape);
  const axis = normalizeDim("cross", dim, shape.length);
  if (a.rank !== b.rank || a.shape[axis] !== 3 || b.shape[axis] !== 3) {
    fail("SHAPE", `cross: dim ${axis} must have size 3 in both ${a} and ${b}`);
  }
  return roll(sub(mul(a, roll(b, -1, axis)), mul(roll(a, -1, axis), b)), -1, axis);
}
