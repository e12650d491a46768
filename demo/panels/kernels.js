import { barChart } from "../dom.js";
import { Panel } from "./panel.js";

const CAPTIONS = {
  "GFLOP/s": "Arithmetic. A convolution counts as its direct sum would",
  "GB/s": "Memory read and written, on 1024 × 1024 matrices",
};

export function setUpKernels(section) {
  const panel = new Panel(section);
  panel.find(".start").onclick = () => {
    const rowsByUnit = new Map();
    panel.run("Measuring…", {}, ({ name, unit, rate }) => {
      rowsByUnit.set(unit, [...(rowsByUnit.get(unit) ?? []), { name, value: rate }]);
      panel.show(".results", ...[...rowsByUnit].map(([unit, rows]) => barChart(CAPTIONS[unit], unit, rows)));
    });
  };
}
