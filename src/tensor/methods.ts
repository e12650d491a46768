// Tensor's methods are split by subject into a chain of abstract classes, which starts here and ends in tensor.ts.

import { checkOptions, isPlainObject } from "../core/arguments.js";
import type { Scalar } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import type { Value } from "../core/value.js";
import type { Public, Tensor } from "../tensor.js";
import { Handle } from "./handle.js";

/** What an elementwise method takes. */
export type Operand = Tensor | Scalar;

/** @internal */
export type PublicArgs<Args extends unknown[]> = NoInfer<{ [I in keyof Args]: Public<Args[I]> }>;

export abstract class Methods extends Handle {
  /** @internal Calls an op on this tensor. */
  abstract derive<Args extends unknown[], Result>(
    who: string,
    op: (x: Value, ...args: Args) => Result,
    ...args: PublicArgs<Args>
  ): Public<Result>;

  /** @internal Calls an op on this tensor, and writes the result over it. */
  abstract update<Args extends unknown[]>(
    who: string,
    op: (x: Value, ...args: Args) => Value,
    ...args: PublicArgs<Args>
  ): this;
}

/** `dim` by position or by name, and then options. */
export type DimAnd<Options, Dim = number> = [dim?: Dim, options?: Options] | [options: Options & { dim?: Dim }];

/** Numbers as one array, or one by one. */
export type Numbers = number[] | [numbers: readonly number[]];

/** @internal */
export function listed(numbers: Numbers): readonly number[] {
  return numbers.length === 1 && Array.isArray(numbers[0]) ? numbers[0] : (numbers as number[]);
}

type KeyOfAny<Union> = Union extends unknown ? keyof Union : never;

/** The options of the form that has only options, which names every argument. */
type Named<Args extends unknown[]> = Extract<Args, [object]>[0];

/**
 * @internal Optional arguments as Python takes them: those in `positional` may come in that order, and any may be
 * named in a trailing object.
 */
export function named<Args extends unknown[]>(
  who: string,
  args: Args,
  positional: readonly (KeyOfAny<Named<Args>> & string)[],
  others: readonly (KeyOfAny<Named<Args>> & string)[] = [],
): Partial<Named<Args>> {
  const count = args.findLastIndex((argument) => argument !== undefined) + 1;
  const byPosition = isPlainObject(args[count - 1]) ? count - 1 : count;
  if (byPosition > positional.length) {
    const keys = [...positional, ...others].join(", ");
    fail("ARGUMENT", `${who}: expected options { ${keys} }, not ${describe(args[positional.length])}`);
  }
  const result: Record<string, unknown> = {};
  for (let i = 0; i < byPosition; i++) if (args[i] !== undefined) result[positional[i]] = args[i];
  if (byPosition === count) return result;
  const unnamed: string[] = [...positional.filter((key) => !(key in result)), ...others];
  return Object.assign(result, checkOptions(who, args[byPosition] as Record<string, unknown>, unnamed));
}
