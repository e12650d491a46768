import * as ort from "../../../dist/node/ort.js";
import { createGpuDevice } from "../../../dist/node/webgpu.js";
import { loadThroughOrt } from "../ort-api.js";

export async function start() {
  ort.registerGpuDevice(await createGpuDevice({ allowSoftware: true }));
  return { isAsync: true, loadModel: (files) => loadThroughOrt(ort, files, "webgpu") };
}
