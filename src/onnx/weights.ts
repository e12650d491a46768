// From a model's tensors to constants on a device.

import type { Backend } from "../core/backend.js";
import { fail, locate } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { contiguousStrides } from "../core/layout.js";
import { checkShape, numel } from "../core/shape.js";
import { unownedValue, type Value } from "../core/value.js";
import type { SourceFile } from "../io/source.js";
import { mul } from "../ops/arithmetic.js";
import { full } from "../ops/copy.js";
import { scatter } from "../ops/indexing.js";
import { sum } from "../ops/reduce.js";
import { constant, fromBytes, MOST_KNOWN_ELEMENTS } from "../ops/transfer.js";
import { reshape } from "../ops/view.js";
import { type Model, openExternalFiles, storedPlaceOf } from "./format/file.js";
import type { NodeProto, Span, SparseTensorProto, TensorProto } from "./format/proto.js";
import {
  DataType,
  describeTensor,
  holdsStrings,
  hostTensorOf,
  isFourBit,
  loadedBytesOf,
  loadedDType,
} from "./format/tensor-data.js";
import { allNodes, allTensors } from "./format/walk.js";
import { placeOf } from "./order.js";

/** Every weight passes through one buffer of this size. A new one for each would keep the garbage collector busy. */
const PIECE_BYTES = 2 << 20;

/** The tensors of a model while it loads. It holds a count on each until `release`. */
export class Weights {
  readonly #values = new Map<TensorProto, Value>();

  constructor(readonly backend: Backend) {}

  /** Reads every tensor, the large ones piece by piece, so that no more than one piece is ever held outside. */
  async read(model: Model, file: SourceFile): Promise<void> {
    await openExternalFiles(model, file);
    const piece = new Uint8Array(PIECE_BYTES);
    for (const tensor of allTensors(model)) {
      if (this.#values.has(tensor) || holdsStrings(tensor)) continue;
      await file.slice.renew();
      try {
        const place = await storedPlaceOf(tensor, file);
        if (!place) this.get(tensor);
        else if (isStoredAsLoaded(tensor)) await this.#stream(tensor, place, piece);
        else this.#keep(tensor, { ...tensor, rawData: await place.file.read(place.offset, place.length) });
      } catch (error) {
        const usesIt = ({ input, attribute }: NodeProto): boolean =>
          (tensor.name !== "" && input.includes(tensor.name)) || attribute.some(({ t }) => t === tensor);
        const user = [...allNodes(model.graph.node)].find(usesIt);
        throw locate(error, user && placeOf(user));
      }
    }
  }

  /** Lends the value of a tensor that was read, or of a new one that holds its own elements. */
  get(tensor: TensorProto): Value {
    return this.#values.get(tensor) ?? this.#keep(tensor, tensor);
  }

  /** Gives `tensor`, which need not hold any elements, a value that was computed. */
  set(tensor: TensorProto, value: Value): void {
    value.storage.constant = true;
    value.retain();
    this.forget(tensor);
    this.#values.set(tensor, value);
  }

  /** Lets go of one tensor, so that a weight that is folded into another need not outlive the folding. */
  forget(tensor: TensorProto): void {
    this.#values.get(tensor)?.release();
    this.#values.delete(tensor);
  }

  /** Another holder of the same values. */
  copy(): Weights {
    const copy = new Weights(this.backend);
    for (const [tensor, value] of this.#values) copy.set(tensor, value);
    return copy;
  }

  release(): void {
    for (const value of this.#values.values()) value.release();
    this.#values.clear();
  }

  #keep(key: TensorProto, tensor: TensorProto): Value {
    const bytes = loadedBytesOf(tensor);
    const spec = { dtype: loadedDType(tensor), shape: tensor.dims };
    return framed(() => {
      const value =
        numel(spec.shape) <= MOST_KNOWN_ELEMENTS
          ? constant(this.backend, spec.dtype, spec.shape, hostTensorOf(tensor).data)
          : fromBytes(this.backend, spec, bytes);
      this.set(key, value);
      return value;
    });
  }

  async #stream(
    tensor: TensorProto,
    { file, offset, length }: Span & { file: SourceFile },
    piece: Uint8Array<ArrayBuffer>,
  ): Promise<void> {
    const value = unownedValue(this.backend, { dtype: loadedDType(tensor), shape: tensor.dims });
    this.#values.set(tensor, value);
    let written = 0;
    for await (const chunk of file.chunks(offset, length, describeTensor(tensor), piece)) {
      if (this.backend.disposed) fail("DISPOSED", `${file.label}: the device was disposed while the model loaded`);
      this.backend.write(value.storage, written, chunk);
      written += chunk.length;
    }
    value.storage.constant = true;
  }
}

function isStoredAsLoaded({ dataType, dims }: TensorProto): boolean {
  return numel(dims) > MOST_KNOWN_ELEMENTS && !isFourBit(dataType) && dataType !== DataType.bool;
}

/** A sparse tensor with its zeros filled in. Its indices are flat, or else one row of coordinates for each value. */
export function densified({ values, indices, dims }: SparseTensorProto, load: (tensor: TensorProto) => Value): Value {
  if (!values || !indices) fail("FORMAT", "ONNX: a sparse tensor needs both values and indices");
  const [source, places] = [load(values), load(indices)];
  const shape = checkShape(describeTensor(values), dims);
  const { backend, dtype } = source;
  const strides = constant(backend, "int64", [shape.length], contiguousStrides(shape));
  const flat = places.rank === 2 ? sum(mul(places, strides), 1) : places;
  return reshape(scatter(full(backend, { dtype, shape: [numel(shape)] }, 0), 0, flat, source), shape);
}
