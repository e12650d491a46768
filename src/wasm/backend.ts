import type { Executable, Program } from "../core/backend.js";
import { Device, type DeviceInfo, type MemoryStats } from "../core/device.js";
import { ITEM_SIZE } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import type { Inputs, Node, Op } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";
import { SharedArena } from "./arena.js";
import { primitiveBinding } from "./bindings/elementwise.js";
import { allBindings } from "./bindings/index.js";
import { routineBinding } from "./bindings/linalg.js";
import type { Block } from "./block.js";
import { WasmExecutable } from "./executable.js";
import { Heap, PAGE_BYTES } from "./heap.js";
import { prepareOnHost } from "./host-fallback.js";
import { type InstanceOptions, KernelInstance } from "./instance.js";
import { Machine } from "./machine.js";
import { PlannedSteps } from "./planned-steps.js";
import { PreparedCache } from "./prepared.js";
import type { Binding, Settings, Steps, StepTarget } from "./steps.js";
import { workersNeedEventLoop } from "./workers.js";

export interface WasmOptions extends InstanceOptions {
  readonly winograd: boolean;
  readonly guardArena?: boolean;
}

/** What a disposed device lets go of, so that its memory can be collected while its tensors are still about. */
interface Parts {
  readonly machine: Machine;
  readonly arena: SharedArena;
  readonly prepared: PreparedCache;
}

/** Ends the workers of a device that nobody can reach, since they would hold its memory for ever. */
const forgottenDevices = /* @__PURE__ */ new FinalizationRegistry(({ kernels }: KernelInstance) =>
  kernels.stopWorkers(),
);

export class WasmBackend implements StepTarget {
  readonly device: Device = new Device(this);
  readonly maxBytes: number;
  settings: Settings;
  tensors = 0;
  #parts: Parts | undefined;
  /** The instance, or once that is let go of, a copy of its `info`. */
  #described: { readonly info: DeviceInfo };
  readonly #bindings = new Map<Op, Binding>(allBindings().map((binding) => [binding.op, binding]));

  constructor(options: WasmOptions) {
    const instance = KernelInstance.for(options);
    const { linear, kernels, threads, int8Dot, info } = instance;
    const machine = new Machine(this, new Heap(linear.memory, kernels, linear.pageLimit), instance);
    this.#parts = { machine, arena: new SharedArena(machine.heap), prepared: new PreparedCache(machine) };
    this.#described = instance;
    this.maxBytes = linear.pageLimit * PAGE_BYTES;
    const relaxed = info.kernels === "relaxed-simd";
    this.settings = { threads, relaxed, winograd: options.winograd, int8Dot, guardArena: options.guardArena };
    if (threads > 1) forgottenDevices.register(this, instance, this);
  }

  get info(): DeviceInfo {
    return this.#described.info;
  }

  /** The device, once even synchronous code can count on its threads. */
  async ready(): Promise<Device> {
    if (workersNeedEventLoop()) await this.#live.machine.instance.startWorkers();
    return this.device;
  }

  get disposed(): boolean {
    return this.#parts === undefined;
  }

  get #live(): Parts {
    return this.#parts ?? fail("DISPOSED", "the device was disposed");
  }

  free(storage: Storage): void {
    this.#parts?.machine.free(storage.memory as Block);
  }

  write(storage: Storage, offset: number, bytes: Uint8Array): void {
    const { machine } = this.#live;
    const { address } = machine.blockOf(storage);
    machine.heap.bytes.set(bytes, address + offset);
  }

  canRead(): boolean {
    return true;
  }

  view(value: Value, length = value.numel * ITEM_SIZE[value.dtype]): Uint8Array {
    const { machine } = this.#live;
    const start = machine.blockOf(value.storage).address + value.offset * ITEM_SIZE[value.dtype];
    return machine.heap.bytes.subarray(start, start + length);
  }

  read(value: Value, into: Uint8Array): void {
    into.set(this.view(value, into.length));
  }

  async readAsync(value: Value, into: Uint8Array): Promise<void> {
    this.read(value, into);
  }

  settle(): undefined {
    // Nothing is queued: a fault is thrown by the call that ran its kernel.
  }

  #bindingOf(op: Op): Binding | undefined {
    if (op.elementwise && !this.#bindings.has(op)) this.#bindings.set(op, primitiveBinding(op));
    if (op.matrixRoutine && !this.#bindings.has(op)) this.#bindings.set(op, routineBinding(op));
    return this.#bindings.get(op);
  }

  #hasKernel(op: Op, inputs: Inputs, attrs: unknown): boolean {
    const binding = this.#bindingOf(op);
    return binding !== undefined && (binding.supports?.(inputs, attrs) ?? true);
  }

  supports(op: Op, inputs: Inputs, attrs: unknown): boolean {
    return op.host !== undefined || this.#hasKernel(op, inputs, attrs);
  }

  refuse(op: Op, inputs: Inputs): never {
    const dtypes = inputs.flatMap((input) => input?.dtype ?? []);
    return fail("DTYPE", `${op.name}: not supported for ${dtypes.join(", ")}`);
  }

  leavesDevice(): boolean {
    return false;
  }

  prepare(steps: Steps, node: Node): void {
    if (node.outputs.every(isEmpty)) return;
    if (node.op.host && !this.#hasKernel(node.op, node.inputs, node.attrs)) prepareOnHost(steps, node);
    else (this.#bindingOf(node.op) as Binding).prepare(steps, node);
  }

  run(node: Node): void {
    this.#live.machine.runNow((steps) => this.prepare(steps, node), node);
  }

  compile(program: Program): Executable {
    const { machine, arena, prepared } = this.#live;
    return new WasmExecutable(machine, arena, program, new PlannedSteps(this, machine, prepared, program));
  }

  memory(): MemoryStats {
    const { liveBytes, peakBytes, reservedBytes } = this.#live.machine.heap;
    return { liveBytes, peakBytes, reservedBytes, tensors: this.tensors };
  }

  dispose(): void {
    if (!this.#parts) return;
    const { heap, instance } = this.#parts.machine;
    heap.isClosed = true;
    instance.release();
    this.#parts = undefined;
    this.#described = { info: instance.info };
    forgottenDevices.unregister(this);
  }
}

function isEmpty(value: Value): boolean {
  return value.numel === 0;
}
