// Compiles against the types of version 0.1.0, casts and all, and so must compile against every later one.
import { compile, type Nested, ones, type Tensor, type TypedArray } from "lanewise";
import { DataLoader, type Dataset, TensorDataset } from "lanewise/data";
import * as nn from "lanewise/nn";
import { loadOnnx } from "lanewise/onnx";

const x = ones([2, 2]);

class Odd extends nn.Module {
  override forward(text: string, count: number, options: { flag: boolean }): [string, number] {
    return [text, options.flag ? count : 0];
  }
}
class Waiting extends nn.Module {
  override async forward(input: Tensor): Promise<{ logits: Tensor }> {
    return { logits: input };
  }
}
class Arrow extends nn.Module {
  override forward = (input: Tensor): Tensor => input;
}
class Generic<Item> extends nn.Module {
  override forward(item: Item): Item {
    return item;
  }
}
class Bare extends nn.Module {}

const modules: nn.Module[] = [
  new Odd(),
  new Waiting(),
  new Arrow(),
  new Generic<number>(),
  new Bare(),
  new nn.LSTM(2, 2),
];
for (const module of modules) {
  const result = module.forward(x as never);
  console.log(result as Tensor, result as [Tensor, Tensor], result as string, module.forward() as number);
  console.log((module as nn.Layer).forward(x), (module as nn.Linear).weight);
}

class Adapter extends nn.Module {
  #scale = 2;
  override forward(input: Tensor): Tensor {
    return input.mul(this.#scale);
  }
}
class Mlp extends nn.Sequential {
  constructor(width: number) {
    super(new nn.Linear(width, width), new nn.ReLU());
  }

  override at(index: number): nn.Layer {
    return super.at(index);
  }
}
let net = new nn.Sequential(new nn.Linear(2, 2), new nn.ReLU());
net[0] = new Adapter();
net.append(new nn.Tanh());
let layer = net.at(0);
layer = net.at(1);
console.log(layer, net.at(0) as Adapter, net.at(2) as nn.Tanh, net[1] as nn.ReLU, [0, 1].map(net.at, net));
const layers: nn.Layer[] = [new nn.ReLU()];
const nets = [net];
nets.push(new Mlp(2), new nn.Sequential(), new nn.Sequential(...layers), new nn.Sequential({ only: new nn.Tanh() }));
net = nets.at(-1) as nn.Sequential;
const list: nn.ModuleList<nn.Layer> = net;

class Heads extends nn.ModuleDict {
  declare first: nn.Linear;

  constructor() {
    super({ first: new nn.Linear(2, 2) });
  }

  protected override extraRepr(): string {
    return "heads";
  }
}
let dict = new nn.ModuleDict({ a: new nn.Linear(2, 2) });
dict = new nn.ModuleDict({ b: new nn.ReLU() });
const dicts: nn.ModuleDict[] = [dict, new Heads(), new nn.ModuleDict()];
console.log((dict as unknown as Record<string, nn.Layer>).b, (dict as nn.ModuleDict & { a: nn.Linear }).a);
console.log(list, dicts, dict instanceof nn.ModuleDict);

let elements = x.dataSync();
elements = new BigInt64Array(1);
const typed: TypedArray = await x.data();
const nested: Nested<number | boolean> = x.toArray();
console.log(elements, typed, nested, x.dataSync() as Float32Array, (await x.data()) as BigInt64Array);
console.log(x.toArray() as number[][], x.toArray() as boolean, x.dataSync(new Float32Array(4)).fill(0));

let set = new TensorDataset(x, x);
set = new TensorDataset(...[x].map((each) => each.neg()));
const dataset: Dataset<Tensor[]> = set;
for await (let batch of new DataLoader(new TensorDataset(x, x))) {
  batch = batch.map((each) => each.neg());
  console.log(dataset, batch as [Tensor, Tensor]);
}

const model = await loadOnnx("model.onnx");
const outputs: Record<string, Tensor> = await model.run({ x });
console.log(outputs, model.runSync({ x }).y as Tensor, compile((y: Tensor) => y.exp(), { maxPlans: 2 })(x));
