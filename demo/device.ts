// The visitor's choice of where the panels compute.

import type { DeviceInfo } from "lanewise";
import { counted, element, find } from "./dom.ts";

/** These are options of both loaders in `lanewise/background`. */
export type DeviceChoice = { device: "wasm"; threads: number } | { device: "webgpu"; allowSoftware: true };

const MOST_THREADS = 8;

const deviceField = find(document, "#device", HTMLSelectElement);
const threadsField = find(document, "#threads", HTMLSelectElement);

export function chosenDevice(): DeviceChoice {
  if (deviceField.value === "webgpu") return { device: "webgpu", allowSoftware: true };
  return { device: "wasm", threads: Number(threadsField.value) };
}

/** What made a result, as in "on 2 threads". */
export function describeDevice({ adapter, threads }: DeviceInfo): string {
  return adapter === undefined ? `on ${counted(threads, "thread")}` : `on the GPU (${adapter})`;
}

function gpuNote(adapter: GPUAdapter | null | undefined): string {
  if (!isSecureContext) return "The GPU is not available, since this page was not served over https.";
  if (!navigator.gpu) return "The GPU is not available, since this browser has no WebGPU.";
  if (!adapter) return "The GPU is not available, since this browser found none that it supports.";
  if (adapter.info.isFallbackAdapter) return "This browser only imitates a GPU in software, so the CPU is faster.";
  return "Large models may be faster on the GPU, and small ones on the CPU.";
}

export async function setUpDeviceChoice(): Promise<void> {
  const most = crossOriginIsolated ? Math.min(navigator.hardwareConcurrency, MOST_THREADS) : 1;
  threadsField.append(...Array.from({ length: most }, (_, index) => element("option", {}, `${most - index}`)));
  deviceField.onchange = () => {
    threadsField.disabled = deviceField.value === "webgpu";
  };

  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  find(deviceField, "[value=webgpu]", HTMLOptionElement).disabled = !adapter;
  const threadsNote = crossOriginIsolated ? "" : " The site that serves this page allows it only one thread.";
  find(document, "#device-note", HTMLElement).textContent = gpuNote(adapter) + threadsNote;
}
