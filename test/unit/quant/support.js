import { fromHost, toNumbers } from "../../../dist/ops/transfer.js";
import { DotKind } from "../../../dist/wasm/generated/kernels.js";
import { onEachBuild } from "../../support/devices.js";

export const BYTES = ["uint8", "int8"];
export const CODE_RANGES = { uint8: [0, 255], int8: [-128, 127] };

/** Runs `check` with the dot that each build chooses, and with ARM's and older x86's, which the plain build emulates. */
export function onEachDot(check, options) {
  onEachBuild((backend) => {
    check(backend);
    if (backend.settings.relaxed) return;
    for (const int8Dot of [DotKind.Signed, DotKind.Narrow]) {
      backend.settings = { ...backend.settings, int8Dot };
      check(backend);
    }
  }, options);
}

/** A seeded source of test data. An array is `{ dtype, shape, elements }`. */
export class Draws {
  constructor(seed) {
    this.state = seed;
  }

  fraction() {
    this.state = (Math.imul(this.state, 1664525) + 1013904223) >>> 0;
    return this.state / 2 ** 32;
  }

  integer(least, most) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  oneOf(...choices) {
    return choices[this.integer(0, choices.length - 1)];
  }

  array(dtype, shape, element) {
    return { dtype, shape, elements: Array.from({ length: shape.reduce((a, b) => a * b, 1) }, element) };
  }

  codes(dtype, shape) {
    return this.array(dtype, shape, () => this.integer(...CODE_RANGES[dtype]));
  }

  floats(shape, least = -1, most = 1) {
    return this.array("float32", shape, () => Math.fround(least + this.fraction() * (most - least)));
  }
}

export function upload(backend, array) {
  return array && fromHost(backend, array.dtype, array.shape, array.elements);
}

export function filled(backend, dtype, code, shape) {
  return upload(
    backend,
    new Draws(0).array(dtype, shape, () => code),
  );
}

/** The same object, with each array in it on the device. */
export function uploadAll(backend, object) {
  const onDevice = (part) => (part?.elements ? upload(backend, part) : part);
  return object && Object.fromEntries(Object.entries(object).map(([key, part]) => [key, onDevice(part)]));
}

export function read(value) {
  return toNumbers("test", value);
}

export function roundToEven(x) {
  return Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x);
}

/** The code of a number that is already divided by its scale. */
export function codeOf(quotient, zero, { least, most }) {
  return Math.min(Math.max(roundToEven(quotient) + zero, least), most) + 0;
}
