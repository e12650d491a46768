// A command declares its options once, for both the parser and --help.

import { parseArgs } from "node:util";
import { describe } from "../core/errors.js";
import { table } from "./terminal.js";

export interface Option {
  /** What --help calls its value. An option without one is a switch. */
  readonly value?: string;
  readonly short?: string;
  readonly help: string;
}

export interface Command {
  readonly summary: string;
  /** The names of the arguments that come without an option. */
  readonly operands: readonly string[];
  readonly options: Readonly<Record<string, Option>>;
  readonly examples: readonly string[];
  run(line: CommandLine): Promise<Report>;
}

/** A command's result, for programs and for people. */
export interface Report {
  readonly json: unknown;
  readonly lines: readonly string[];
}

/** The command line itself is wrong. */
export class UsageError extends Error {}

const COMMON_OPTIONS: Command["options"] = {
  json: { help: "print the result as JSON" },
  help: { short: "h", help: "print this help" },
};

export const THREADS_OPTION: Option = {
  value: "N",
  short: "t",
  help: "threads to compute on (default: the cores, up to 8)",
};

export class CommandLine {
  readonly operands: readonly string[];
  readonly #values: Readonly<Record<string, (string | boolean)[] | undefined>>;

  constructor(command: Command, args: string[]) {
    const options = Object.entries({ ...command.options, ...COMMON_OPTIONS }).map(([name, { value, short }]) => [
      name,
      { type: value ? "string" : "boolean", multiple: true, ...(short && { short }) },
    ]);
    try {
      const { values, positionals } = parseArgs({ args, options: Object.fromEntries(options), allowPositionals: true });
      this.#values = values as Record<string, string[]>;
      this.operands = positionals;
    } catch (error) {
      throw new UsageError((error as Error).message.replace(/\. To specify a positional.*/s, "").replaceAll("\n", " "));
    }
    if (this.has("help")) return;
    const [given, wanted] = [this.operands.length, command.operands.length];
    if (given < wanted) throw new UsageError(`${command.operands[given]} is missing`);
    if (given > wanted) throw new UsageError(`unexpected argument ${describe(this.operands[wanted])}`);
  }

  has(name: string): boolean {
    return this.#values[name] !== undefined;
  }

  /** The values of an option that may be repeated. */
  all(name: string): string[] {
    return this.#values[name]?.map(String) ?? [];
  }

  text(name: string): string | undefined {
    const values = this.all(name);
    if (values.length > 1) throw new UsageError(`--${name} is given ${values.length} times`);
    return values.at(0);
  }

  choice<Choice extends string>(name: string, choices: readonly Choice[]): Choice | undefined {
    const text = this.text(name);
    if (text === undefined || choices.includes(text as Choice)) return text as Choice | undefined;
    throw new UsageError(`--${name} must be one of ${choices.join(", ")}, not ${describe(text)}`);
  }

  count(name: string): number | undefined {
    const text = this.text(name);
    return text === undefined ? undefined : parseCount(`--${name}`, text);
  }

  number(name: string): number | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    if (text.trim() !== "" && Number.isFinite(Number(text))) return Number(text);
    throw new UsageError(`--${name} must be a number, such as 0.5, not ${describe(text)}`);
  }

  /** Numbers with commas between them. */
  numbers(name: string): number[] | undefined {
    const text = this.text(name);
    const numbers = text?.split(",").map((part) => (part.trim() === "" ? Number.NaN : Number(part)));
    if (numbers === undefined || numbers.every(Number.isFinite)) return numbers;
    throw new UsageError(`--${name} must be a number, or several with commas between them, not ${describe(text)}`);
  }
}

export function parseCount(name: string, text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new UsageError(`${name} must be a whole number from 1 up, not ${describe(text)}`);
}

export function helpOf(name: string, { summary, operands, options, examples }: Command): string[] {
  const rows = Object.entries({ ...options, ...COMMON_OPTIONS }).map(([option, { value, short, help }]) => [
    `${short ? `-${short},` : "   "} --${option} ${value ?? ""}`,
    help,
  ]);
  return [
    summary,
    "",
    `Usage: ${["lanewise", name, ...operands].join(" ")} [options]`,
    "",
    "Options:",
    ...table(rows),
    "",
    "Examples:",
    ...examples.map((example) => `  lanewise ${name} ${example}`.trimEnd()),
  ];
}
