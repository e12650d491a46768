import { LanewiseError } from "lanewise";
import type { BackgroundLlm } from "lanewise/background";
import type { Progress } from "lanewise/io";
import type { ReplyStats } from "lanewise/llm";
import { Conversation } from "../conversation.ts";
import { describeDevice } from "../device.ts";
import { counted, element, figures, megabytes, onSubmit, threeDigits } from "../dom.ts";
import type { ModelFiles } from "../files.ts";
import { asProblem, explain } from "../problem.ts";
import { FilePanel } from "./file-panel.ts";

const FULL = "The conversation is longer than the model can follow. Start a new chat, or write less.";

/** Takes `OWNER/NAME` and the address of a page on the Hub too. */
function hubName(typed: string): string {
  const path = typed.trim().replace(/^hf:|^(https:\/\/)?huggingface\.co\/|\?.*/g, "");
  return `hf:${path.replace(/^([^/]+\/[^/]+)\/(?:blob|resolve|tree)\//, "$1@")}`;
}

function progressView({ loaded, total }: Progress): HTMLElement {
  const bar = element("progress", total ? { value: loaded, max: total } : {});
  return element("label", {}, `${megabytes(loaded)}${total ? ` of ${megabytes(total)}` : ""}`, bar);
}

function modelView(name: string, { info }: BackgroundLlm): HTMLElement[] {
  const parameters = info.parameters.toLocaleString("en", { notation: "compact" });
  const facts = `${parameters} parameters in ${megabytes(info.weightBytes)}, with room for ${counted(info.contextLength, "token")}.`;
  const caveat = info.hasChatTemplate ? "" : " It is not made for chat, so it goes on with what you write.";
  return [element("h3", {}, name), element("small", {}, facts + caveat)];
}

function speedView({ generatedTokens, generationMilliseconds, promptMilliseconds }: ReplyStats): HTMLElement {
  // The first token's time is the prompt's.
  const rate = (1000 * (generatedTokens - 1)) / generationMilliseconds;
  return figures({
    "Tokens a second": Number.isFinite(rate) && rate > 0 ? threeDigits(rate) : "–",
    "First token": `${threeDigits(promptMilliseconds)} ms`,
    Tokens: `${generatedTokens}`,
  });
}

function messageView(role: "user" | "assistant", text: Text | string): HTMLElement {
  const speaker = element("small", {}, role === "user" ? "You" : "Model");
  return element("div", { class: role }, speaker, element("p", { dir: "auto" }, text));
}

export function setUpChat(): FilePanel {
  let conversation: Conversation | undefined;
  const panel = new FilePanel("chat", {
    // A split GGUF file is opened by its first part, and a folder by its settings.
    pattern: /(?<!-(?!00001)\d{5}-of-\d{5})\.gguf$|^config\.json$/i,
    refusal: "None of these is a language model. Choose a .gguf file, or a folder that has a config.json.",
    open,
    close,
  });
  const log = panel.find(".log", HTMLElement);
  const composer = panel.find(".composer", HTMLFormElement);
  const messageField = panel.find("textarea", HTMLTextAreaElement);
  const temperatureField = panel.find("[name=temperature]", HTMLInputElement);

  function modelOf(current: Conversation, signal: AbortSignal): Promise<BackgroundLlm> {
    const onProgress = (progress: Progress): void => panel.show(".progress", progressView(progress));
    const { name } = current;
    const unreachable = name.startsWith("hf:")
      ? `${name} could not be downloaded. Check your connection, and that the name is that of a public model or GGUF file.`
      : "The model's files could not be read. Choose its whole folder.";
    return current
      .model({ onProgress, signal })
      .finally(() => panel.show(".progress"))
      .catch(
        explain({
          ARGUMENT: "That is not a model's name. One looks like hf:OWNER/NAME, or hf:OWNER/NAME/FILE.gguf.",
          FORMAT: `${name} is not a language model, or one of its files is damaged or incomplete.`,
          IO: unreachable,
        }),
      );
  }

  function open(source: string | ModelFiles): void {
    const current = new Conversation(source);
    conversation = current;
    panel.run(`Loading ${current.name}…`, async (signal) => {
      const llm = await modelOf(current, signal);
      panel.show(".about", ...modelView(current.name, llm));
      composer.hidden = false;
      // A visitor who has moved on to another panel keeps their place.
      if (panel.section.contains(document.activeElement)) messageField.focus();
      return `Ready, ${describeDevice(llm.deviceInfo)}.`;
    });
  }

  function close(): void {
    conversation?.unload();
    conversation = undefined;
    composer.hidden = true;
  }

  async function answer(current: Conversation, signal: AbortSignal): Promise<string> {
    const llm = await modelOf(current, signal);
    const content = messageField.value;
    const reply = current.replyTo(llm, content, { temperature: temperatureField.valueAsNumber, signal });
    const text = new Text();
    const views = [messageView("user", content), messageView("assistant", text)];
    log.append(...views);
    messageField.value = "";
    try {
      for await (const piece of reply) {
        text.appendData(piece);
        panel.show(".speed", speedView(reply.stats));
      }
    } finally {
      // A message that was refused, or stopped before any answer, goes back to be edited.
      if (text.length === 0) {
        for (const view of views) view.remove();
        messageField.value ||= content;
      } else if (text.isConnected) {
        // A reply that was stopped counts too, unless a new chat has cleared it away.
        current.messages.push({ role: "user", content }, { role: "assistant", content: text.data });
      }
    }
    panel.show(".speed", speedView(reply.stats));
    if (reply.finishReason === "context") return FULL;
    return `${text.length > 0 ? "Done" : "The model had nothing to say"}, ${describeDevice(llm.deviceInfo)}.`;
  }

  onSubmit(panel.find(".hub", HTMLFormElement), () => {
    panel.reset();
    open(hubName(panel.find("[name=hub]", HTMLInputElement).value));
  });
  onSubmit(composer, async () => {
    const current = conversation;
    if (!current || panel.isRunning) return;
    // A screen reader then reads the reply once it is whole, and not piece by piece.
    log.ariaBusy = "true";
    await panel.run("Replying…", (signal) =>
      answer(current, signal).catch((error: unknown) => {
        // After a lost GPU or a dead worker, the next message loads the model again.
        if (error instanceof LanewiseError && error.code === "DEVICE") current.unload();
        throw asProblem(error, { LIMIT: FULL });
      }),
    );
    log.ariaBusy = "false";
  });
  messageField.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  };
  panel.find(".new-chat", HTMLButtonElement).onclick = () => {
    if (conversation) conversation.messages = [];
    panel.end("A new chat.");
    panel.show(".log");
    panel.show(".speed");
  };
  return panel;
}
