// Each job has a worker of its own. The page stays responsive, and ending the worker stops the job and frees its memory.

/** Calls `onUpdate` with all that the job yields. `finished` never settles once the job is stopped. */
export function startJob(request, onUpdate) {
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  const stop = () => worker.terminate();
  const finished = new Promise((resolve, reject) => {
    worker.onerror = ({ message }) => reject(new Error(message ?? "The worker could not start."));
    worker.onmessage = ({ data }) => {
      if (data.error) reject(new Error(data.error));
      else if (data.done) resolve();
      else onUpdate(data.update);
    };
  });
  worker.postMessage(request);
  return { stop, finished: finished.finally(stop) };
}
