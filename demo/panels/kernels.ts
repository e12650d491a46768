import { barChart } from "../dom.ts";
import { runJob } from "../job.ts";
import type { KernelRate } from "../jobs/kernels.ts";
import { Panel } from "./panel.ts";

const CAPTIONS = {
  "GFLOP/s": "Arithmetic. A convolution counts as its direct sum would",
  "GB/s": "Memory read and written, on 1024 × 1024 matrices",
};

function rateCharts(rates: KernelRate[]): HTMLElement[] {
  const bars = rates.map(({ name, unit, rate }) => ({ name, unit, value: rate }));
  return [...Map.groupBy(bars, ({ unit }) => unit)].map(([unit, group]) => barChart(CAPTIONS[unit], unit, group));
}

export function setUpKernels(): void {
  const panel = new Panel("kernels");
  panel.find(".start", HTMLButtonElement).onclick = () => {
    const rates: KernelRate[] = [];
    const showRate = (rate: KernelRate): void => {
      rates.push(rate);
      panel.show(".results", ...rateCharts(rates));
    };
    panel.reset();
    panel.run("Measuring…", (signal) => runJob("kernels", signal, showRate));
  };
}
