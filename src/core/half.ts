// The two 16-bit floats, on the host. Both round to nearest, ties to even, from the float32 of their argument.

const float = /* @__PURE__ */ new Float32Array(1);
const bits = /* @__PURE__ */ new Uint32Array(float.buffer);

export function fromBFloat16(half: number): number {
  bits[0] = half << 16;
  return float[0];
}

export function toBFloat16(value: number): number {
  if (Number.isNaN(value)) return 0x7fc0;
  float[0] = value;
  return (bits[0] + 0x7fff + ((bits[0] >>> 16) & 1)) >>> 16;
}

export function fromFloat16(half: number): number {
  // A branch on the sign would be guessed wrongly half the time.
  const sign = 1 - ((half >> 14) & 2);
  const exponent = (half >> 10) & 0x1f;
  const fraction = half & 0x3ff;
  if (exponent === 0) return sign * fraction * 2 ** -24;
  if (exponent === 0x1f) return fraction ? Number.NaN : sign * Infinity;
  bits[0] = ((exponent + 112) << 23) | (fraction << 13);
  return sign * float[0];
}

export function toFloat16(value: number): number {
  if (Number.isNaN(value)) return 0x7e00;
  float[0] = value;
  const sign = (bits[0] >>> 16) & 0x8000;
  const magnitude = bits[0] & 0x7fffffff;
  if (Math.abs(float[0]) >= 65520) return sign | 0x7c00;
  if (Math.abs(float[0]) < 2 ** -14) {
    // Next to 0.5 a float32 steps by 2^-24, as a subnormal half does, so this sum does the rounding.
    float[0] = Math.abs(float[0]) + 0.5;
    return sign | (bits[0] - 0x3f000000);
  }
  return sign | ((magnitude - (112 << 23) + 0xfff + ((magnitude >>> 13) & 1)) >>> 13);
}
