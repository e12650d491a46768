// Training and single ops need tensors, so they run in a worker of the page's own. Each job gets a new one, since
// ending a worker stops its job and frees its memory.

import { LanewiseError } from "lanewise";
import { chosenDevice, describeDevice } from "./device.ts";
import type { JobMessage, JobRequest, Updates } from "./worker.ts";
import JobWorker from "./worker.ts?worker&inline";

/** Calls `onUpdate` with all that the job yields, and then says what it ran on. */
export async function runJob<Job extends keyof Updates>(
  job: Job,
  signal: AbortSignal,
  onUpdate: (update: Updates[Job]) => void,
): Promise<string> {
  const worker = new JobWorker();
  return new Promise<string>((resolve, reject) => {
    signal.onabort = () => reject(signal.reason);
    worker.onerror = ({ message }) => reject(new Error(message));
    worker.onmessage = ({ data }: MessageEvent<JobMessage<Updates[Job]>>) => {
      if ("update" in data) onUpdate(data.update);
      else if ("ranOn" in data) resolve(`Done, ${describeDevice(data.ranOn)}.`);
      else reject(data.code ? new LanewiseError(data.code, data.message) : new Error(data.message));
    };
    worker.postMessage({ job, choice: chosenDevice() } satisfies JobRequest);
  }).finally(() => {
    // Updates may already be on their way.
    worker.onmessage = null;
    worker.terminate();
  });
}
