import assert from "node:assert/strict";
import { test } from "node:test";
import { grad } from "../../../dist/autograd/derivatives.js";
import { setRequiresGrad } from "../../../dist/core/history.js";
import { gelu, hardswish, sigmoid, silu } from "../../../dist/ops/activation.js";
import { full } from "../../../dist/ops/copy.js";
import { fromHost, toHost } from "../../../dist/ops/transfer.js";
import { cos, erf, exp, expm1, log, log1p, sin, tanh } from "../../../dist/ops/unary.js";
import { profile } from "../../../dist/profile.js";
import { onEachBuild } from "../../support/devices.js";
import { range, sample } from "./support.js";

/** The series e^(-x²) Σ 2ᵏ x²ᵏ⁺¹ / (2k + 1)!!, whose terms all have one sign. */
function exactErf(x) {
  if (Math.abs(x) > 6) return Math.sign(x);
  let sum = x;
  for (let k = 1, term = x; Math.abs(term) > 1e-18 * Math.abs(sum); k++) {
    term *= (2 * x * x) / (2 * k + 1);
    sum += term;
  }
  return (sum * 2 * Math.exp(-x * x)) / Math.sqrt(Math.PI);
}

const exactSigmoid = (x) => 1 / (1 + Math.exp(-x));

const density = (x) => Math.exp((-x * x) / 2) / Math.sqrt(2 * Math.PI);

const POINTS = Float32Array.from([
  ...[0, -0, 1, -1, Infinity, -Infinity, Number.NaN, 88.72, 88.73, -86.9, 8192, 1e-45, 3.4e38],
  // Every exponent and sign.
  ...new Float32Array(Uint32Array.from(range(16384), (i) => i * 262147).buffer),
  ...[1, 5, 90, 8192].flatMap((spread) => [...sample([8000], { spread }).data]),
  ...range(5215).map((quarterTurns) => (quarterTurns * Math.PI) / 2),
]);

const ofResult = (bound) => (_x, exact) => bound * Math.abs(exact);
const ofInput = (bound) => (x) => bound * Math.abs(x);

/** The bounds that assembly/simd/math.ts states. */
const FUNCTIONS = {
  exp: [exp, Math.exp, ofResult(2.5e-7)],
  expm1: [expm1, Math.expm1, ofResult(2.5e-7)],
  log: [log, Math.log, ofResult(2e-7)],
  log1p: [log1p, Math.log1p, ofResult(2e-7)],
  tanh: [tanh, Math.tanh, ofResult(2.5e-7)],
  erf: [erf, exactErf, ofResult(5e-7)],
  sigmoid: [sigmoid, exactSigmoid, ofResult(3e-7)],
  sin: [sin, Math.sin, ofResult(2.5e-7)],
  cos: [cos, Math.cos, ofResult(2.5e-7)],
  gelu: [gelu, (x) => (x / 2) * (1 + exactErf(x / Math.SQRT2)), ofInput(3e-7)],
  geluTanh: [
    (x) => gelu(x, { approximate: "tanh" }),
    (x) => (x / 2) * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3))),
    ofInput(3e-7),
  ],
  silu: [silu, (x) => x * exactSigmoid(x), ofInput(3e-7)],
  hardswish: [hardswish, (x) => x * Math.min(Math.max(x / 6 + 0.5, 0), 1), ofInput(3e-7)],
};

/** Results below this may be flushed to zero. */
const TINY = 1.7e-38;

for (const [name, [op, reference, allowedError]] of Object.entries(FUNCTIONS)) {
  test(`${name} keeps its error bound, and is exact at zeros, infinities and NaN`, () => {
    onEachBuild((backend) => {
      const { data } = toHost("test", op(fromHost(backend, "float32", [POINTS.length], POINTS)));
      for (const [i, x] of POINTS.entries()) {
        const exact = reference(x);
        if (Object.is(data[i], Math.fround(exact))) continue;
        const isClose =
          x !== 0 && Number.isFinite(x) && Math.abs(data[i] - exact) <= Math.max(allowedError(x, exact), TINY);
        assert.ok(isClose, `${name}(${x}) is ${data[i]}, not ${exact}`);
      }
    });
  });
}

const SLOPES = {
  none: (x) => (1 + exactErf(x / Math.SQRT2)) / 2 + x * density(x),
  tanh(x) {
    const t = Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3));
    return (1 + t + x * (1 - t * t) * Math.sqrt(2 / Math.PI) * (1 + 3 * 0.044715 * x * x)) / 2;
  },
};

for (const [approximate, reference] of Object.entries(SLOPES)) {
  test(`the derivative of gelu, approximated by ${approximate}, is one primitive and keeps its error bound`, () => {
    const points = POINTS.filter((x) => !Number.isFinite(x) || Math.abs(x) < 1e19);
    onEachBuild((backend) => {
      const x = fromHost(backend, "float32", [points.length], points);
      setRequiresGrad(x, true);
      const y = gelu(x, { approximate });
      const gradOutputs = full(backend, x, 1);
      const { result, ops } = profile(() => grad(y, [x], { gradOutputs }));
      assert.match(`${ops.map(({ name }) => name).sort()}`, /^gelu(Tanh)?Slope,mul$/);
      for (const [i, slope] of toHost("test", result[0]).data.entries()) {
        const exact = reference(points[i]);
        assert.ok(
          Object.is(slope, exact) || Math.abs(slope - exact) <= 5e-7,
          `at ${points[i]}: ${slope}, not ${exact}`,
        );
      }
    });
  });
}
