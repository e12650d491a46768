import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { defaultDevice, init, jit, numpy as np } from "@jax-js/jax";
import { ONNXModel } from "@jax-js/onnx";
import { ModelProtoSchema } from "onnx-buf";
import { mapValues } from "../../../test/models/arrays.js";
import { readBytes } from "../../runner/files.js";

/** The model's bytes with its external data inside, since jax-js reads one file. */
async function wholeModel({ folder, externalData: [dataFile] }) {
  const bytes = await readBytes(`${folder}/model.onnx`);
  if (!dataFile) return bytes;
  const [model, data] = [fromBinary(ModelProtoSchema, bytes), await readBytes(`${folder}/${dataFile}`)];
  for (const tensor of model.graph.initializer.filter(({ externalData }) => externalData.length > 0)) {
    const { offset = 0, length } = Object.fromEntries(
      tensor.externalData.map(({ key, value }) => [key, Number(value)]),
    );
    Object.assign(tensor, { rawData: data.subarray(offset, offset + length), externalData: [], dataLocation: 0 });
  }
  return toBinary(ModelProtoSchema, model);
}

async function loadModel(files) {
  const model = new ONNXModel(await wholeModel(files));
  const compiled = jit(model.run);
  const upload = ({ dtype, shape, data }) =>
    np.array(dtype === "int64" ? Int32Array.from(data, Number) : data, { shape });
  const run = async (inputs) => {
    const reads = Object.entries(compiled(mapValues(inputs, upload))).map(async ([name, y]) => [name, await y.data()]);
    return Object.fromEntries(await Promise.all(reads));
  };
  const dispose = () => {
    compiled.dispose();
    model.dispose();
  };
  return { run, dispose };
}

export async function start() {
  await init("webgpu");
  defaultDevice("webgpu");
  return { isAsync: true, loadModel };
}
