import { bytesOf, fromStored, type HostTensor, hostArrayType, storedArrayType, toStored } from "../core/host-array.js";
import { contiguousStrides, isContiguous } from "../core/layout.js";
import type { Node } from "../core/op.js";
import type { Value } from "../core/value.js";
import type { Pointer } from "./step-code.js";
import type { Steps } from "./steps.js";

function addressOf({ region, offset }: Pointer): number {
  return region.address + offset;
}

function readInput(memory: Uint8Array, { dtype, shape, numel }: Value, pointer: Pointer): HostTensor {
  const stored = new (storedArrayType(dtype))(numel);
  bytesOf(stored).set(memory.subarray(addressOf(pointer), addressOf(pointer) + stored.byteLength));
  return { dtype, shape, data: fromStored(dtype, stored) };
}

function borrow(memory: Uint8Array, { dtype, shape, numel }: Value, pointer: Pointer): HostTensor {
  return { dtype, shape, data: new (storedArrayType(dtype))(memory.buffer, addressOf(pointer), numel) };
}

/** Runs an op's `host` function between steps, on row-major copies or views. */
export function prepareOnHost(steps: Steps, { op, inputs, attrs, outputs }: Node): void {
  const sources = inputs.map((input) => input && steps.at(steps.arranged(input, contiguousStrides(input.shape))));
  const landings = outputs.map((output) =>
    isContiguous(output) ? output : steps.temporary({ dtype: output.dtype, shape: output.shape }),
  );
  const targets = landings.map((landing) => steps.at(landing));

  steps.host((memory) => {
    const read = op.borrowsMemory ? borrow : readInput;
    const operands = inputs.map((input, i) => input && read(memory, input, sources[i] as Pointer));
    if (op.borrowsMemory) {
      const views = outputs.map((output, i) => borrow(memory, output, targets[i]));
      return op.host?.(operands, views, attrs);
    }
    const results = outputs.map(({ dtype, shape, numel }) => ({
      dtype,
      shape,
      data: new (hostArrayType(dtype))(numel),
    }));
    op.host?.(operands, results, attrs);
    results.forEach(({ dtype, data }, i) => {
      if (data.length > 0) memory.set(bytesOf(toStored(dtype, data)), addressOf(targets[i]));
    });
  });
  outputs.forEach((output, i) => {
    if (landings[i] !== output) steps.copy(landings[i], output);
  });
}
