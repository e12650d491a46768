// Checks a model's tensors against its settings, and streams them to a device.

import type { Backend } from "../core/backend.js";
import { releaseAll } from "../core/counted.js";
import { describe, fail } from "../core/errors.js";
import { bytesOf, fromStored, storedArrayType } from "../core/host-array.js";
import { formatShape, numel, type Shape, sameShape } from "../core/shape.js";
import { unownedValue, type Value } from "../core/value.js";
import type { FileTensor } from "../io/gguf.js";
import { byteCount } from "../io/stored.js";
import {
  FLOAT_FORMATS,
  type FloatFormat,
  isFloatFormat,
  isWeightFormat,
  type WeightFormat,
} from "../ops/stored/formats.js";
import type { StoredMatrix } from "../ops/stored/matrix.js";
import { loadedSpec, type MatrixSource, MatrixWriter, type QuantizeTarget } from "../ops/stored/writer.js";
import { type DecoderSettings, type RopeSettings, weightsOf } from "./architecture.js";
import type { Decoder, RopeTables } from "./decoder.js";
import type { ModelDescription } from "./description.js";

/** One of the decoder's weights, and where it is in the files. */
export interface FoundWeight {
  readonly name: string;
  readonly tensor: FileTensor;
  /** Undefined for a vector, which becomes float32. */
  readonly matrix: MatrixSource | undefined;
}

/** In the order of the files. A tensor that is left over is an error too, since it would have changed the results. */
export function findWeights(model: ModelDescription, quantize?: QuantizeTarget): FoundWeight[] {
  const { label, settings, tensors, codec } = model;
  const { heads, keyHeads, headSize, vocabularySize } = settings;
  if (heads % keyHeads !== 0 || headSize % 2 !== 0) {
    fail("FORMAT", `${label}: ${heads} heads of size ${headSize} cannot share ${keyHeads} heads of keys and be turned`);
  }
  const byName = new Map(tensors.map((tensor) => [tensor.name, tensor]));
  const names = new Map<FileTensor, string>();
  for (const { name, shape, isOptional } of weightsOf(settings)) {
    const wanted = model.nameInFile(name);
    const tensor = byName.get(wanted);
    if (tensor) {
      checkTensor(tensor, shape);
      names.set(tensor, name);
    } else if (!isOptional) fail("FORMAT", `${label}: the model lacks the tensor ${describe(wanted)}`);
  }
  if (codec.startIds.some((id) => id >= vocabularySize)) {
    fail("FORMAT", `${label}: a text starts with the token ${codec.startIds}, but the model has ${vocabularySize}`);
  }
  return tensors.map((tensor) => {
    const [rows, depth] = tensor.shape;
    const name =
      names.get(tensor) ??
      fail("UNSUPPORTED", `${tensor.file.label}: ${model.architecture} has no place for ${describe(tensor.name)}`);
    const format = tensor.format as WeightFormat;
    return { name, tensor, matrix: depth === undefined ? undefined : { format, rows, depth, quantize } };
  });
}

function checkTensor({ name, format, shape, file }: FileTensor, expected: Shape): void {
  const subject = `${file.label}: ${describe(name)}`;
  if (!isWeightFormat(format) || (shape.length === 1 && !isFloatFormat(format))) {
    const advice = "use a file such as Q8_0, Q4_K_M, Q4_0 or F16";
    fail("UNSUPPORTED", `${subject} is stored as ${format.toUpperCase()}, which is not supported; ${advice}`);
  }
  if (!sameShape(shape, expected)) {
    fail("FORMAT", `${subject} is ${formatShape(shape)}, but the model's settings make it ${formatShape(expected)}`);
  }
}

export function bytesOnDevice({ tensor, matrix }: FoundWeight): number {
  return byteCount(matrix ? loadedSpec(matrix) : { dtype: "float32", shape: tensor.shape });
}

/** Every value that a decoder holds, each once. */
export function valuesOf({ matrices, vectors, ropeTables, windowRopeTables }: Decoder): Value[] {
  const weights = [...Object.values(matrices).map(({ data }) => data), ...Object.values(vectors)];
  return [...new Set([...weights, ...ropeTables, ...windowRopeTables])];
}

/** The caller owns `valuesOf` the result. `positions` is how many tokens it must be able to tell apart. */
export async function loadDecoder(
  backend: Backend,
  { label, settings, normOffset }: ModelDescription,
  weights: readonly FoundWeight[],
  positions: number,
): Promise<Decoder> {
  const held: Value[] = [];
  const upload = (shape: Shape, elements: Float32Array): Value => {
    const value = unownedValue(backend, { dtype: "float32", shape });
    held.push(value);
    backend.write(value.storage, 0, bytesOf(elements));
    value.storage.constant = true;
    return value;
  };
  try {
    const matrices: Record<string, StoredMatrix> = {};
    const vectors: Record<string, Value> = {};
    let divisors: Float32Array | undefined;
    for (const { name, tensor, matrix } of weights) {
      if (backend.disposed) fail("DISPOSED", `${label}: the device was disposed during the loading`);
      if (matrix) {
        matrices[name] = await readMatrix(backend, tensor, matrix);
        held.push(matrices[name].data);
      } else if (name === "rope_freqs.weight") divisors = await readVector(tensor, 0);
      else
        vectors[name] = upload(tensor.shape, await readVector(tensor, name.endsWith("norm.weight") ? normOffset : 0));
    }

    const tablesOf = (rope: RopeSettings): RopeTables => {
      const angles = anglesOf(settings, rope, divisors, positions);
      const shape = [positions, settings.headSize / 2];
      return [upload(shape, angles.map(Math.cos)), upload(shape, angles.map(Math.sin))];
    };
    const ropeTables = tablesOf(settings.rope);
    const windowRopeTables = settings.windowRope ? tablesOf(settings.windowRope) : ropeTables;
    return { settings, matrices, vectors, ropeTables, windowRopeTables };
  } catch (error) {
    releaseAll(held);
    throw error;
  }
}

async function readMatrix(
  backend: Backend,
  { file, offset, name }: FileTensor,
  source: MatrixSource,
): Promise<StoredMatrix> {
  const writer = new MatrixWriter(file.label, backend, source);
  try {
    for await (const chunk of file.chunks(offset, writer.sourceBytes, describe(name))) writer.write(chunk);
    return writer.finish();
  } catch (error) {
    writer.abandon();
    throw error;
  }
}

async function readVector({ file, offset, name, format, shape }: FileTensor, addend: number): Promise<Float32Array> {
  const dtype = FLOAT_FORMATS[format as FloatFormat];
  const { buffer } = await file.read(offset, byteCount({ dtype, shape }), describe(name));
  const elements = fromStored(dtype, new (storedArrayType(dtype))(buffer, 0, numel(shape))) as Float32Array;
  return elements.map((element) => element + addend);
}

/** [positions, pairs]. They are rounded to float32 at the same steps as when the models were trained. */
function anglesOf(
  { headSize }: DecoderSettings,
  { base, rescale }: RopeSettings,
  divisors: Float32Array | undefined,
  positions: number,
): Float32Array {
  const pairs = headSize / 2;
  const frequencies = new Float32Array(pairs).map(
    (_, pair) => rescale(base ** (-pair / pairs)) / (divisors?.[pair] ?? 1),
  );
  return new Float32Array(positions * pairs).map((_, i) => Math.floor(i / pairs) * frequencies[i % pairs]);
}
