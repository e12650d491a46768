// Attention that never stores its scores, and rotary position embeddings.

import { broadcastStrides } from "../../core/layout.js";
import { numel } from "../../core/shape.js";
import { attentionOp } from "../../ops/attention.js";
import { ropeOp } from "../../ops/rope.js";
import { lanesFor, Shader } from "../shader.js";
import { type KernelEntry, kernel, movesOf } from "./kernel.js";

/** A thread holds its query and its sums in registers, so the heads' widths are part of the shader. */
const WIDEST_HEAD = 256;

/** With fewer queries than this, as in decoding, several threads share the keys of each. */
const BUSY_THREADS = 8192;

/** The first thread of a query counts the sink as one more key. */
const START_AT_SINK = /* wgsl */ `
  if (lane == 0) {
    let sink = sinks(place.y * u.sinkStep);
    peak = maximum_f(peak, sink);
    total = exp_f(sink - peak);
  }`;

/** The queries are the last of the keys that are filled. */
const CUT_TO_LENGTH = /* wgsl */ `
  let given = lengths(place.x * u.lengthStep);
  if (is_below(widen(u.keys), given)) { fault(given, u.keys); } else { filled = i32(given.x); }
  own += filled - u.queries;`;

/** A distance between positions, cut to where it means the same and sums of it fit in 32 bits. */
function bounded(distance = 0): number {
  return Math.min(Math.max(distance, -(2 ** 29)), 2 ** 29);
}

/**
 * Each thread passes over its keys once, and rescales its sums whenever it meets a greater score: the online softmax of
 * Milakov and Gimelshein. The threads of a query then merge their sums in the same way.
 */
const attention = (): KernelEntry =>
  kernel(attentionOp, {
    supports: ([, key, value, , , , generator]) =>
      !generator && key.numel > 0 && Math.max(key.shape[3], value.shape[3]) <= WIDEST_HEAD,
    prepare(steps, { inputs: [query, key, value, mask, lengths, sinks], attrs, outputs: [y] }) {
      const [batch, heads, queries, width] = query.shape;
      const [, groups, keys, valueWidth] = value.shape;
      const [quads, valueQuads] = [Math.ceil(width / 4), Math.ceil(valueWidth / 4)];
      const shader = new Shader();
      for (const [name, operand] of Object.entries({ query, key, value })) {
        shader
          .readQuads(name, operand, operand.strides[3], movesOf(operand, 3))
          .integers({ [`${name}Strides`]: operand.strides });
      }
      shader
        .read({ mask, lengths, sinks })
        .write({ y })
        .integers({ heads, queries, keys, headsInGroup: heads / groups, yStrides: y.strides })
        .integers({ causal: attrs.causal, offset: bounded(attrs.causalOffset), window: bounded(attrs.window) })
        .integers({ zeroesHidden: Boolean(attrs.zeroMaskedRows), zeroesNan: Boolean(attrs.zeroNanRows) })
        .integers({ maskStrides: mask ? broadcastStrides(mask, [batch, heads, queries, keys]) : [] })
        .integers({
          lengthStep: lengths && lengths.numel > 1 ? (movesOf(lengths)[0] ?? 0) : 0,
          sinkStep: sinks?.strides[0] ?? 0,
        })
        .floats({ scale: attrs.scale, softcap: attrs.softcap ?? 0 })
        .acrossTeam("greatest", "f32", "maximum_f(a, b)")
        .acrossTeam("summed", "vec4f", "a + b");
      const inHead = (quad: string): string =>
        width % 4 === 0 ? quad : `select(vec4f(), ${quad}, 4 * i + vec4i(0, 1, 2, 3) < vec4i(${width}))`;
      const maskAt = "mask(dot(vec4i(place.xyz, t), u.maskStrides))";
      const masked = !mask
        ? "score"
        : mask.dtype === "bool"
          ? `select(-infinity(), score, ${maskAt} != 0)`
          : `score + ${maskAt}`;
      const teams = batch * heads * queries;
      const launch = shader.forEachTeam(
        teams,
        lanesFor(Math.min(keys, (8 * BUSY_THREADS) / teams)),
        `
        let place = vec4i(team / u.queries / u.heads, team / u.queries % u.heads, team % u.queries, 0);
        var filled = u.keys;
        var own = place.z + u.offset;
        ${lengths ? CUT_TO_LENGTH : ""}
        let first = select(0, max(own - u.window + 1, 0), u.window > 0);
        let end = select(filled, min(own + 1, filled), u.causal != 0);

        var scaled: array<vec4f, ${quads}>;
        for (var i = 0; i < ${quads}; i++) {
          scaled[i] = u.scale * ${inHead("query4(dot(place, u.queryStrides) + 4 * i * u.queryStep)")};
        }
        var sums: array<vec4f, ${valueQuads}>;
        var peak = -0x1.fffffep127f;
        var total = 0.0;
        ${sinks ? START_AT_SINK : ""}
        for (var t = first + lane; t < end; t += u.lanes) {
          let seen = vec4i(place.x, place.y / u.headsInGroup, t, 0);
          let keyAt = dot(seen, u.keyStrides);
          var products = vec4f();
          for (var i = 0; i < ${quads}; i++) { products += scaled[i] * ${inHead("key4(keyAt + 4 * i * u.keyStep)")}; }
          var score = dot(products, vec4f(1));
          ${attrs.softcap ? "score = u.softcap * tanh_f(score / u.softcap);" : ""}
          score = ${masked};
          let higher = maximum_f(peak, score);
          let kept = exp_f(peak - higher);
          let weight = exp_f(score - higher);
          let valueAt = dot(seen, u.valueStrides);
          for (var i = 0; i < ${valueQuads}; i++) {
            sums[i] = sums[i] * kept + weight * value4(valueAt + 4 * i * u.valueStep);
          }
          total = total * kept + weight;
          peak = higher;
        }

        let share = exp_f(peak - greatest(peak));
        total = summed(vec4f(total * share)).x;
        let isHidden = eq_f(total, 0) != 0;
        let isZero = (isHidden && u.zeroesHidden != 0) || ((isHidden || is_nan(total)) && u.zeroesNan != 0);
        for (var i = 0; i < ${valueQuads}; i++) {
          let mean = select(summed(sums[i] * share) / select(total, nan(), isHidden), vec4f(), isZero);
          for (var j = 0; isReal && lane == 0 && j < min(${valueWidth} - 4 * i, 4); j++) {
            set_y(dot(vec4i(place.xyz, 4 * i + j), u.yStrides), mean[j]);
          }
        }`,
      );
      steps.launch(launch);
    },
  });

const rope = (): KernelEntry =>
  kernel(ropeOp, {
    prepare(steps, { inputs: [x, cosines, sines, positions], attrs: { interleaved }, outputs: [y] }) {
      const [batch, heads, tokens, width] = x.shape;
      const pairs = cosines.shape[cosines.rank - 1];
      // Tables are seen as [B, S or P, pairs].
      const [cosStrides, sinStrides] = [cosines, sines].map((table) => broadcastStrides(table, [batch, tokens, pairs]));
      const shader = new Shader()
        .read({ x, cosines, sines, positions })
        .write({ y })
        .integers({ heads, tokens, width, pairs, interleaved, rows: cosines.shape[0] })
        .integers({ xStrides: x.strides, yStrides: y.strides, cosStrides, sinStrides })
        .integers({ positionStrides: positions ? broadcastStrides(positions, [batch, tokens]) : [] });
      const picked = "checked_index(positions(dot(place.xz, u.positionStrides.xy)), u.rows, false)";
      const launch = shader.forEach(
        numel(x.shape),
        `
        let head = id / u.width;
        let place = vec4i(head / u.heads / u.tokens, head % u.heads, head / u.heads % u.tokens, id % u.width);
        let at = dot(place, u.xStrides);
        var turned = x(at);
        if (place.w < 2 * u.pairs) {
          let row = ${positions ? picked : "place.z"};
          let isSecond = select(place.w >= u.pairs, (place.w & 1) != 0, u.interleaved != 0);
          let entry = vec3i(place.x, row, select(place.w % u.pairs, place.w / 2, u.interleaved != 0));
          let partner = x(at + select(u.pairs, 1, u.interleaved != 0) * select(1, -1, isSecond) * u.xStrides.w);
          turned *= cosines(dot(entry, u.cosStrides.xyz));
          turned += select(-partner, partner, isSecond) * sines(dot(entry, u.sinStrides.xyz));
        }
        set_y(dot(place, u.yStrides), turned);`,
      );
      steps.launch(launch);
    },
  });

export const attentionKernels = (): KernelEntry[] => [attention(), rope()];
