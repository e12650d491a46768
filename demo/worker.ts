import { type DeviceInfo, type ErrorCode, init, LanewiseError } from "lanewise";
import { createGpuDevice } from "lanewise/webgpu";
import type { DeviceChoice } from "./device.ts";
import { type KernelRate, timeKernels } from "./jobs/kernels.ts";
import { type TrainingUpdate, train } from "./jobs/training.ts";

/** What each job yields. */
export interface Updates {
  training: TrainingUpdate;
  kernels: KernelRate;
}

export interface JobRequest {
  job: keyof Updates;
  choice: DeviceChoice;
}

export type JobMessage<Update> = { update: Update } | { ranOn: DeviceInfo } | { code?: ErrorCode; message: string };

const JOBS = { training: train, kernels: timeKernels };

const send = (message: JobMessage<unknown>): void => postMessage(message);

self.onmessage = async ({ data: { job, choice } }: MessageEvent<JobRequest>) => {
  try {
    const device = await (choice.device === "wasm"
      ? init({ threads: choice.threads })
      : createGpuDevice({ allowSoftware: choice.allowSoftware }));
    for await (const update of JOBS[job](device)) send({ update });
    send({ ranOn: device.info });
  } catch (error) {
    send({ code: error instanceof LanewiseError ? error.code : undefined, message: String(error) });
  }
};
