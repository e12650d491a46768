import { setUpDeviceChoice } from "./device.ts";
import { find } from "./dom.ts";
import { droppedFiles } from "./files.ts";
import { setUpChat } from "./panels/chat.ts";
import { setUpKernels } from "./panels/kernels.ts";
import { setUpModel } from "./panels/model.ts";
import { setUpTraining } from "./panels/training.ts";

setUpDeviceChoice();
const model = setUpModel();
const chat = setUpChat();
setUpTraining();
setUpKernels();
find(document, "main", HTMLElement).inert = false;

// The whole page takes files, since one that missed its target would otherwise replace the page.
document.ondragover = (event) => {
  if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
};
document.ondrop = async (event) => {
  const { dataTransfer, target } = event;
  if (!dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  const isOnChat = target instanceof Node && chat.section.contains(target);
  let panel = isOnChat ? chat : model;
  try {
    const files = await droppedFiles(dataTransfer);
    if (files.some(([path]) => /\.gguf$/i.test(path))) panel = chat;
    panel.take(files);
  } catch (error) {
    panel.reset();
    panel.fail(error);
  }
  panel.section.scrollIntoView({ block: "nearest" });
};
