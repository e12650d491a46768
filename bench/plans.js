// What planning gives and costs: arena sizes, a compiled training step beside the eager one, and the time to plan.
import { compile, createDevice, randint, randn, scope, tensor } from "../dist/node/index.js";
import { crossEntropy } from "../dist/node/nn.js";
import { loadOnnx } from "../dist/node/onnx.js";
import { SGD } from "../dist/node/optim.js";
import { ResNet18 } from "../examples/resnet.js";
import { mapValues } from "../test/models/arrays.js";
import { referenceModel } from "../test/models/reference.js";

const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

function describeArena({ arenaBytes, liveBytes }) {
  return `arena ${megabytes(arenaBytes)}, ${(arenaBytes / liveBytes).toFixed(3)} of the most that is live at once`;
}

function fastest(runs, body) {
  const times = Array.from({ length: runs }, () => {
    const start = performance.now();
    scope(() => void body());
    return performance.now() - start;
  });
  return `${Math.min(...times).toFixed(0)} ms`;
}

async function inference(device, script, name) {
  const { path, cases } = referenceModel(script, name);
  const model = await loadOnnx(path, { device });
  const [{ inputs }] = Object.values(cases);
  model.runSync(mapValues(inputs, ({ dtype, shape, data }) => tensor(data, { dtype, shape, device })));
  return describeArena(model.plan);
}

function training(device, prepare) {
  const net = new ResNet18().to(device);
  const optimizer = new SGD(net.parameters(), { lr: 0.01, momentum: 0.9 });
  const step = prepare((x, y) => {
    optimizer.zeroGrad();
    crossEntropy(net.forward(x), y).backward();
    optimizer.step();
  });
  const batch = [randn([16, 3, 224, 224], { device }), randint(0, 1000, [16], { device })];
  const figures = [fastest(3, () => step(...batch)), `peak ${megabytes(device.memory().peakBytes)}`];
  return [...figures, ...(step.plan ? [describeArena(step.plan)] : [])].join(", ");
}

/** A residual chain with five ops to a block, of which the plan keeps two. */
function planning(device, nodes) {
  const [x, w] = [0, 1].map(() => randn([8, 8], { device }));
  const chain = (y) => {
    for (let block = 0; block < nodes / 5; block++) y = y.matmul(w).add(y).tanh().mul(0.5).add(x);
    return y;
  };
  return fastest(7, () => compile(chain)(x));
}

const ROWS = {
  "ResNet-50 inference": (device) => inference(device, "vision_models", "resnet50"),
  "MiniLM inference": (device) => inference(device, "text_models", "minilm"),
  "ResNet-18 step, eager": (device) => training(device, (step) => step),
  "ResNet-18 step, compiled": (device) => training(device, compile),
  "capturing 1,000 nodes": (device) => planning(device, 1000),
  "capturing 10,000 nodes": (device) => planning(device, 10_000),
};

const [filter = ""] = process.argv.slice(2);
for (const [name, measure] of Object.entries(ROWS).filter(([name]) => name.includes(filter))) {
  const device = await createDevice({ threads: 1 });
  console.log(`${name}: ${await measure(device)}`);
  device.dispose();
}
