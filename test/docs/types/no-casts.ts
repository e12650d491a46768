// What strict TypeScript can say with no cast. Each expected error shows that a type is no looser than it should be.
import { ones, type Tensor } from "lanewise";
import { DataLoader, TensorDataset } from "lanewise/data";
import * as nn from "lanewise/nn";
import { loadOnnx } from "lanewise/onnx";

const x = ones([2, 2]);

export function twice(module: nn.Module): Tensor {
  const [outputs] = module.forward<[Tensor, Tensor]>(x, null);
  // @ts-expect-error: a tensor has no such method.
  module.forward(x).misspelt();
  return module.forward(module.forward(outputs).relu());
}

const heads = new nn.ModuleDict({ classes: new nn.Linear(2, 3), sequence: new nn.GRU(2, 2) });
heads.sequence.forward(heads.classes.forward(x).add(heads.classes.weight))[0].sum();
// @ts-expect-error: there is no such field.
heads.boxes;

const net = new nn.Sequential(new nn.Linear(2, 2), new nn.ReLU(), new nn.BatchNorm1d(2));
net.at(0).weight.add(net.at(-1).forward(x));
net.at(2).runningMean?.sum();
// @ts-expect-error: ReLU has no weight.
net.at(1).weight;

const floats: Float32Array = x.dataSync();
const rows: number[][] = x.toArray();
x.dataSync<Float32Array>().reduce((a, b) => a + b, floats.length + rows.length);
(await x.data<BigInt64Array>()).map((id) => id + 1n);
(await x.toArrayAsync<number[][]>()).flat().map(Math.abs);
// @ts-expect-error: no dtype gives strings.
x.toArray<string[]>();

for await (const [images, labels] of new DataLoader(new TensorDataset<[Tensor, Tensor]>(x, x))) images.add(labels);

const model = await loadOnnx("model.onnx");
const { logits } = await model.run<{ logits: Tensor }>({ x });
logits.add(model.runSync<{ logits: Tensor }>({ x }).logits);
