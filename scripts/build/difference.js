// One binary as edits of another. `patched` in src/wasm/load.ts applies them.

/** A shorter match saves few bytes, and each edit takes time at load. */
const LEAST_MATCH = 12;

/** Where each run of `LEAST_MATCH` bytes begins. */
function placesOfRuns(base) {
  const places = new Map();
  for (let at = 0; at + LEAST_MATCH <= base.length; at++) {
    const run = base.toString("latin1", at, at + LEAST_MATCH);
    if (!places.has(run)) places.set(run, []);
    places.get(run).push(at);
  }
  return places;
}

/**
 * Each edit is three 32-bit integers and some bytes: how many bytes are new, how many are then copied from `base`, how
 * far from the end of the last copy those begin, and the new bytes. So that like lies with like and deflates better, the
 * count of edits comes first, then the first byte of every edit's integers, the second and so on, and then all new bytes.
 */
export function difference(base, target) {
  const places = placesOfRuns(base);
  const [headers, added] = [[], []];
  let [written, read] = [0, 0];
  const edit = (at, { from, count }) => {
    const header = Buffer.alloc(12);
    for (const [i, field] of [at - written, count, from - read].entries()) header.writeInt32LE(field, 4 * i);
    headers.push(header);
    added.push(target.subarray(written, at));
    [written, read] = [at + count, from + count];
  };
  for (let at = 0; at < target.length; at = Math.max(at + 1, written)) {
    const matches = (places.get(target.toString("latin1", at, at + LEAST_MATCH)) ?? []).map((from) => {
      let count = 0;
      while (at + count < target.length && target[at + count] === base[from + count]) count++;
      return { from, count };
    });
    matches.sort((a, b) => b.count - a.count || Math.abs(a.from - read) - Math.abs(b.from - read));
    if (matches.length > 0) edit(at, matches[0]);
  }
  edit(target.length, { from: read, count: 0 });
  const planes = Array.from({ length: 12 }, (_, byte) => Buffer.from(headers.map((header) => header[byte])));
  return Buffer.concat([Buffer.from(Uint32Array.of(headers.length).buffer), ...planes, ...added]);
}
