import { floats, given, op } from "../case.js";

const WIDE = floats([3, 4], { low: -8, high: 8 });
const SHAPES = [WIDE, floats([]), floats([0, 2])];
const NAMES = "relu6 leakyRelu elu selu gelu silu mish softplus logsigmoid hardtanh hardsigmoid hardswish";

export const cases = [
  ...NAMES.split(" ").flatMap((name) => SHAPES.map((x) => op(`nn.${name}`, [x]))),
  ...["elu", "selu", "gelu", "silu", "mish", "softplus", "logsigmoid"].map((name) =>
    op(`nn.${name}`, [given([-200, -30, 30, 200])]),
  ),
  ...["gelu", "silu", "mish", "softplus"].map((name) => op(`nn.${name}`, [floats([5], { dtype: "float64" })])),
  op("nn.logsigmoid", [given([0])]),
  op("nn.relu6", [given([0, 6])], { differences: false }),
  op("nn.leakyRelu", [WIDE, 0.2]),
  op("nn.elu", [WIDE, { alpha: 0.5 }]),
  op("nn.gelu", [WIDE, { approximate: "tanh" }]),
  op("nn.softplus", [WIDE, 2, { threshold: 5 }]),
  op("nn.hardtanh", [WIDE, -3, 2]),
  op("nn.glu", [WIDE]),
  op("nn.glu", [floats([2, 3]), 0]),
  op("nn.prelu", [floats([2, 3, 2]), floats([3])]),
  op("nn.prelu", [floats([4]), floats([1])]),
  op("nn.prelu", [floats([]), floats([])]),
];
