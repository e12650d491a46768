// AssemblyScript: reads memory and does next to nothing with it, which no decoder can outrun.

/** Adds up the words of the first `streams * length` bytes, walking through that many equal parts side by side. */
export function read(length: usize, streams: usize): i32 {
  let sums = i32x4.splat(0);
  for (let offset: usize = 0; offset < length; offset += 64) {
    for (let at = offset; at < streams * length; at += length) {
      const first = i32x4.add(v128.load(at), v128.load(at, 16));
      sums = i32x4.add(sums, i32x4.add(first, i32x4.add(v128.load(at, 32), v128.load(at, 48))));
    }
  }
  sums = i32x4.add(sums, v128.shuffle<i32>(sums, sums, 2, 3, 0, 1));
  return i32x4.extract_lane(sums, 0) + i32x4.extract_lane(sums, 1);
}
