/** What kind of failure a `LanewiseError` is. The codes are stable; the messages are not. */
export type ErrorCode =
  | "SHAPE"
  | "DTYPE"
  | "ARGUMENT"
  | "INDEX"
  | "DISPOSED"
  | "DEVICE"
  | "AUTOGRAD"
  | "TRACE"
  | "OUT_OF_MEMORY"
  | "UNSUPPORTED"
  | "FORMAT"
  | "IO"
  | "LIMIT";

/** Every failure that Lanewise reports. The device keeps working after one. */
export class LanewiseError extends Error {
  override readonly name = "LanewiseError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** Throws. Messages read "who: what is wrong: the values". */
export function fail(code: ErrorCode, message: string, cause?: unknown): never {
  throw new LanewiseError(code, message, cause === undefined ? undefined : { cause });
}

/** `error` with its place added, as in `..., in node "/fc/Gemm"`. Errors that are not ours pass unchanged. */
export function locate(error: unknown, place: string | undefined): unknown {
  if (!(error instanceof LanewiseError) || place === undefined) return error;
  return new LanewiseError(error.code, `${error.message}, in ${place}`, { cause: error.cause });
}

/** A short description of any argument, for messages. */
export function describe(argument: unknown): string {
  if (typeof argument === "string")
    return JSON.stringify(argument.length > 60 ? `${argument.slice(0, 60)}…` : argument);
  if (typeof argument === "function") return "a function";
  if (typeof argument !== "object" || argument === null) return String(argument);
  if (argument instanceof Promise) return "a promise (is an await missing?)";
  if (!Array.isArray(argument)) return `an instance of ${argument.constructor?.name ?? "Object"}`;
  const isShort = argument.length <= 8 && !argument.some(Array.isArray);
  return isShort ? `[${argument.map(describe).join(", ")}]` : `an array of ${argument.length}`;
}
