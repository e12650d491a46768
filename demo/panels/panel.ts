import { type Child, element, find } from "../dom.ts";
import { asProblem } from "../problem.ts";

/** A section of the page. It runs one task at a time, and says how that is going. */
export class Panel {
  readonly section: HTMLElement;
  readonly #stopButton: HTMLButtonElement;
  #running: AbortController | undefined;

  constructor(id: string) {
    this.section = find(document, `#${id}`, HTMLElement);
    this.#stopButton = this.find(".stop", HTMLButtonElement);
    this.#stopButton.onclick = () => this.end("Stopped.");
  }

  get isRunning(): boolean {
    return this.#running !== undefined;
  }

  find<Found extends Element>(selector: string, type: new () => Found): Found {
    return find(this.section, selector, type);
  }

  show(selector: string, ...children: Child[]): void {
    this.find(selector, HTMLElement).replaceChildren(...children);
  }

  /** Stops the task, and removes all that earlier ones showed. */
  reset(): void {
    this.end("");
    for (const output of this.section.querySelectorAll(".output")) output.replaceChildren();
  }

  /** Runs `task` in place of any other. It gives the words to end with. Its signal aborts when it ends, however it does. */
  async run(activity: string, task: (signal: AbortSignal) => Promise<string>): Promise<void> {
    this.end(activity);
    this.#running = new AbortController();
    this.#stopButton.hidden = false;
    const { signal } = this.#running;
    try {
      const outcome = await task(signal);
      if (!signal.aborted) this.end(outcome);
    } catch (error) {
      if (!signal.aborted) this.fail(error);
    }
  }

  fail(error: unknown): void {
    const { message, cause } = asProblem(error);
    this.end(element("span", { class: "error" }, message));
    if (cause === undefined) return;
    const detail = element("code", {}, cause instanceof Error ? cause.message : String(cause));
    this.show(".detail", element("details", {}, element("summary", {}, "Technical details"), detail));
  }

  end(status: Child): void {
    this.#running?.abort();
    this.#running = undefined;
    this.show(".status", status);
    this.show(".detail");
    // The focus would be lost with the button.
    const starts = this.section.querySelectorAll<HTMLElement>(".start:not([hidden] *)");
    if (document.activeElement === this.#stopButton) [...starts].at(-1)?.focus();
    this.#stopButton.hidden = true;
  }
}
