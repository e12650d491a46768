import assert from "node:assert/strict";
import { test } from "node:test";
import { mixExperts } from "../../../dist/ops/experts.js";
import { onEachBuild } from "../../support/devices.js";
import { seededRandom } from "../ops/case.js";
import { assertClose, range, sample, total, upload } from "./support.js";

const [EXPERTS, WIDTH, CHOICES] = [8, 3, 2];

test("each token meets its own experts, in at most twice the rows that it needs, however they are chosen", () => {
  const random = seededRandom("experts");
  const routings = [() => EXPERTS - 1, (choice) => choice % EXPERTS, () => Math.floor(EXPERTS * random() ** 2)];
  const [weights, bias] = [sample([EXPERTS, WIDTH, WIDTH]), sample([EXPERTS, WIDTH])];
  onEachBuild((backend) => {
    const layer = {
      weights: { data: upload(backend, weights), rows: WIDTH, depth: WIDTH },
      bias: upload(backend, bias),
    };
    for (const [count, route] of [1, 4, 5, 13, 40].flatMap((count) => routings.map((route) => [count, route]))) {
      const [tokens, shares] = [sample([count, WIDTH]), sample([count, CHOICES])];
      const chosen = { dtype: "int32", shape: shares.shape, data: range(count * CHOICES).map(route) };
      const term = (token, feature, choice) => {
        const row = chosen.data[choice] * WIDTH + feature;
        const product = total(range(WIDTH).map((i) => weights.data[row * WIDTH + i] * tokens.data[token * WIDTH + i]));
        return shares.data[choice] * (product + bias.data[row]);
      };
      const expected = range(count).flatMap((token) =>
        range(WIDTH).map((feature) => total(range(CHOICES).map((i) => term(token, feature, token * CHOICES + i)))),
      );
      const inputs = [tokens, chosen, shares].map((input) => upload(backend, input));
      const mixed = mixExperts(...inputs, EXPERTS, (rows, applyLayer) => {
        const needed = count * CHOICES;
        assert.ok(rows.numel / WIDTH <= (needed > EXPERTS ? 2 * needed : needed), `${rows} for ${needed} choices`);
        return applyLayer(rows, layer);
      });
      assertClose(mixed, expected, `${count} tokens`);
    }
  });
});
