const ROUNDING_NOISE =
  "where the transform is 0, the file holds float32 rounding noise of 1.9e-7, and allows only 1e-7";
const FRACTIONAL_SIZE =
  "the file aligns the corners with the size before it is rounded down; Lanewise rounds first, as PyTorch, onnxruntime and the reference evaluator of ONNX 1.24 do";

/** The cases in scope that do not pass, with the reason. */
export const MISSES = {
  test_dft_inverse: ROUNDING_NOISE,
  test_dft_inverse_opset19: ROUNDING_NOISE,
  test_resize_downsample_scales_cubic_align_corners: FRACTIONAL_SIZE,
  test_resize_downsample_scales_linear_align_corners: FRACTIONAL_SIZE,
};
