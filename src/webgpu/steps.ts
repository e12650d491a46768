// The dispatches that some nodes take. Eager code queues its steps once, and a plan queues its own at every run.

import { locate } from "../core/errors.js";
import { hasStrides, type Layout } from "../core/layout.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import { type Spec, unownedValue, type Value } from "../core/value.js";
import type { GpuBackend } from "./backend.js";
import type { Memory } from "./buffers.js";
import { queueOnCpu } from "./cpu.js";
import { copying } from "./kernels/elementwise.js";
import type { Pipeline } from "./pipelines.js";
import type { ShaderLaunch } from "./shader.js";

interface Step {
  readonly node: Node;
  readonly storages: readonly Storage[];
  /** Absent for a node that runs on the CPU. */
  readonly launch?: Omit<ShaderLaunch, "source"> & { readonly pipeline: Pipeline };
  /** For a copy from `storages[0]` to `storages[1]` that is kept if its source is a constant: the key to keep it by. */
  readonly packing?: string;
}

/** One run's view of the storages. */
export interface Bindings {
  /** The storage that a run is given in place of one of the program's. */
  readonly given: ReadonlyMap<Storage, Storage>;
  /** The temporaries that have memory now. */
  readonly temporaries: Map<Storage, Memory>;
  placeOf(node: Node): string | undefined;
}

export class GpuSteps {
  readonly list: Step[] = [];
  /** For each temporary, the index of the last step that uses it. */
  readonly lastUses = new Map<Storage, number>();
  /** The tables that the steps read. Their owner releases them. */
  readonly tables: Value[] = [];
  #node!: Node;

  constructor(
    readonly backend: GpuBackend,
    temporaries: Iterable<Storage> = [],
  ) {
    for (const storage of temporaries) this.lastUses.set(storage, -1);
  }

  add(node: Node): void {
    if (node.outputs.every((output) => output.numel === 0)) return;
    this.#node = node;
    const kernel = this.backend.kernelFor(node.op, node.inputs, node.attrs);
    if (kernel) kernel.prepare(this, node);
    else this.#push({ node, storages: [...node.inputs, ...node.outputs].flatMap((value) => value?.storage ?? []) });
  }

  launch({ source, ...launch }: ShaderLaunch, packing?: string): void {
    if (launch.workgroups === 0) return;
    const pipeline = this.backend.pipelines.get(source);
    this.#push({ node: this.#node, storages: launch.storages, launch: { ...launch, pipeline }, packing });
  }

  temporary(spec: Spec): Value {
    const value = unownedValue(this.backend, spec);
    this.lastUses.set(value.storage, -1);
    return value;
  }

  /** Numbers that a shader reads, beyond what fits in its uniforms. */
  table(elements: Int32Array | Float32Array): Value {
    const dtype = elements instanceof Int32Array ? "int32" : "float32";
    const value = unownedValue(this.backend, { dtype, shape: [elements.length] });
    this.tables.push(value);
    this.backend.write(value.storage, 0, new Uint8Array(elements.buffer));
    return value;
  }

  /** `value` itself if it has these gapless strides, and otherwise a copy. */
  arranged(value: Value, strides: readonly number[]): Value {
    return hasStrides(value, strides) ? value : this.copied(value, { shape: value.shape, strides });
  }

  /** A copy of `value`, broadcast to a gapless layout. That of a constant is made only once. */
  copied(value: Value, { shape, strides }: Omit<Layout, "offset">): Value {
    const copy = this.temporary({ dtype: value.dtype, shape, strides });
    const packing = `${value} ${value.strides} ${value.offset} ${shape} ${strides}`;
    this.launch(copying(value, copy), value.literal === undefined ? packing : undefined);
    return copy;
  }

  /** Has `fill` write `output` under these gapless strides, through a temporary if it has others. */
  through(output: Value, strides: readonly number[], fill: (target: Value) => void): void {
    const { dtype, shape } = output;
    const target = hasStrides(output, strides) ? output : this.temporary({ dtype, shape, strides });
    fill(target);
    if (target !== output) this.launch(copying(target, output));
  }

  /** Queues the steps from `first` up to `end`. A temporary has a buffer only from its first step to its last. */
  queue(first: number, end: number, bindings: Bindings): void {
    for (let index = first; index < end; index++) {
      const step = this.list[index];
      try {
        this.#queueStep(step, bindings);
      } catch (error) {
        throw locate(error, bindings.placeOf(step.node));
      }
      for (const storage of step.storages) {
        if (this.lastUses.get(storage) === index) this.#drop(storage, bindings);
      }
    }
  }

  /** Ends a run, which may have stopped part of the way. */
  close(bindings: Bindings): void {
    for (const storage of bindings.temporaries.keys()) this.#drop(storage, bindings);
  }

  #drop(storage: Storage, { temporaries }: Bindings): void {
    const memory = temporaries.get(storage);
    temporaries.delete(storage);
    if (memory && !memory.isKept) this.backend.pool.free(memory);
  }

  #push(step: Step): void {
    for (const storage of step.storages) if (this.lastUses.has(storage)) this.lastUses.set(storage, this.list.length);
    this.list.push(step);
  }

  #queueStep({ node, storages, launch, packing }: Step, { given, temporaries, placeOf }: Bindings): void {
    const { backend } = this;
    const memoryOf = (storage: Storage): Memory => {
      if (!this.lastUses.has(storage)) return backend.memoryForShader(given.get(storage) ?? storage);
      const memory = temporaries.get(storage) ?? backend.pool.allocate(storage.bytes);
      temporaries.set(storage, memory);
      return memory;
    };
    if (!launch) {
      queueOnCpu(backend, { ...node, place: placeOf(node) }, memoryOf);
      return;
    }
    if (packing && (given.get(storages[0]) ?? storages[0]).constant) {
      const source = memoryOf(storages[0]);
      source.packed ??= new Map();
      const kept = source.packed.get(packing);
      if (kept && !kept.error) {
        temporaries.set(storages[1], kept);
        return;
      }
      source.packed.set(packing, Object.assign(memoryOf(storages[1]), { isKept: true }));
      if (kept) backend.pool.free(kept);
    }
    const { pipeline, uniforms, workgroups, read, written } = launch;
    const bound = storages.map(memoryOf);
    // A storage that a run is given may be larger than the one that it stands in for.
    const reads = bound.filter((memory, i) => read[i] || memory.bytes > storages[i].bytes);
    const writes = bound.filter((_, i) => written[i]);
    for (const memory of writes) memory.mirror = undefined;
    const place = placeOf(node);
    backend.queue.push({ kind: "dispatch", pipeline, bound, uniforms, workgroups, reads, writes, op: node.op, place });
  }
}
