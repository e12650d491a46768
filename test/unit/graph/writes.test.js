// The order of reads and writes, through views too.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { scope, where } from "lanewise";
import { assertClose, leakless, of, wave } from "./support.js";

for (const rewrites of [true, false]) {
  const sequence = (name, body) =>
    test(
      `${name}, with rewrites ${rewrites ? "on" : "off"}`,
      leakless((compile) => body((fn) => compile(fn, { rewrites }))),
    );

  sequence("a write waits for the write before it", (compile) => {
    const run = compile((x) => {
      const a = x.mul(2).add(1);
      return [a.clone(), a.zero_()];
    });
    for (const x of [1, 5]) {
      const [before, after] = run(of([x]));
      assert.deepEqual([before.toArray(), after.toArray()], [[2 * x + 1], [0]]);
    }
  });

  sequence("a write waits for the read before it", (compile) => {
    const a = of([7, 7]);
    const run = compile(() => {
      a.fill_(1);
      const b = a.add(10);
      a.fill_(2);
      return b.mul(2);
    });
    for (let call = 0; call < 2; call++) {
      assert.deepEqual(run().toArray(), [22, 22]);
      assert.deepEqual(a.toArray(), [2, 2]);
    }
  });

  sequence("a workspace that is cleared twice is cleared each time", (compile) => {
    const [a, w] = [of([1, 2]), of([9, 9])];
    const run = compile(() => {
      for (let round = 0; round < 2; round++) a.add_(w.zero_().add_(a));
    });
    run();
    assert.deepEqual([...a.toArray(), ...w.toArray()], [4, 8, 2, 4]);
    run();
    assert.deepEqual([...a.toArray(), ...w.toArray()], [16, 32, 8, 16]);
  });

  sequence("an update waits for the product that reads the weight", (compile) => {
    const [p, d] = [of([[3]]), of([[1]])];
    const run = compile((x) => {
      const y = x.add(1).matmul(p);
      p.sub_(d);
      return y.relu();
    });
    assert.deepEqual(
      [1, 1, 4].map((x) => run(of([[x]])).item()),
      [6, 4, 5],
    );
    assert.equal(p.item(), 0);
  });
}

const SIZE = 4;

/** Each gives a square of the same size. */
const PURE = [
  (a) => a.transpose(0, 1),
  (a) => a.transpose(0, 1).contiguous(),
  (a) => a.clone(),
  (a) => a.relu(),
  (a) => a.tanh(),
  (a) => a.mul(a.sigmoid()),
  (a) => a.mul(0.5),
  (a) => a.softmax(-1),
  (a) => a.flip(0),
  (a) => a.reshape([-1]).reshape([SIZE, SIZE]),
  (a, b) => a.add(b),
  (a, b) => a.mul(b),
  (a, b) => a.matmul(b),
  (a, b) => a.add(b.select(0, 1)),
  (a, b) => a.sub(b.mean(1, { keepdim: true })),
  (a, b) => where(wave([SIZE, SIZE]).gt(0), a, b),
];

const WRITES = [
  (a) => a.fill_(0.25),
  (a) => a.tanh_(),
  (a) => a.select(1, 2).zero_(),
  (a, b) => a.copy_(b),
  (a, b) => a.add_(b),
  (a, b) => a.mul_(b.transpose(0, 1)),
  (a, b) => a.select(0, 1).sub_(b.select(1, 0)),
  (a, b) => a.narrow(0, 1, 3).copy_(b.narrow(0, 0, 3)),
];

const index = fc.nat(40);
const programs = fc.record({
  steps: fc.array(fc.tuple(fc.nat(PURE.length + WRITES.length - 1), index, index), { maxLength: 16, size: "max" }),
  returned: fc.array(index, { minLength: 1, maxLength: 3 }),
  // For each call, which of the four tensors are the two arguments. The function closes over the last two.
  calls: fc.array(fc.constantFrom([0, 1], [0, 1], [1, 0], [0, 0], [2, 1]), { minLength: 2, maxLength: 3 }),
});

function interpret({ steps, returned }, start) {
  const values = [...start];
  // Recent values are likelier, which makes chains.
  const pick = (i) => values.at(-1 - ((i < 20 ? i % 2 : i) % values.length));
  for (const [op, a, b] of steps) {
    if (op < PURE.length) values.push(PURE[op](pick(a), pick(b)));
    else WRITES[op - PURE.length](pick(a), pick(b));
  }
  return returned.map(pick);
}

test(
  "random programs give the eager results and final states",
  leakless((compile) => {
    const agrees = (program, rewrites) =>
      scope(() => {
        const [eager, replayed] = [0, 1].map(() => [0, 1, 2, 3].map((seed) => wave([SIZE, SIZE], seed)));
        const run = compile((x, y) => interpret(program, [x, y, ...replayed.slice(2)]), { rewrites });
        for (const [x, y] of program.calls) {
          const expected = [...interpret(program, [eager[x], eager[y], ...eager.slice(2)]), ...eager];
          const actual = [...run(replayed[x], replayed[y]), ...replayed];
          for (const [i, each] of expected.entries()) assertClose(actual[i], each, 1e-4, `value ${i}:`);
        }
        run.dispose();
      });
    const numRuns = Number(process.env.PROPERTY_RUNS ?? 400);
    fc.assert(fc.property(fc.noBias(programs), fc.boolean(), agrees), { seed: 4, numRuns });
  }),
);
