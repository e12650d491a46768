import * as fft from "lanewise/fft";
import { fixed, floats, op } from "../case.js";

const doubles = (...shape) => floats(shape, { dtype: "float64" });
const windowOf = (length) => floats([length], { low: 0.5, high: 1.5, dtype: "float64" });

/** PyTorch's function, on our form of complex numbers. */
function transform(name, args, home = "torch.fft") {
  const input = /^(rfft|stft)/.test(name) ? "x" : "torch.complex(x[..., 0], x[..., 1:].sum(-1))";
  const call = `${home}.${name}(${input}, *args, **options${name === "stft" ? ", return_complex=True" : ""})`;
  const output = /^(irfft|istft)/.test(name) ? call : `torch.view_as_real(${call}.resolve_conj())`;
  return op(`fft.${name}`, args, { torch: `lambda x, *args, **options: ${output}` });
}

export const cases = [
  ...["fft", "ifft", "irfft"].flatMap((name) => [
    transform(name, [floats([2, 8, 2])]),
    transform(name, [doubles(5, 2, 2), { dim: 0, norm: "ortho" }]),
    transform(name, [doubles(3, 2), { n: 7, norm: "forward" }]),
    transform(name, [doubles(6, 2), { n: 4 }]),
    transform(name, [doubles(6, 1)]),
  ]),
  transform("rfft", [floats([2, 8])]),
  transform("rfft", [doubles(1)]),
  transform("rfft", [doubles(5, 2), { dim: 0, norm: "ortho" }]),
  transform("rfft", [doubles(3), { n: 6, norm: "forward" }]),
  transform("rfft", [doubles(7), { n: 4 }]),
  ...["fft2", "ifft2", "irfft2"].flatMap((name) => [
    transform(name, [floats([3, 4, 2])]),
    transform(name, [doubles(3, 2, 2, 2), { dim: [2, 0], s: [3, 5], norm: "ortho" }]),
  ]),
  transform("rfft2", [floats([2, 3, 4])]),
  transform("rfft2", [doubles(3, 2, 2), { dim: [2, 0], s: [3, 5], norm: "forward" }]),

  ...[
    [floats([12]), 8],
    [doubles(2, 11), 6, { hopLength: 4, winLength: 3, window: windowOf(3), normalized: true }],
    [doubles(10), 5, { hopLength: 2, window: windowOf(5), center: false, onesided: false }],
    ...["constant", "circular"].map((padMode) => [doubles(1, 9), 4, { hopLength: 3, padMode }]),
  ].map((args) => transform("stft", args, "torch")),
  ...[
    [floats([5, 4, 2]), 8],
    [doubles(2, 4, 3, 2), 6, { hopLength: 2, winLength: 5, window: windowOf(5), normalized: true, length: 5 }],
    [doubles(5, 3, 2), 5, { hopLength: 2, window: windowOf(5), center: false, onesided: false }],
    [fixed(doubles(3, 3, 2)), 4, { hopLength: 2, length: 9 }],
  ].map((args) => transform("istft", args, "torch")),

  ...["hann", "hamming", "blackman", "bartlett"].flatMap((kind) =>
    [
      [6, true],
      [5, false],
      [1, true],
      [0, true],
    ].map(([length, periodic]) =>
      // The input only brings the device.
      op(`fft.${kind}Window`, [fixed(floats([]))], {
        run: ({ device }) => fft[`${kind}Window`](length, { periodic, device }),
        torch: `lambda _: torch.${kind}_window(${length}, ${periodic ? "True" : "False"})`,
      }),
    ),
  ),
];
