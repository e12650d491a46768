import { element } from "./dom.js";
import { startJob } from "./job.js";
import { setUpKernels } from "./panels/kernels.js";
import { setUpModel } from "./panels/model.js";
import { setUpTraining } from "./panels/training.js";

setUpModel(document.querySelector("#model"));
setUpTraining(document.querySelector("#training"));
setUpKernels(document.querySelector("#kernels"));

const deviceLine = document.querySelector("#device");
startJob({ job: "device" }, ({ kernels, threads, notes }) => {
  const counts = Array.from({ length: threads }, (_, index) => threads - index);
  document.querySelector("#threads").append(...counts.map((count) => element("option", {}, count)));
  deviceLine.textContent = [`Kernels: ${kernels}.`, ...notes].join(" ");
}).finished.catch((error) => {
  deviceLine.textContent = error.message;
});
