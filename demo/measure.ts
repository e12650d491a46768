// Times an ONNX model that runs in the background.

import type { DeviceInfo, ProfileRow } from "lanewise";
import type { ArrayFeed, BackgroundModel } from "lanewise/background";
import type { Bar } from "./dom.ts";
import { median, medianTime, repeatFor, time } from "./timing.ts";

export interface Measurements {
  ranOn: DeviceInfo;
  firstRun: number;
  latency: number;
  peakBytes: number;
  /** A GPU has none, since its ops only queue their work. */
  profile?: { runs: number; ops: Bar[]; nodes: Bar[] };
}

/** Each row's median time in several profiles, with the slowest first. */
function medianRows(rows: ProfileRow[]): Bar[] {
  const groups = Map.groupBy(rows, ({ name, detail }) => name + detail).values();
  const bars = Array.from(groups, (group) => ({
    name: group[0]?.name ?? "",
    detail: group[0]?.detail,
    value: median(group.map(({ milliseconds }) => milliseconds)),
  }));
  return bars.sort((a, b) => b.value - a.value);
}

async function medianProfile(
  model: BackgroundModel,
  feeds: Record<string, ArrayFeed>,
): Promise<Measurements["profile"]> {
  const profiles = await repeatFor(500, async () => {
    const { ops, nodes } = await model.profile(feeds);
    return { ops, nodes };
  });
  return {
    runs: profiles.length,
    ops: medianRows(profiles.flatMap(({ ops }) => ops)),
    nodes: medianRows(profiles.flatMap(({ nodes }) => nodes)),
  };
}

export async function measure(model: BackgroundModel, feeds: Record<string, ArrayFeed>): Promise<Measurements> {
  const run = (): Promise<unknown> => model.run(feeds);
  const firstRun = await time(run);
  const latency = await medianTime(1000, run);
  const profile = model.deviceInfo.adapter === undefined ? await medianProfile(model, feeds) : undefined;
  const { peakBytes } = await model.memory();
  return { ranOn: model.deviceInfo, firstRun, latency, peakBytes, profile };
}
