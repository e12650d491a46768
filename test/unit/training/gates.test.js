// The fused gates against the cells written out in plain ops. layers.test.js has PyTorch's values.
import assert from "node:assert/strict";
import { test } from "node:test";
import { grad, profile, stack, zeros } from "lanewise";
import * as nn from "lanewise/nn";
import { gruCell } from "../../../dist/ops/recurrent.js";
import { call } from "../../../dist/tensor.js";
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

const SIZES = [
  [1, 1, "float32"],
  [3, 8, "float32"],
  [150, 31, "float32"],
  [2, 3, "float64"],
];

for (const [batch, size, dtype] of SIZES) {
  test(`an LSTM on ${batch} items of ${size} ${dtype} units: the output and two derivatives`, () =>
    inEachForm(({ device, own, prepare }) => {
      const lstm = own(new nn.LSTM(2, size, { device, dtype }));
      const x = wave([2, batch, 2], 0, device).mul(3).to(dtype).requiresGrad_();
      const actual = prepare(() => withDerivatives(lstm.forward(x)[0], x))();
      for (const [order, expected] of withDerivatives(writtenOut(lstm, x), x).entries()) {
        assertClose([...actual[order].dataSync()], [...expected.dataSync()], `derivative ${order}`, 1e-5);
      }
    }));
}

/** A step as ONNX's specification writes it, with the gates in PyTorch's order. */
function gruWrittenOut([projected, hidden, weight, bias], resetsFirst) {
  const [inputs, weights, biases] = [projected.chunk(3, 1), weight.chunk(3), bias.chunk(3)];
  const recall = (state, gate) => nn.linear(state, weights[gate], biases[gate]);
  const [reset, update] = [0, 1].map((gate) => inputs[gate].add(recall(hidden, gate)).sigmoid());
  const fresh = inputs[2].add(resetsFirst ? recall(reset.mul(hidden), 2) : reset.mul(recall(hidden, 2))).tanh();
  return update.neg().add(1).mul(fresh).add(update.mul(hidden));
}

function gruFused(operands, resetsFirst) {
  const step = (projected, hidden, weight, bias) => gruCell(weight, bias, { resetsFirst })(projected, [hidden])[0];
  return call("GRU", step, ...operands);
}

for (const [batch, size, dtype] of SIZES) {
  test(`a GRU on ${batch} items of ${size} ${dtype} units, in both forms: the output and every derivative`, () =>
    inEachForm(({ device, prepare }) => {
      const shapes = [[batch, 3 * size], [batch, size], [3 * size, size], [3 * size]];
      const operands = shapes.map((shape, phase) => wave(shape, phase, device).to(dtype).requiresGrad_());
      for (const resetsFirst of [false, true]) {
        const resultsOf = (step) => {
          const firsts = grad(step(operands, resetsFirst).square().sum(), operands);
          return [...firsts, ...withDerivatives(step(operands, resetsFirst), operands[1])];
        };
        const actual = prepare(() => resultsOf(gruFused))();
        for (const [i, expected] of resultsOf(gruWrittenOut).entries()) {
          assertClose([...actual[i].dataSync()], [...expected.dataSync()], `result ${i}, ${resetsFirst}`, 1e-5);
        }
      }
    }));
}

test("a step's gates are one kernel each way", () =>
  inEachForm(({ device, own, prepare }) => {
    const x = wave([3, 2, 2], 0, device).requiresGrad_();
    const [lstm, gru] = [nn.LSTM, nn.GRU].map((Layer) => own(new Layer(2, 4, { device })));
    const run = prepare((x) => grad(lstm.forward(x)[0].add(gru.forward(x)[0]).square().sum(), x));
    run(x);
    const calls = Object.fromEntries(profile(() => run(x)).ops.map(({ name, calls }) => [name, calls]));
    for (const name of ["lstmGates", "lstmGatesBackward", "gruGates", "gruGatesBackward"]) assert.equal(calls[name], 3);
  }));
