export { type LayerReport, type QuantizationReport, type QuantizeOnnxOptions, quantizeOnnx } from "./quantize-onnx.js";
export {
  dequantize,
  type QuantizationRange,
  type QuantizedOperand,
  type QuantizedTensor,
  quantizedAdd,
  quantizedMatmul,
  quantizedRelu,
  quantizeV2,
  requantizationRange,
  requantize,
} from "./ranged.js";
