// onnxruntime's tensor: an array in JavaScript's own memory, with its type and dimensions.

import { checkInteger } from "../core/arguments.js";
import { DTYPES } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { storedArrayType, type TypedArray } from "../core/host-array.js";
import { checkShape, formatShape, numel } from "../core/shape.js";
import { type FromImageOptions, pixelsOf, planesOf, type ToImageOptions, toDataUrl, toImageData } from "./image.js";

/** The types that go with a `Tensor`, under onnxruntime's names. */
export declare namespace Tensor {
  /** The array that holds each type of element. Float16 is a Float16Array in engines that have one. */
  interface DataTypeMap {
    float32: Float32Array;
    float64: Float64Array;
    float16: Uint16Array;
    int8: Int8Array;
    uint8: Uint8Array;
    int16: Int16Array;
    uint16: Uint16Array;
    int32: Int32Array;
    uint32: Uint32Array;
    int64: BigInt64Array;
    uint64: BigUint64Array;
    bool: Uint8Array;
    string: string[];
    int4: Int8Array;
    uint4: Uint8Array;
  }
  /** The name of a type of element. */
  type Type = keyof DataTypeMap;
  /** Any array of elements. */
  type DataType = DataTypeMap[Type];
  /** What JavaScript makes of each type of element. */
  type ElementTypeMap = {
    [Name in Type]: DataTypeMap[Name] extends { [index: number]: infer Element }
      ? Name extends "bool"
        ? boolean
        : Element
      : never;
  };
  /** Any element. */
  type ElementType = ElementTypeMap[Type];
  /** Where the elements are: nowhere, once the tensor is disposed. */
  type DataLocation = "none" | "cpu" | "cpu-pinned";
}

/** What a session takes and gives. */
export type OnnxValue = Tensor;

/** Where a value's elements are. */
export type OnnxValueDataLocation = Tensor.DataLocation;

/** The type of the class `Tensor`. */
export type TensorConstructor = typeof Tensor;

/** A tensor whose type of element is known. */
export type TypedTensor<Type extends Tensor.Type> = Tensor<Type>;

type List = readonly (number | bigint | boolean | string)[];
type Elements = TypedArray | Uint8ClampedArray | List;

interface ArrayType {
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): TypedArray;
  from(elements: ArrayLike<unknown>, convert: (element: never) => unknown): TypedArray;
  readonly name: string;
}

const WHO = "Tensor";

function isFourBit(type: string): boolean {
  return type === "int4" || type === "uint4";
}

function arrayTypeOf(type: string): ArrayType {
  const dtype = isFourBit(type) ? "uint8" : DTYPES.find((each) => each === type && each !== "bfloat16");
  if (!dtype) fail("DTYPE", `${WHO}: ${describe(type)} is not a type of tensor`);
  return (dtype === "float16" && Reflect.get(globalThis, "Float16Array")) || storedArrayType(dtype);
}

function typeOf(data: Elements): Tensor.Type {
  if (Array.isArray(data) && typeof data[0] === "string") return "string";
  if (Array.isArray(data) && typeof data[0] === "boolean") return "bool";
  if (data instanceof Uint8ClampedArray) return "uint8";
  const types = [
    "float32",
    "float64",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
  ] as const;
  return (
    types.find((type) => data instanceof arrayTypeOf(type)) ??
    fail("DTYPE", `${WHO}: name the type of ${describe(data)}`)
  );
}

/** An array of the right kind is used as it is, not copied. */
function dataFor(type: Tensor.Type, given: Elements): TypedArray | List {
  if (type === "string") return Array.isArray(given) ? given : fail("DTYPE", `${WHO}: strings come in an array`);
  const arrayType = arrayTypeOf(type);
  if ((given as object) instanceof arrayType) return given as TypedArray;
  if (type === "float16" && given instanceof Uint16Array)
    return new arrayType(given.buffer, given.byteOffset, given.length);
  const holdsBits = isFourBit(type) || (type === "float16" && arrayType.name === "Uint16Array");
  if (Array.isArray(given) ? holdsBits : !(type === "uint8" && given instanceof Uint8ClampedArray)) {
    fail("DTYPE", `${WHO}: ${type} elements come in a ${arrayType.name}, not ${describe(given)}`);
  }
  const isBig = type === "int64" || type === "uint64";
  const toElement = (element: number): number | bigint => {
    if (!isBig) return Number(element);
    return BigInt(typeof element === "number" ? checkInteger(WHO, `an element of ${type}`, element) : element);
  };
  return arrayType.from(given, toElement);
}

function refuseGpu(): never {
  return fail("UNSUPPORTED", `${WHO}: lanewise/ort keeps its tensors in ordinary memory, even for a session on a GPU`);
}

/** The inputs and outputs of an `InferenceSession`. The garbage collector frees them, so `dispose` is optional. */
export class Tensor<Type extends Tensor.Type = Tensor.Type, Data extends Tensor.DataType = Tensor.DataTypeMap[Type]> {
  readonly type: Type;
  readonly dims: readonly number[];
  /** How many elements it has. */
  readonly size: number;
  // Not #private, since frameworks wrap tensors in proxies. The names are onnxruntime's, since a clone shows them.
  private cpuData: Data | undefined;
  private dataLocation: Tensor.DataLocation = "cpu";

  /** Without `dims` it is a vector. */
  constructor(type: Type, data: Tensor.DataTypeMap[Type] | Uint8ClampedArray | List, dims?: readonly number[]);
  /** The type is that of the array. */
  constructor(data: Data | Uint8ClampedArray | readonly string[] | readonly boolean[], dims?: readonly number[]);
  constructor(...args: unknown[]) {
    const [type, given, dims] = typeof args[0] === "string" ? args : [typeOf(args[0] as Elements), ...args];
    const data = dataFor(type as Type, given as Elements);
    this.type = type as Type;
    this.dims = checkShape(WHO, dims === undefined ? [data.length] : dims);
    this.size = numel(this.dims);
    if (data.length !== this.size && !(isFourBit(this.type) && data.length === Math.ceil(this.size / 2))) {
      fail("SHAPE", `${WHO}: ${data.length} elements do not fill ${formatShape(this.dims)}`);
    }
    this.cpuData = data as Data;
    // `structuredClone` and `postMessage` copy a field, but no getter.
    Object.defineProperty(this, "data", { value: data, enumerable: true, configurable: true });
  }

  /** [1, channels, height, width] from pixels, an image or the URL of one. By default RGB from 0 to 1. */
  static async fromImage(
    image: ImageData | ImageBitmap | HTMLImageElement | string,
    options: FromImageOptions = {},
  ): Promise<Tensor<"float32"> | Tensor<"uint8">> {
    const { data, dims } = planesOf(await pixelsOf(image, options), options);
    return data instanceof Float32Array
      ? new Tensor<"float32">("float32", data, dims)
      : new Tensor<"uint8">("uint8", data, dims);
  }

  /** A tensor on this very array. */
  static fromPinnedBuffer<Type extends Exclude<Tensor.Type, "string">>(
    type: Type,
    buffer: Tensor.DataTypeMap[Type],
    dims?: readonly number[],
  ): Tensor<Type> {
    const tensor = new Tensor(type, buffer, dims);
    tensor.dataLocation = "cpu-pinned";
    return tensor;
  }

  /** Throws: no tensor is on a GPU. */
  static fromTexture: (...args: unknown[]) => never = refuseGpu;
  /** Throws: no tensor is on a GPU. */
  static fromGpuBuffer: (...args: unknown[]) => never = refuseGpu;
  /** Throws: no tensor is on a GPU. */
  static fromMLTensor: (...args: unknown[]) => never = refuseGpu;

  /** The elements themselves, in row-major order. */
  get data(): Data {
    return this.cpuData ?? fail("DISPOSED", `${WHO}: the tensor was disposed`);
  }

  get location(): Tensor.DataLocation {
    return this.dataLocation;
  }

  /** Throws: no tensor is on a GPU. */
  get texture(): never {
    return refuseGpu();
  }

  /** Throws: no tensor is on a GPU. */
  get gpuBuffer(): never {
    return refuseGpu();
  }

  /** Throws: no tensor is on a GPU. */
  get mlTensor(): never {
    return refuseGpu();
  }

  /** The same as `data`. */
  async getData(_releaseData?: boolean): Promise<Data> {
    return this.data;
  }

  /** A tensor on the same array. */
  reshape(dims: readonly number[]): Tensor<Type, Data> {
    const tensor = new Tensor<Type, Data>(this.type, this.data as never, dims);
    tensor.dataLocation = this.dataLocation;
    return tensor;
  }

  /** The pixels of an image tensor. By default it is RGB from 0 to 1, as [1, 3, height, width]. */
  toImageData(options: ToImageOptions = {}): ImageData {
    return toImageData(this.data as ArrayLike<number>, this.dims, options);
  }

  /** `toImageData` as the URL of a PNG. */
  toDataURL(options?: ToImageOptions): string {
    return toDataUrl(this.toImageData(options));
  }

  /** Lets go of the array. */
  dispose(): void {
    Reflect.deleteProperty(this, "data");
    this.cpuData = undefined;
    this.dataLocation = "none";
  }
}
