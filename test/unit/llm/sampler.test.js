import assert from "node:assert/strict";
import { test } from "node:test";
import { createSampler } from "../../../dist/llm/sampler.js";

const PROBABILITIES = [0.1, 0.4, 0, 0.05, 0.25, 0.2];
const DRAWS = 4000;

const logits = () => Float32Array.from(PROBABILITIES, (p) => Math.log(p) + 30);

function frequencies(options) {
  const sample = createSampler("chat", { temperature: 1, seed: 1, ...options });
  const counts = PROBABILITIES.map(() => 0);
  for (let i = 0; i < DRAWS; i++) counts[sample(logits(), [])]++;
  return counts.map((count) => count / DRAWS);
}

const CASES = [
  [{}, PROBABILITIES],
  [{ temperature: 0 }, [0, 1, 0, 0, 0, 0]],
  [{ temperature: 0.5 }, PROBABILITIES.map((p) => p * p)],
  [{ topK: 2 }, [0, 0.4, 0, 0, 0.25, 0]],
  [{ topP: 0.7 }, [0, 0.4, 0, 0, 0.25, 0.2]],
  [{ topP: 0 }, [0, 1, 0, 0, 0, 0]],
  [{ minP: 0.2 }, [0.1, 0.4, 0, 0, 0.25, 0.2]],
  // The best two are 76% of the best three.
  [{ topK: 3, topP: 0.7 }, [0, 0.4, 0, 0, 0.25, 0]],
];

for (const [options, odds] of CASES) {
  test(`tokens come as often as ${JSON.stringify(options)} says`, () => {
    const total = odds.reduce((sum, each) => sum + each);
    for (const more of [{}, { topK: 0 }]) {
      frequencies({ ...more, ...options }).forEach((share, id) => {
        assert.ok(Math.abs(share - odds[id] / total) <= (odds[id] && 0.025), `token ${id} has ${share}`);
      });
    }
  });
}

test("topK finds the best of many, in any order", () => {
  for (const logitOf of [(id) => id, (id) => -1 - id, (id) => (id * 377) % 1000]) {
    const all = Float32Array.from({ length: 1000 }, (_, id) => logitOf(id));
    const sample = createSampler("chat", { temperature: 1e6, topK: 7, seed: 2 });
    const drawn = new Set(Array.from({ length: 200 }, () => all[sample(all, [])]));
    assert.deepEqual(Float32Array.from(drawn).sort(), all.toSorted().slice(-7));
  }
});

test("logits that are not finite are an error, not a token", () => {
  for (const options of [{ temperature: 0 }, { topK: 0 }, {}]) {
    for (const broken of [
      [Number.NaN, Number.NaN],
      [1, Number.NaN, 2],
      [1, Infinity],
    ]) {
      assert.throws(() => createSampler("chat", options)(Float32Array.from(broken), []), { message: /not finite/ });
    }
  }
});
