import assert from "node:assert/strict";
import { test } from "node:test";
import { compile as compileForever, grad, keep, manualSeed, noGrad, rand, scope } from "lanewise";
import { SGD } from "lanewise/optim";
import { testBackend } from "../../support/devices.js";
import { assertClose, device, leakless, of, wave } from "./support.js";

const check = (name, body) => test(name, leakless(body));
const leaf = (data) => of(data, { requiresGrad: true });

/** `fn`, counting its calls in `.calls`. */
function counted(fn) {
  const wrapper = (...args) => {
    wrapper.calls++;
    return fn(...args);
  };
  wrapper.calls = 0;
  return wrapper;
}

check("each shape, dtype, layout, other argument and grad mode is captured once", (compile) => {
  const fn = counted(({ x }, factor) => ({ scaled: [x.mul(factor)], factor }));
  const run = compile(fn);
  const square = of([
    [1, 2],
    [3, 4],
  ]);
  for (let round = 0; round < 2; round++) {
    assert.deepEqual(run({ x: of([1, 2]) }, 2).scaled[0].toArray(), [2, 4]);
    assert.deepEqual(run({ x: square.select(0, 1) }, 2).scaled[0].toArray(), [6, 8]);
    assert.deepEqual(run({ x: square.select(1, 1) }, 2).scaled[0].toArray(), [4, 8]);
    assert.deepEqual(run({ x: of([1, 2, 3]) }, 2).scaled[0].toArray(), [2, 4, 6]);
    assert.equal(run({ x: of([1, 2], { dtype: "int32" }) }, 2).scaled[0].dtype, "int32");
    assert.equal(run({ x: of([1, 2]) }, 3).factor, 3);
    noGrad(() => run({ x: of([1, 2]) }, 2));
  }
  assert.equal(fn.calls, 6);
});

check("the plan that was used longest ago goes first", (compile) => {
  const fn = counted((x) => x.neg());
  const run = compile(fn, { maxPlans: 2 });
  const captures = [1, 2, 1, 3, 1, 2].map((size) => run(wave([size])) && fn.calls);
  assert.deepEqual(captures, [1, 2, 2, 3, 3, 4]);
});

check("results are fresh, and a result that is a view of an argument is one", (compile) => {
  const run = compile((x) => [of([1, 2]), x.select(0, 1)]);
  const x = of([5, 6]);
  const [constant, view] = run(x);
  constant.zero_();
  view.fill_(9);
  assert.deepEqual(run(x)[0].toArray(), [1, 2]);
  assert.deepEqual(x.toArray(), [5, 9]);
});

check("a weight that changes after the capture is seen, though its packed copy was kept", (compile) => {
  const [x, w] = [wave([24, 40]), wave([40, 48], 1)];
  const run = compile((input) => input.matmul(w));
  const overwrite = compile(() => void w.mul_(-2));
  for (const change of [() => {}, () => w.copy_(wave([40, 48], 2)), () => w.copy_(w.neg().dataSync()), overwrite]) {
    change();
    assertClose(run(x), x.double().matmul(w.double()).float());
  }
});

test("a compiled function holds a weight only in its packed form, until something else needs it", () => {
  const own = testBackend().device;
  const weight = rand([256, 256], { device: own });
  const [x, elements] = [rand([9, 256], { device: own }), weight.dataSync()];
  const copies = () => Math.round(own.memory().liveBytes / elements.byteLength);
  const run = compileForever((input) => noGrad(() => input.matmul(weight)));
  const copiesAfterRun = () => {
    run(x).dispose();
    return copies();
  };
  assert.equal(copiesAfterRun(), 1);
  assert.deepEqual(weight.dataSync(), elements);
  assert.equal(copies(), 2);
  assert.equal(copiesAfterRun(), 1);

  // A weight that is written between all the calls is not unpacked each time.
  const counts = Array.from({ length: 40 }, () => {
    weight.neg_();
    return copiesAfterRun();
  });
  assert.ok(counts.filter((count) => count === 1).length <= 6, `${counts}`);
  for (let call = 0; call < 64; call++) copiesAfterRun();
  run.dispose();
  assert.equal(copies(), 1);
  assert.deepEqual(weight.dataSync(), elements);
  assert.equal(copies(), 1);
  own.dispose();
});

test("each replay draws the numbers that eager code would", () => {
  const draw = () => rand([5], { device });
  const run = compileForever(draw);
  const sequenceOf = (fn) => {
    manualSeed(3);
    return scope(() => [fn().toArray(), fn().toArray()]);
  };
  const [first, second] = sequenceOf(run);
  assert.deepEqual([first, second], sequenceOf(draw));
  assert.notDeepEqual(first, second);
  run.dispose();
});

check("gradients gather over calls until they are cleared", (compile) => {
  const w = leaf([1, 2]);
  const fn = counted((x) => w.mul(x).sum().backward());
  const run = compile(fn);
  for (const x of [1, 10, 100]) run(of([x, 2 * x]));
  assert.deepEqual(w.grad.toArray(), [111, 222]);
  w.grad = null;
  run(of([3, 4]));
  assert.deepEqual(w.grad.toArray(), [3, 4]);
  assert.equal(fn.calls, 2);
});

check("an argument that is a leaf gets its own gradient", (compile) => {
  const fn = counted((x) => x.square().sum().backward());
  const run = compile(fn);
  const [a, b] = [leaf([1, 2]), leaf([3, 4])];
  for (const x of [a, b, b]) run(x);
  assert.deepEqual([...a.grad.toArray(), ...b.grad.toArray()], [2, 4, 12, 16]);
  assert.equal(fn.calls, 2);
});

check("backward inside reaches what an argument was computed from", (compile) => {
  const w = leaf([1, 2]);
  const run = compile((h) => {
    h.square().sum().backward();
    return w.grad.clone();
  });
  assert.deepEqual(run(w.mul(3)).toArray(), [18, 36]);
  assert.deepEqual(run(w.mul(1)).toArray(), [20, 40]);
});

check("an argument that the function also closes over is one tensor", (compile) => {
  const w = leaf([2]);
  const run = compile((x) => grad(x.mul(w).sum(), x)[0]);
  assert.deepEqual(
    [leaf([5]), w, leaf([7])].map((x) => run(x).item()),
    [2, 4, 2],
  );
});

check("backward outside goes through the results of each call", (compile) => {
  const [w, x] = [leaf([3]), leaf([2])];
  const fn = counted((h) => h.mul(w).square());
  const run = compile(fn);
  // (2wx)² + (5wx)² = 29 w² x²
  run(x.mul(2))
    .add(run(x.mul(5)))
    .backward();
  assert.deepEqual([w.grad.item(), x.grad.item()], [29 * 2 * 3 * 4, 29 * 9 * 2 * 2]);
  assert.equal(fn.calls, 1);
});

check("a gradient that was recorded with createGraph can be differentiated after the call", (compile) => {
  const w = leaf([2]);
  const run = compile((x) => w.square().mul(x).backward({ createGraph: true }));
  for (const x of [3, 5]) {
    run(of([x]));
    assert.deepEqual([w.grad.item(), grad(w.grad, w)[0].item()], [4 * x, 2 * x]);
    w.grad = null;
  }
});

check("a group that an optimizer gets after the capture is updated too", (compile) => {
  const [a, b] = [leaf([0]), leaf([0])];
  const optimizer = new SGD([a], { lr: 1 });
  const step = compile(() => {
    optimizer.zeroGrad();
    a.add(b).backward();
    optimizer.step();
  });
  step();
  step();
  optimizer.addParamGroup({ params: [b], lr: 4 });
  step();
  optimizer.dispose();
  assert.deepEqual([a.item(), b.item()], [-3, -4]);
});

check("autograd's errors hold across a replay", (compile) => {
  const w = leaf([3]);
  const step = compile(() => {
    const loss = w.square().sum();
    loss.backward();
    return loss;
  });
  assert.throws(() => step().backward(), { code: "AUTOGRAD", message: /already ran/ });
  assert.throws(() => compile(() => w.exp().detach().zero_() && w.exp().mul_(2))().backward(), { code: "AUTOGRAD" });
  const saved = w.square();
  compile(() => void noGrad(() => w.add_(1)))();
  assert.throws(() => saved.backward(), { code: "AUTOGRAD", message: /overwritten/ });
});

check("freezing a captured tensor, or disposing of it, is seen", (compile) => {
  const [a, b] = [leaf([1]), leaf([2])];
  const run = compile(() => {
    a.grad = b.grad = null;
    a.mul(b).backward();
  });
  run();
  b.requiresGrad = false;
  run();
  b.requiresGrad = true;
  assert.deepEqual([a.grad.item(), b.grad], [2, null]);
  b.dispose();
  assert.throws(run, { code: "DISPOSED" });
});

check("freezing and thawing between calls, as a GAN does, costs no new plan", (compile) => {
  const [a, b] = [leaf([3]), leaf([5])];
  const fn = counted(() => {
    a.grad = b.grad = null;
    a.mul(b).backward();
  });
  const run = compile(fn);
  for (const requires of [true, false, true, false, true]) {
    b.requiresGrad = requires;
    run();
    assert.deepEqual([a.grad.item(), b.grad?.item()], [5, requires ? 3 : undefined]);
  }
  assert.equal(fn.calls, 2);
});

check("freezing and thawing inside the function is repeated by each call", (compile) => {
  const [a, b] = [of([3]), leaf([5])];
  const turnOf = (learner, other) =>
    counted(() => {
      learner.requiresGrad_(true);
      other.requiresGrad_(false);
      a.mul(b).backward();
    });
  const fns = [turnOf(a, b), turnOf(b, a)];
  const [first, second] = fns.map((fn) => compile(fn));
  for (const round of [1, 2, 3, 4]) {
    first();
    assert.deepEqual([a.requiresGrad, b.requiresGrad], [true, false]);
    second();
    assert.deepEqual([a.requiresGrad, b.requiresGrad], [false, true]);
    assert.deepEqual([a.grad.item(), b.grad.item()], [5 * round, 3 * round]);
  }
  // One plan makes the gradient, and one adds to it.
  assert.deepEqual([fns[0].calls, fns[1].calls], [2, 2]);
  assert.throws(() => compile(() => a.requiresGrad_().item())(), { code: "TRACE" });
  assert.equal(a.requiresGrad, false);
});

check("a leaf that the function makes of its argument has its gradient afterwards", (compile) => {
  const differentiate = (x) => {
    x.requiresGrad_().square().sum().backward();
    return x;
  };
  const [inPlace, detached] = [compile(differentiate), compile((x) => differentiate(x.detach()))];
  for (const element of [1, 2]) {
    const x = of([element]);
    assert.deepEqual([detached(x).grad.item(), x.requiresGrad], [2 * element, false]);
    inPlace(x);
    assert.deepEqual([x.grad.item(), x.requiresGrad], [2 * element, true]);
  }
});

check("autograd follows a write to a result into whatever shares its memory", (compile) => {
  const w = leaf([1, 2]);
  const ofArgument = compile((h) => [h, h.narrow(0, 0, 1)]);
  const ofResult = compile((h) => ofArgument(h.clone()));
  for (const run of [ofArgument, ofResult, ofArgument, ofResult]) {
    w.grad = null;
    const [whole, part] = run(w.mul(2));
    part.mul_(3);
    whole.sum().backward();
    assert.deepEqual(w.grad.toArray(), [6, 2]);
  }
  assert.throws(() => compile(() => w.flatten())().zero_(), { code: "AUTOGRAD", message: /a leaf/ });
});

check("a write that would give an outside tensor a new history is refused", (compile) => {
  const [w, cache] = [leaf([2]), of([0, 0])];
  const refused = { code: "TRACE", message: /comes from outside .* noGrad/ };
  assert.throws(() => compile(() => void cache.narrow(0, 0, 1).add_(w))(), refused);
  assert.throws(() => compile((x) => void x.copy_(w))(cache), refused);
  assert.throws(() => compile((h) => void h.mul_(3))(w.neg()), refused);
  assert.throws(() => compile((x) => void x.mul_(3))(w), { code: "AUTOGRAD" });
  assert.deepEqual([cache.toArray(), cache.requiresGrad], [[0, 0], false]);
  noGrad(() => compile(() => void cache.add_(w))());
  assert.deepEqual(cache.toArray(), [2, 2]);
});

check("a change to an array or object among the arguments is refused", (compile) => {
  const refused = { code: "TRACE", message: /changed an array or object/ };
  const advance = compile((state) => {
    state.h = state.h.neg();
  });
  assert.throws(() => advance({ h: of([1]) }), refused);
  assert.throws(() => compile((past, x) => past.push(x))([], of([1])), refused);
  assert.throws(() => compile((state) => state.step++)({ step: 0 }), refused);
});

check("a typed array among the arguments is compared element by element", (compile) => {
  const run = compile((elements) => of(elements).reciprocal());
  assert.deepEqual(
    [0, -0, 2].map((element) => run(Float32Array.of(element)).item()),
    [Infinity, -Infinity, 0.5],
  );
});

check("a compiled function inside another becomes part of it", (compile) => {
  const inner = compile((x) => x.add(1));
  const outer = compile((x) => inner(x.mul(2)).neg());
  assert.deepEqual(outer(of([1, 2])).toArray(), [-3, -5]);
  assert.deepEqual(outer.plan.ops, ["chain"]);
});

check("a failed capture has no effect, and says what to do", (compile) => {
  const total = of([0]);
  const reads = compile((x) => total.add_(x).item());
  assert.throws(() => reads(of([1])), { code: "TRACE", message: /item: .*Return the tensor and read it after/ });
  assert.equal(total.item(), 0);

  let kept;
  const keeps = compile((x) => {
    kept = keep(x.neg());
  });
  assert.throws(() => keeps(of([1])), { code: "TRACE", message: /kept a tensor/ });
  assert.throws(() => kept.item(), { code: "TRACE" });
  kept.dispose();
});

check("an error in a replay leaves the function usable", (compile) => {
  const table = of([10, 20]);
  const run = compile((i) => table.indexSelect(0, i));
  const at = (i) => run(of([i], { dtype: "int64" })).item();
  assert.throws(() => at(2), { code: "INDEX" });
  assert.equal(at(1), 20);
});

check("misuse is named", (compile) => {
  assert.throws(() => compile(async () => {}), { code: "ARGUMENT", message: /not async/ });
  assert.throws(() => compile(() => Promise.resolve())(), { code: "ARGUMENT", message: /async/ });
  assert.throws(() => compile(() => {}, { rewrite: false }), { code: "ARGUMENT", message: /unknown option/ });
  const circle = [];
  circle.push(circle);
  assert.throws(() => compile(() => {})(circle), { code: "LIMIT" });

  const other = testBackend().device;
  assert.throws(() => compile((a, b) => [a.neg(), b.neg()])(of([1]), of([1]).to(other)), { code: "DEVICE" });
  const run = compile((x) => x);
  run.dispose();
  assert.throws(() => run(of([1])), { code: "DISPOSED" });
});

check("a warmed-up call allocates only its outputs", (compile) => {
  const w = wave([64, 64]);
  const run = compile((x) => x.matmul(w).softmax(-1).matmul(w).sum(0));
  const x = wave([512, 64]);
  run(x);
  const { liveBytes } = device.memory();
  const output = run(x);
  const { liveBytes: withOutput, peakBytes } = device.memory();
  output.dispose();
  assert.equal(device.memory().liveBytes, liveBytes);
  assert.ok(withOutput - liveBytes < 1024);
  for (let call = 0; call < 20; call++) run(x).dispose();
  assert.equal(device.memory().peakBytes, peakBytes);
});

check("a chain of 10,000 nodes is planned without recursion", (compile) => {
  const run = compile((x) => {
    let y = x;
    for (let i = 0; i < 5000; i++) y = y.add(1).flip(0);
    return y;
  });
  assert.deepEqual(run(of([1, 2])).toArray(), [5001, 5002]);
  assert.ok(run.plan.arenaBytes <= 256);
});
