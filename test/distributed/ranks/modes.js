// For two ranks. The loss is weights·slopes and the rate is 1, so each step subtracts the slopes that arrive.
import assert from "node:assert/strict";
import { cat, tensor, zeros } from "lanewise";
import { DistributedOptimizer } from "lanewise/distributed";
import { Adam, SGD } from "lanewise/optim";
import { group, RUNNERS, report } from "./rank.js";

const byRank = (...choices) => choices[group.rank];
const parameter = (...shape) => zeros(shape, { requiresGrad: true });

/** After each step: how far the four weights have moved, and the bytes that it sent. */
function descend(runner, options, slopes, steps) {
  const weights = [parameter(1), parameter(3)];
  const optimizer = new DistributedOptimizer(new SGD(weights, { lr: 1 }), group, options);
  const step = runner((direction) => {
    optimizer.zeroGrad();
    cat(weights).mul(direction).sum().backward();
    optimizer.step();
  });
  return Array.from({ length: steps }, () => {
    const before = group.bytesSent;
    step(tensor(slopes));
    return [
      cat(weights)
        .toArray()
        .map((weight) => 0 - weight),
      group.bytesSent - before,
    ];
  });
}

for (const runner of Object.values(RUNNERS)) {
  const slopes = byRank([8, 6, 0, 0], [0, 2, 0, -12]);
  assert.deepEqual(descend(runner, {}, slopes, 1), [[[4, 4, 0, -6], 16]]);
  // Alone, each odd length is padded to an even one.
  assert.deepEqual(descend(runner, { bucketBytes: 0 }, slopes, 1), [[[4, 4, 0, -6], 24]]);

  // 2049 is the first integer that float16 lacks, and 257 that bfloat16 does.
  assert.deepEqual(descend(runner, { wireDtype: "float16" }, [2049, 257, 60000, 0], 1), [[[2048, 257, 60000, 0], 8]]);
  assert.deepEqual(descend(runner, { wireDtype: "bfloat16" }, [2049, 257, 2 ** 20, 0], 1), [
    [[2048, 256, 2 ** 20, 0], 8],
  ]);

  // Rank 0 sends 8, then the 6 + 6 that it held back, then 8 + 8. Rank 1 sends -12 each time.
  assert.deepEqual(descend(runner, { topK: 0.25 }, slopes, 3), [
    [[4, 0, 0, -6], 8],
    [[4, 6, 0, -12], 8],
    [[12, 6, 0, -18], 8],
  ]);
  // The 1 that rounding drops is sent with the next step.
  assert.deepEqual(descend(runner, { topK: 0.25, wireDtype: "float16" }, [2049, 0, 0, 0], 2), [
    [[2048, 0, 0, 0], 6],
    [[4098, 0, 0, 0], 6],
  ]);

  assert.deepEqual(descend(runner, { localSteps: 2 }, slopes, 4), [
    [slopes, 0],
    [[8, 8, 0, -12], 16],
    [byRank([16, 14, 0, -12], [8, 10, 0, -24]), 0],
    [[16, 16, 0, -24], 16],
  ]);
}

const wrap = (weights, options, Kind = SGD) => new DistributedOptimizer(new Kind(weights), group, options);
const refuses = (make, message) => assert.throws(make, { name: "LanewiseError", message });
refuses(
  () => wrap([parameter(2), byRank(parameter(2, 3), parameter(3, 2))]),
  /rank 0 has float32\[2, 3\] as parameter 1, but rank 1 has float32\[3, 2\] as parameter 1; build the same model/,
);
refuses(
  () => wrap(byRank([parameter(2)], [parameter(2), parameter(1)])),
  /rank 0 has no further parameter, but rank 1/,
);
refuses(() => wrap([parameter(2)], {}, byRank(SGD, Adam)), /rank 0 has SGD .*, but rank 1 has Adam/);
refuses(() => wrap([parameter(2)], { localSteps: byRank(2, 3) }), /"localSteps":2.*"localSteps":3/);
refuses(() => wrap([parameter(2)], { topK: 0 }), /topK must be above 0/);
refuses(() => wrap([parameter(2)], { topK: 0.1, localSteps: 2 }), /choose one/);
refuses(() => new DistributedOptimizer(new SGD([parameter(2)]), {}), /expected the group/);

const branches = [parameter(2), parameter(2)];
const optimizer = wrap(branches);
branches[group.rank].sum().backward();
refuses(() => optimizer.step(), /rank 0 is averaging the gradients of parameters 0, but rank 1 is .* parameters 1/);
report("checked");
