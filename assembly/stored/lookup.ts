import { reportFault } from "../runtime/fault";
import { Flag } from "../runtime/types";
import { storeLanes } from "../simd/lanes";
import { decodeTerms, OFFSETS_AT, PanelArgs, panelOf, TERM_BYTES, termRoom, unpackQuads } from "./panel";

@unmanaged
export class LookupArgs extends PanelArgs {
  ids: usize;
  /** They are int64 rather than int32. */
  wideIds: Flag;
  /** A negative one counts from the end. */
  wraps: Flag;
}

/** Expands the row that one id names, rounding as ggml does. Scratch: a panel's terms, and then its quads. @kernel */
export function lookUpRow(args: LookupArgs, tile: i32, scratch: usize): void {
  const id = args.wideIds ? load<i64>(args.ids + (tile << 3)) : <i64>load<i32>(args.ids + (tile << 2));
  const row = args.wraps && id < 0 ? id + args.columns : id;
  if (<u64>row >= <u64>args.columns) {
    reportFault(<f64>id, args.columns);
    return;
  }
  const panel = panelOf(args, <i32>row);
  const lane = <i32>row & 3;
  const quads = scratch + termRoom(args);
  decodeTerms(args, panel, args.zero, scratch);
  unpackQuads(args, panel, quads, 16);
  const output = args.output + <usize>tile * args.depth * 4;
  for (let k = 0, run = 0; k < args.depth; run++) {
    const terms = scratch + TERM_BYTES * run + (lane << 2);
    const zero = args.zerosAt ? <i32>load<u8>(panel + args.zerosAt + 4 * (run / args.runsPerBlock) + lane) : args.zero;
    const offset = args.minimumsAt ? v128.load32_splat(terms, OFFSETS_AT) : f32x4.splat(0);
    for (const end = min(k + args.runSize, args.depth); k < end; k += 4) {
      const codes = i32x4.extend_low_i16x8_u(v128.load8x8_u(quads + ((k + lane) << 2)));
      const scaled = f32x4.mul(f32x4.convert_i32x4_s(i32x4.sub(codes, i32x4.splat(zero))), v128.load32_splat(terms));
      storeLanes(output + (k << 2), f32x4.add(scaled, offset), end - k);
    }
  }
}
