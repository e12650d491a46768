#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { describe, LanewiseError } from "../core/errors.js";
import { bench } from "./bench.js";
import { chat } from "./chat.js";
import { type Command, CommandLine, helpOf, UsageError } from "./command.js";
import { inspect } from "./inspect.js";
import { ops } from "./ops.js";
import { quantize } from "./quantize.js";
import { run } from "./run.js";
import { cache } from "./sources.js";
import { printJson, printLines, table } from "./terminal.js";

const COMMANDS: Readonly<Record<string, Command>> = { run, chat, inspect, bench, quantize, ops, cache };
const EXIT = { success: 0, failure: 1, usage: 2 };

function overview(): string[] {
  return [
    "Usage: lanewise COMMAND [options]",
    "",
    ...table(Object.entries(COMMANDS).map(([name, { summary }]) => [name, summary])),
    "",
    "lanewise COMMAND --help gives a command's options, and lanewise --version the version.",
    "The exit code is 0 for success, 1 for a failure and 2 for a wrong command line.",
  ];
}

async function perform(name: string, args: string[]): Promise<void> {
  if (["--help", "-h", "help"].includes(name))
    return args.length > 0 ? perform(args[0], ["--help"]) : printLines(overview());
  if (["--version", "-v"].includes(name)) {
    return printLines([JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8")).version]);
  }
  if (!Object.hasOwn(COMMANDS, name)) {
    throw new UsageError(`there is no command ${describe(name)}; there are ${Object.keys(COMMANDS).join(", ")}`);
  }
  const line = new CommandLine(COMMANDS[name], args);
  if (line.has("help")) return printLines(helpOf(name, COMMANDS[name]));
  const report = await COMMANDS[name].run(line);
  return line.has("json") ? printJson(report.json) : printLines(report.lines);
}

async function main([name, ...args]: string[]): Promise<number> {
  if (name === undefined) {
    printLines(overview(), process.stderr);
    return EXIT.usage;
  }
  try {
    await perform(name, args);
    return EXIT.success;
  } catch (error) {
    const isUsage = error instanceof UsageError;
    if (!isUsage && !(error instanceof LanewiseError)) throw error;
    const advice = isUsage ? [`See lanewise ${Object.hasOwn(COMMANDS, name) ? `${name} ` : ""}--help.`] : [];
    printLines([`lanewise: ${error.message}`, ...advice], process.stderr);
    if (args.includes("--json")) printJson({ error: { code: isUsage ? "USAGE" : error.code, message: error.message } });
    return isUsage ? EXIT.usage : EXIT.failure;
  }
}

// A reader such as `head` may close the pipe once it has seen enough.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});
process.exitCode = await main(process.argv.slice(2));
