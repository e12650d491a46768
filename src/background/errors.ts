// Errors between threads. A structured clone would lose the class and the code.

import { type ErrorCode, LanewiseError } from "../core/errors.js";

/** An error, or anything else that was thrown or given as a cause. */
export type PackedError =
  | { readonly value: unknown }
  | {
      readonly name: string;
      readonly message: string;
      readonly isDomException: boolean;
      /** Such as `code`, or a system error's `errno` and `path`. */
      readonly fields: Record<string, unknown>;
      readonly cause: PackedError | undefined;
    };

const BUILT_IN_ERRORS = [RangeError, ReferenceError, SyntaxError, TypeError, URIError];

function isSimple(value: unknown): boolean {
  return Array.isArray(value) ? value.every(isSimple) : Object(value) !== value && typeof value !== "symbol";
}

export function packError(error: unknown): PackedError {
  if (!(error instanceof Error)) return { value: isSimple(error) ? error : String(error) };
  return {
    name: error.name,
    message: error.message,
    isDomException: error instanceof DOMException,
    fields: Object.fromEntries(Object.entries(error).filter(([, value]) => isSimple(value))),
    cause: error.cause === undefined ? undefined : packError(error.cause),
  };
}

/** The stack is that of this call, since the worker's has none of the user's lines. */
export function unpackError(packed: PackedError): unknown {
  if ("value" in packed) return packed.value;
  const { name, message, fields, cause } = packed;
  if (packed.isDomException) return new DOMException(message, name);
  const options = cause && { cause: unpackError(cause) };
  const error =
    name === "LanewiseError"
      ? new LanewiseError(fields.code as ErrorCode, message, options)
      : new (BUILT_IN_ERRORS.find((type) => type.name === name) ?? Error)(message, options);
  return Object.assign(error, fields, error.name === name ? {} : { name });
}
