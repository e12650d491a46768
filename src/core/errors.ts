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

/** The ten frames that a stack usually has can all be the engine's own, and the line that matters is the caller's. */
const FURTHER_FRAMES = 60;

/** Every failure that Lanewise reports. The device keeps working after one. */
export class LanewiseError extends Error {
  override readonly name = "LanewiseError";
  readonly code: ErrorCode;
  /** If a model needs other files that were not found, their names as `externalData` takes them. */
  declare readonly missingFiles?: readonly string[];

  constructor(code: ErrorCode, message: string, options?: ErrorOptions & { missingFiles?: readonly string[] }) {
    const usual = Error.stackTraceLimit;
    // Reflect.set does not throw where the built-in objects are frozen.
    if (usual) Reflect.set(Error, "stackTraceLimit", usual + FURTHER_FRAMES);
    super(message, options);
    if (usual) Reflect.set(Error, "stackTraceLimit", usual);
    this.code = code;
    if (options?.missingFiles) this.missingFiles = options.missingFiles;
  }
}

/** Throws. Messages read "who: what is wrong: the values". */
export function fail(code: ErrorCode, message: string, cause?: unknown): never {
  throw new LanewiseError(code, message, cause === undefined ? undefined : { cause });
}

/** A copy of `error`, which others may hold too, with another message. Its stack still starts where the fault was. */
export function reworded(error: LanewiseError, message: string): LanewiseError {
  // As options, an error gives its own cause and missing files.
  const copy = new LanewiseError(error.code, message, error);
  copy.stack = error.stack?.replace(error.message, () => message);
  return copy;
}

/** `error` under the name of the function that the user called, which may be built from ops with other names. */
export function attribute(error: unknown, who: string): unknown {
  if (!(error instanceof LanewiseError)) return error;
  const [inner] = error.message.split(/\W/, 1);
  if (inner.toLowerCase() === who.toLowerCase()) return error;
  // "add_" and "conv2d" say all that "add" and "conv" do.
  const isImplied = who.startsWith(inner) && error.message[inner.length] === ":";
  return reworded(error, isImplied ? who + error.message.slice(inner.length) : `${who}: ${error.message}`);
}

/** `error` with its place added, as in `..., in node "/fc/Gemm"`. Errors that are not ours pass unchanged. */
export function locate(error: unknown, place: string | undefined): unknown {
  if (!(error instanceof LanewiseError) || place === undefined) return error;
  return reworded(error, `${error.message}, in ${place}`);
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
