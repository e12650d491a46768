// Connectionist temporal classification (Graves et al., 2006). The forward recursion runs on all items and states at
// once, and autograd makes the backward one from it.

import { checkChoice, checkInteger } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { checkedIn } from "../core/mode.js";
import { formatShape } from "../core/shape.js";
import { Value } from "../core/value.js";
import { add, clamp, div, mul, neg } from "./arithmetic.js";
import { eq, gt, lt, where } from "./compare.js";
import { cast, full, fullLike } from "./copy.js";
import { positions } from "./create.js";
import { asIndices, gather, indexSelect } from "./indexing.js";
import { padConstant, stack, unbind } from "./join.js";
import type { Reduced } from "./loss.js";
import { checkFloat, mean, sum, widened } from "./reduce.js";
import { logsumexp } from "./statistics.js";
import { constant, toNumbers } from "./transfer.js";
import { expand, flatten, narrow, reshape, squeeze, unsqueeze } from "./view.js";

export interface CtcSettings extends Reduced {
  /** The class that stands for no label, by default 0. */
  blank?: number;
  /** Gives 0, and not infinity, for an item whose input is too short for its target. */
  zeroInfinity?: boolean;
}

type Lengths = Value | number | readonly number[];

const WHO = "ctcLoss";

/** The logarithm of zero. An infinity would make the gradients NaN. */
const NEVER = -1e30;

function lengthsOf(name: string, given: Lengths, { backend, shape: [, items] }: Value): Value {
  const listed = given instanceof Value ? [] : [given].flat().map((length) => checkInteger(WHO, name, length, 0));
  const lengths = given instanceof Value ? asIndices(WHO, given) : constant(backend, "int32", [listed.length], listed);
  if (lengths.rank <= 1 && lengths.numel === items) return flatten(lengths);
  return fail(
    "SHAPE",
    `${WHO}: ${name} must have a length for each of ${items} items, not ${formatShape(lengths.shape)}`,
  );
}

/** As int32 [N, 1]. A kernel checks that none is past `most`, so they need not be read. */
function bounded(name: string, lengths: Value, most: number): Value {
  const place = `the ${name} of ${WHO}, which may be from 0 to ${most}`;
  return checkedIn(place, () => indexSelect(positions(lengths.backend, most + 1), 0, unsqueeze(lengths, 1)));
}

/** Targets that follow one another, as rows. The longest sets the result's shape, so the lengths are read. */
function asRows(joined: Value, lengths: Value): Value {
  const counts = toNumbers(WHO, lengths);
  const total = counts.reduce((a, b) => a + b, 0);
  if (total !== joined.numel || counts.some((count) => count < 0)) {
    fail(
      "SHAPE",
      `${WHO}: targetLengths must not be negative, and add up to the ${joined.numel} targets, not ${total}`,
    );
  }
  const width = counts.reduce((a, b) => Math.max(a, b), 0);
  const places = new Int32Array(counts.length * width);
  let next = 0;
  for (const [item, count] of counts.entries()) for (let i = 0; i < count; i++) places[item * width + i] = next++;
  return indexSelect(joined, 0, constant(joined.backend, "int32", [counts.length, width], places));
}

/** `x` [N, states], with each state's element moved on by `count` states. */
function shifted(x: Value, count: number, filler: number): Value {
  return narrow(padConstant(x, [0, count], [0, 0], filler), 1, 0, x.shape[1]);
}

/** For `logs` [T, N, C], `targets` [N, S] and lengths of [N, 1], the logarithm of each target's probability. */
function logLikelihoods(logs: Value, targets: Value, steps: Value, counts: Value, blank: number): Value {
  const { backend, dtype } = logs;
  const [frames, items] = logs.shape;
  const labels = where(lt(positions(backend, targets.shape[1]), counts), targets, blank);
  // The states are the labels, with a blank before, between and after them.
  const states = padConstant(flatten(stack([fullLike(labels, blank), labels], 2), 1), [0, 0], [0, 1], blank);
  // A path may skip the blank between two labels that differ.
  const skipCost = cast(where(eq(states, shifted(states, 2, blank)), NEVER, 0), dtype);
  const isRunning = lt(positions(backend, frames, 3), steps);
  const picked = checkedIn(`the targets of ${WHO}`, () => gather(logs, 2, expand(states, [frames, ...states.shape])));
  const [emissions, running] = [clamp(where(isRunning, picked, 0), NEVER), isRunning].map((x) => unbind(x, 0));

  let paths = padConstant(full(backend, { dtype, shape: [items, 1] }, 0), [0, 0], [0, states.shape[1] - 1], NEVER);
  for (const [frame, emission] of emissions.entries()) {
    paths = framed(() => {
      const arriving = stack([paths, shifted(paths, 1, NEVER), add(shifted(paths, 2, NEVER), skipCost)]);
      return where(running[frame], add(logsumexp(arriving, 0), emission), paths);
    });
  }
  // A path ends at the last label or at the blank after it.
  const ends = [paths, shifted(paths, 1, NEVER)].map((each) => gather(each, 1, mul(counts, 2)));
  return squeeze(logsumexp(stack(ends), 0), 1);
}

export function ctcLoss(
  logProbs: Value,
  targets: Value,
  inputLengths: Lengths,
  targetLengths: Lengths,
  { blank = 0, reduction = "mean", zeroInfinity = false }: CtcSettings,
): Value {
  const { rank, dtype } = checkFloat(WHO, logProbs);
  if (rank !== 2 && rank !== 3) fail("SHAPE", `${WHO}: logProbs must be [T, N, C] or [T, C], not ${logProbs}`);
  const logs = widened(rank === 3 ? logProbs : unsqueeze(logProbs, 1));
  const [frames, items, classes] = logs.shape;
  if (checkInteger(WHO, "blank", blank, 0) >= classes)
    fail("INDEX", `${WHO}: blank ${blank} is not one of ${classes} classes`);
  checkChoice(WHO, "reduction", reduction, ["mean", "sum", "none"]);
  checkChoice(WHO, "zeroInfinity", zeroInfinity, [true, false]);
  const labels = asIndices(WHO, targets);
  const lengths = lengthsOf("targetLengths", targetLengths, logs);
  const rows = labels.rank !== 1 ? labels : rank === 2 ? unsqueeze(labels, 0) : asRows(labels, lengths);
  if (rows.rank !== 2 || rows.shape[0] !== items) {
    fail("SHAPE", `${WHO}: the targets of ${items} items must be [${items}, S] or one vector, not ${targets}`);
  }
  const steps = bounded("inputLengths", lengthsOf("inputLengths", inputLengths, logs), frames);
  const counts = bounded("targetLengths", lengths, rows.shape[1]);

  const costs = neg(logLikelihoods(logs, rows, steps, counts, blank));
  const losses = where(gt(costs, -NEVER / 2), zeroInfinity ? 0 : Infinity, costs);
  if (reduction === "none") return cast(reshape(losses, logProbs.shape.slice(1, -1)), dtype);
  return cast(reduction === "sum" ? sum(losses) : mean(div(losses, clamp(flatten(counts), 1))), dtype);
}
