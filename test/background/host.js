// What a case gets from the place where it runs.

/**
 * `relative` and `absolute` name a file of files.js. `countWorkers(wanted)` counts every worker, nested ones too, and
 * waits a while for that number, since workers start and end in their own time. `killWorker` ends the latest from outside.
 */
export function createHost({ folder, url, count, latestWorker }) {
  return {
    relative: (name) => `${folder}/${name}`,
    absolute: (name) => `${url}/${name}`,
    killWorker: () => void latestWorker().terminate(),
    async countWorkers(wanted) {
      for (let tries = 0; tries < 400 && (await count()) !== wanted; tries++) {
        await new Promise((resolve) => setTimeout(resolve, 25));
      }
      return count();
    },
  };
}
