// Running a node of the GPU's on the CPU: at once for small constants, and in its turn for an op that has no shader.

import type { Backend } from "../core/backend.js";
import { releaseAll } from "../core/counted.js";
import { ITEM_SIZE } from "../core/dtype.js";
import { locate } from "../core/errors.js";
import type { Node } from "../core/op.js";
import { Storage } from "../core/storage.js";
import { coversStorage, Value } from "../core/value.js";
import type { GpuBackend } from "./backend.js";
import type { Memory } from "./buffers.js";

/** Runs `node` on copies of its storages, which start as `contents` where it has them. Gives those that it wrote. */
export function runOnCpu(
  cpu: Backend,
  node: Node,
  contents: ReadonlyMap<Storage, Uint8Array>,
): Map<Storage, Uint8Array> {
  const copies = new Map<Storage, Storage>();
  const copyOf = (value: Value): Value => {
    const { storage } = value;
    if (!copies.has(storage)) {
      const bytes = contents.get(storage);
      const copy = new Storage(cpu, bytes?.length ?? storage.bytes);
      copies.set(storage, copy);
      copy.known = storage.known;
      if (bytes) cpu.write(copy, 0, bytes);
    }
    return new Value(copies.get(storage) as Storage, value.dtype, value);
  };
  const bytesOf = (copy: Storage): Uint8Array => {
    const words = new Uint8Array(Math.ceil(copy.bytes / 4) * 4);
    cpu.read(new Value(copy, "uint8", { shape: [copy.bytes], strides: [1], offset: 0 }), words.subarray(0, copy.bytes));
    return words;
  };
  try {
    cpu.run({ ...node, inputs: node.inputs.map((input) => input && copyOf(input)), outputs: node.outputs.map(copyOf) });
    return new Map(node.outputs.map(({ storage }) => [storage, bytesOf(copies.get(storage) as Storage)]));
  } finally {
    releaseAll([...copies.values()]);
  }
}

/** Queues a download of what `node` reads, and an upload of what the CPU makes of it. Later work waits for that. */
export function queueOnCpu({ cpu, queue }: GpuBackend, node: Node, memoryOf: (storage: Storage) => Memory): void {
  const isWhole = (value: Value): boolean =>
    coversStorage(value) && memoryOf(value.storage).bytes === value.numel * ITEM_SIZE[value.dtype];
  const contents = new Map<Storage, Uint8Array>();
  const downloads: Promise<void>[] = [];
  for (const value of [...node.inputs, ...node.outputs.filter((output) => !isWhole(output))]) {
    if (!value || value.storage.known || contents.has(value.storage)) continue;
    const memory = memoryOf(value.storage);
    contents.set(value.storage, new Uint8Array(memory.bytes));
    downloads.push(queue.download([memory], 0, contents.get(value.storage)));
  }
  const results = Promise.all(downloads).then(() => {
    try {
      return runOnCpu(cpu, node, contents);
    } catch (error) {
      throw locate(error, node.place);
    }
  });
  for (const storage of new Set(node.outputs.map((output) => output.storage))) {
    const bytes = results.then((written) => written.get(storage) as Uint8Array);
    // The queue takes the error when it comes to this upload, which may be later than it is thrown.
    bytes.catch(() => undefined);
    memoryOf(storage).mirror = undefined;
    queue.upload(memoryOf(storage), 0, bytes);
  }
}
