// The device that a command computes on.

import type { Device } from "../core/device.js";
import { fail } from "../core/errors.js";
import { init } from "../device.js";
import { Tensor } from "../tensor.js";
import { createGpuDevice, type GpuDeviceOptions } from "../webgpu/index.js";
import { type CommandLine, type Option, THREADS_OPTION } from "./command.js";
import { note } from "./terminal.js";

const DEVICES = ["wasm", "webgpu"] as const;

/** In a variable, so that the compiler does not look for this optional package. */
const DAWN = "webgpu";

export const DEVICE_OPTIONS: Readonly<Record<string, Option>> = {
  device: { value: DEVICES.join("|"), help: "where to compute (default: wasm); webgpu needs the package of that name" },
  threads: THREADS_OPTION,
};

/** The default device is set up either way, since inputs are read on it. */
export async function openDevice(line: CommandLine): Promise<Device> {
  const wanted = line.choice("device", DEVICES);
  const cpu = await init({ threads: line.count("threads") });
  if (wanted !== "webgpu") return cpu;
  const dawn: { create(flags: string[]): GpuDeviceOptions["gpu"] } = await import(DAWN).catch((error) =>
    fail("UNSUPPORTED", `--device webgpu needs the package ${DAWN}; run "npm install ${DAWN}"`, error),
  );
  // Whoever asks for the GPU by name gets the adapter that there is, and a note if it is a slow one.
  const device = await createGpuDevice({ gpu: dawn.create([]), allowSoftware: true });
  for (const text of device.info.notes) note(text);
  return device;
}

/** The same values by name, with each tensor on `device`. */
export async function movedTo<Moved>(device: Device, values: Record<string, Moved>): Promise<Record<string, Moved>> {
  const move = async (value: unknown): Promise<unknown> => {
    if (Array.isArray(value)) return Promise.all(value.map(move));
    return value instanceof Tensor ? value.toAsync(device) : value;
  };
  return Object.fromEntries(
    await Promise.all(Object.entries(values).map(async ([name, value]) => [name, await move(value)])),
  );
}
