// Between the host and a device.

import type { Backend } from "../core/backend.js";
import { type DType, ITEM_SIZE } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import {
  bytesOf,
  fromStored,
  type HostElements,
  type HostTensor,
  storedArrayType,
  toStored,
} from "../core/host-array.js";
import { isContiguous } from "../core/layout.js";
import { foldingConstants, mode, untraced, withoutGradients } from "../core/mode.js";
import { checkLimits, formatShape, numel, type Shape } from "../core/shape.js";
import { allocate, type Spec, type Value } from "../core/value.js";
import { clone, contiguous } from "./copy.js";

export { scalar } from "./copy.js";

/** Enough for any shape, or list of pads or scales. */
export const MOST_KNOWN_ELEMENTS = 32;

/** Whether `value` is a small constant whose elements the host has. */
export function isKnown(value: Value): boolean {
  return value.storage.known !== undefined && value.numel <= MOST_KNOWN_ELEMENTS;
}

function checkCount(shape: Shape, count: number): void {
  checkLimits("tensor", shape);
  if (count !== numel(shape)) fail("SHAPE", `tensor: ${count} elements do not fill ${formatShape(shape)}`);
}

function upload(backend: Backend, spec: Spec, bytes: Uint8Array): Value {
  checkCount(spec.shape, bytes.length / ITEM_SIZE[spec.dtype]);
  const value = allocate(backend, spec);
  backend.write(value.storage, 0, bytes);
  return value;
}

function asTraceSeesIt(value: Value): Value {
  if (!mode.tracer) return value;
  // A replay starts from these elements again, whatever the traced code goes on to write.
  value.storage.constant = true;
  return clone(value);
}

/** A value from its stored bytes, little-endian. */
export function fromBytes(backend: Backend, spec: Spec, bytes: Uint8Array): Value {
  return asTraceSeesIt(upload(backend, spec, bytes));
}

/** A value from row-major elements, converted as by a cast. */
export function fromHost(backend: Backend, dtype: DType, shape: Shape, elements: HostElements): Value {
  return fromBytes(backend, { dtype, shape }, bytesOf(toStored(dtype, elements)));
}

/** A value that is never written. A small one stays on the host until a kernel needs it. */
export function constant(backend: Backend, dtype: DType, shape: Shape, elements: HostElements): Value {
  const stored = toStored(dtype, elements);
  checkCount(shape, stored.length);
  const value = allocate(backend, { dtype, shape });
  value.storage.constant = true;
  if (stored.length > MOST_KNOWN_ELEMENTS) backend.write(value.storage, 0, bytesOf(stored));
  else value.storage.known = { dtype, elements: fromStored(dtype, stored === elements ? stored.slice() : stored) };
  return value;
}

/** The async forms of the synchronous reads that have one. */
const ASYNC_FORMS: Readonly<Record<string, string>> = {
  dataSync: "data()",
  encodeCheckpoint: "encodeCheckpointAsync()",
  item: "itemAsync()",
  toArray: "toArrayAsync()",
  to: "toAsync()",
};

function refuseToRead(who: string): never {
  const reason = "this device can only be read asynchronously";
  if (who in ASYNC_FORMS) fail("DEVICE", `${who}: ${reason}; use await ${ASYNC_FORMS[who]}`);
  return fail("UNSUPPORTED", `${who}: it needs the elements at once, and ${reason}; move them with await toAsync()`);
}

/** Makes the elements of `value` real, and says whether there are any. */
function reveal(who: string, value: Value): boolean {
  if (value.backend.disposed) fail("DISPOSED", `${who}: the tensor's device was disposed`);
  if (value.numel > 0 && !value.storage.constant) mode.tracer?.reveal(who, value);
  return value.numel > 0;
}

function inRowMajorOrder<Result>(value: Value, read: (rowMajor: Value) => Result): Result {
  if (isContiguous(value)) return read(value);
  return framed(() => read(untraced(() => withoutGradients(() => contiguous(value)))));
}

/** Makes the elements of `value` real and refuses them if they cannot be read at once. It says whether there are any. */
function revealNow(who: string, value: Value): boolean {
  if (!reveal(who, value)) return false;
  return value.backend.canRead(value) || refuseToRead(who);
}

/** Fills `into` with the stored bytes of `value`, in row-major order. */
export function readInto(who: string, value: Value, into: Uint8Array): void {
  if (!revealNow(who, value)) return;
  foldingConstants(() => inRowMajorOrder(value, (rowMajor) => value.backend.read(rowMajor, into)));
}

/**
 * For a new value whose shape depends on the elements of `sources`. Its ops run at once and on the CPU, so that
 * `compute` can read what they give. A trace sees only the result, as it does that of `fromBytes`.
 */
export function computeNow(who: string, sources: readonly Value[], compute: (...real: Value[]) => Value): Value {
  // An empty source is not revealed, so in a trace it has no memory for a kernel to point at.
  const real = sources.map((x) => (revealNow(who, x) ? x : constant(x.backend, x.dtype, x.shape, [])));
  return asTraceSeesIt(untraced(() => withoutGradients(() => foldingConstants(() => compute(...real)))));
}

/** As `readInto`, on any device. Like each async read, it takes the elements that `value` has at the call. */
export async function readIntoAsync(who: string, value: Value, into: Uint8Array): Promise<void> {
  if (reveal(who, value)) await inRowMajorOrder(value, (rowMajor) => value.backend.readAsync(rowMajor, into));
}

export function toBytes(who: string, value: Value): Uint8Array<ArrayBuffer> {
  const view = value.backend.view?.bind(value.backend);
  // An array that is made as a copy is not filled with zeros first, which saves a pass over memory.
  if (view && revealNow(who, value)) {
    return foldingConstants(() => inRowMajorOrder(value, (rowMajor) => new Uint8Array(view(rowMajor))));
  }
  const bytes = new Uint8Array(value.numel * ITEM_SIZE[value.dtype]);
  readInto(who, value, bytes);
  return bytes;
}

export async function toBytesAsync(who: string, value: Value): Promise<Uint8Array<ArrayBuffer>> {
  if (value.backend.view && value.backend.canRead(value)) return toBytes(who, value);
  const bytes = new Uint8Array(value.numel * ITEM_SIZE[value.dtype]);
  await readIntoAsync(who, value, bytes);
  return bytes;
}

function hostTensor({ dtype, shape }: Value, bytes: Uint8Array<ArrayBuffer>): HostTensor {
  return { dtype, shape, data: fromStored(dtype, new (storedArrayType(dtype))(bytes.buffer, 0, numel(shape))) };
}

/** A row-major copy. */
export function toHost(who: string, value: Value): HostTensor {
  return hostTensor(value, toBytes(who, value));
}

export async function toHostAsync(who: string, value: Value): Promise<HostTensor> {
  return hostTensor(value, await toBytesAsync(who, value));
}

/** The elements as numbers. Integers past 2^53 are rounded, which suits sizes and "to the end" sentinels. */
export function toNumbers(who: string, value: Value): number[] {
  const { known } = value.storage;
  const isAtHand = known?.dtype === value.dtype && isContiguous(value);
  const elements = isAtHand ? known.elements : toHost(who, value).data;
  const first = isAtHand ? value.offset : 0;
  const numbers: number[] = [];
  for (let i = 0, count = value.numel; i < count; i++) numbers.push(Number(elements[first + i]));
  return numbers;
}

/** A copy on another device, with no history. */
export function toBackend(who: string, value: Value, backend: Backend): Value {
  return fromBytes(backend, { dtype: value.dtype, shape: value.shape }, toBytes(who, value));
}
