// The fused gates against the LSTM written out in plain ops. layers.test.js has PyTorch's values.
import { test } from "node:test";
import { grad, stack, zeros } from "lanewise";
import * as nn from "lanewise/nn";
import { assertClose, inEachForm, wave } from "./support.js";

function writtenOut(lstm, x) {
  const [inputWeight, hiddenWeight, inputBias, hiddenBias] = lstm.parameters();
  let hidden = zeros([x.size(1), lstm.hiddenSize], { dtype: x.dtype, device: x.device });
  let memory = hidden;
  const outputs = x.unbind(0).map((item) => {
    const sums = nn.linear(item, inputWeight, inputBias).add(nn.linear(hidden, hiddenWeight, hiddenBias));
    const [input, forget, cell, output] = sums.chunk(4, 1);
    memory = forget.sigmoid().mul(memory).add(input.sigmoid().mul(cell.tanh()));
    hidden = output.sigmoid().mul(memory.tanh());
    return hidden;
  });
  return stack(outputs);
}

function withDerivatives(output, x) {
  const [first] = grad(output.square().sum(), x, { createGraph: true });
  return [output, first, ...grad(first.square().sum(), x)].map((result) => result.detach());
}

for (const [batch, size, dtype] of [
  [1, 1, "float32"],
  [3, 8, "float32"],
  [150, 31, "float32"],
  [2, 3, "float64"],
]) {
  test(`${batch} items of ${size} ${dtype} units: the output and two derivatives`, () =>
    inEachForm(({ device, own, prepare }) => {
      const lstm = own(new nn.LSTM(2, size, { device, dtype }));
      const x = wave([2, batch, 2], 0, device).mul(3).to(dtype).requiresGrad_();
      const actual = prepare(() => withDerivatives(lstm.forward(x)[0], x))();
      for (const [order, expected] of withDerivatives(writtenOut(lstm, x), x).entries()) {
        assertClose([...actual[order].dataSync()], [...expected.dataSync()], `derivative ${order}`, 1e-5);
      }
    }));
}
