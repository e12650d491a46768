// Seeds at which Lanewise and the reference differ through no fault of Lanewise, each with the reason.
// A change to a generator gives its seeds other cases, so its list must then be made anew.

const SAVED_BY_COPY =
  "The program overwrites what backward needs. Lanewise refuses, and PyTorch happens to have saved a copy.";
const SAVES_INPUT =
  "The program overwrites the input of `reciprocal`, which Lanewise's gradient reads. PyTorch's reads the result.";
const AMPLIFIED_ROUNDING =
  "Norms of nearly constant rows amplify rounding, which the slack misses since a QuantizeLinear absorbs the nudge.";
const STEEP_SOFTMAX =
  "Several attentions in a row are so ill-conditioned that the nudge moves the result by 0.084, and rounding by 0.085.";

export const KNOWN_DIFFERENCES = {
  graph: { 4291: AMPLIFIED_ROUNDING, 7631: STEEP_SOFTMAX },
  program: { 3615: SAVED_BY_COPY, 8505: SAVED_BY_COPY, 13092: SAVES_INPUT, 13981: SAVED_BY_COPY, 14230: SAVED_BY_COPY },
};
