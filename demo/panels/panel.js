import { startJob } from "../job.js";

/** A section of the page. It runs one job at a time, the one that its id names, and says how that is going. */
export class Panel {
  #section;
  #job;

  constructor(section) {
    this.#section = section;
    this.find(".stop").onclick = () => this.#end("Stopped.");
  }

  find(selector) {
    return this.#section.querySelector(selector);
  }

  show(selector, ...children) {
    this.find(selector).replaceChildren(...children);
  }

  async run(activity, parameters, onUpdate) {
    this.#job?.stop();
    this.#say(activity);
    this.show(".results");
    this.find(".stop").hidden = false;
    const threads = Number(document.querySelector("#threads").value) || undefined;
    this.#job = startJob({ job: this.#section.id, threads, ...parameters }, onUpdate);
    await this.#job.finished.then(
      () => this.#end("Done."),
      (error) => this.fail(error.message),
    );
  }

  fail(message) {
    this.#end(message, { isError: true });
  }

  #end(message, options) {
    this.#job?.stop();
    this.#say(message, options);
    if (document.activeElement === this.find(".stop")) this.find(".start").focus();
    this.find(".stop").hidden = true;
  }

  #say(message, { isError = false } = {}) {
    this.show(".status", message);
    this.find(".status").classList.toggle("error", isError);
  }
}
