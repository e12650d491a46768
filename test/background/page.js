// The cases in a page. The test provides `countTargets`.
import * as background from "lanewise/background";
import { CASES } from "./cases.js";
import { createHost } from "./host.js";

let latest;
globalThis.Worker = class extends Worker {
  constructor(...args) {
    super(...args);
    latest = this;
  }
};

const host = createHost({
  folder: "models",
  url: new URL("models", location.href).href,
  count: () => globalThis.countTargets(),
  latestWorker: () => latest,
});

globalThis.background = background;
globalThis.runCase = async (name, reference) => [await CASES[name].run(host, reference), await host.countWorkers(0)];
