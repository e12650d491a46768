import { isPlainObject } from "../core/arguments.js";
import { describe } from "../core/errors.js";

function formatOptions(options: Record<string, unknown>): string[] {
  const given = Object.entries(options).filter(([key, value]) => value !== undefined && key !== "device");
  return given.length > 0 ? [`{ ${given.map(([key, value]) => `${key}: ${describe(value)}`).join(", ")} }`] : [];
}

/** A layer's arguments, as they would be typed. */
export function formatArguments(args: readonly unknown[]): string {
  const given = args.filter((argument) => argument !== undefined);
  return given
    .flatMap((argument) => (isPlainObject(argument) ? formatOptions(argument) : describe(argument)))
    .join(", ");
}
