const ROUNDING_NOISE =
  "where the transform is 0, the file holds float32 rounding noise of 1.9e-7, and allows only 1e-7";
const FRACTIONAL_SIZE =
  "the file aligns the corners with the size before it is rounded down; Lanewise rounds first, as PyTorch, onnxruntime and the reference evaluator of ONNX 1.24 do";

/** The cases that run and give another result, with the reason. */
export const MISSES = {
  test_dft_inverse: ROUNDING_NOISE,
  test_dft_inverse_opset19: ROUNDING_NOISE,
  test_resize_downsample_scales_cubic_align_corners: FRACTIONAL_SIZE,
  test_resize_downsample_scales_linear_align_corners: FRACTIONAL_SIZE,
};

/** The cases that are refused as unsupported, with the reason. */
export const REFUSALS = [
  [/float8|_e4m3|_e5m2|float4e2m1/i, "8-bit and 4-bit floats are no dtypes"],
  [/int[24](_|$)/i, "4-bit integers work only as weights, and 2-bit ones not at all"],
  [/^test_flexattention(?!.*expanded)/, "the domain ai.onnx.preview"],
  [/^test_(adagrad|adam|momentum|nesterov)/, "the domain ai.onnx.preview.training"],
  [/^test_image_decoder/, "ImageDecoder"],
];

/** The cases whose files hold NumPy's random draws. Only the types and shapes of their results are judged. */
export const RANDOM = /^test_(bernoulli|training_dropout(?!_zero_ratio))/;
