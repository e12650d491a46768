import { element } from "../dom.ts";
import { ModelFiles, type PathAndFile, pickedFiles } from "../files.ts";
import { Problem } from "../problem.ts";
import { Panel } from "./panel.ts";

export interface ModelKind {
  /** Matches the name of a model's own file. */
  pattern: RegExp;
  /** What to say of files that hold no model. */
  refusal: string;
  open(files: ModelFiles): void;
  /** Lets go of the model, when the panel is reset. */
  close?(): void;
}

/** A panel that takes a model from the visitor's files. */
export class FilePanel extends Panel {
  readonly #kind: ModelKind;
  #model: ModelFiles | undefined;

  constructor(id: string, kind: ModelKind) {
    super(id);
    this.#kind = kind;
    for (const input of this.section.querySelectorAll<HTMLInputElement>("[type=file]")) {
      input.onchange = () => {
        this.take(pickedFiles(input));
        // So that choosing the same file again is a change.
        input.value = "";
      };
    }
  }

  override reset(): void {
    super.reset();
    this.#model = undefined;
    this.#kind.close?.();
  }

  take(chosen: PathAndFile[]): void {
    const waiting = this.#model?.isIncomplete ? this.#model : undefined;
    const models = chosen.filter(([, { name }]) => this.#kind.pattern.test(name) && !name.startsWith("."));
    // A file that comes alone may be a model under any name.
    const [first, ...rest] = models.length === 0 && chosen.length === 1 ? chosen : models;
    this.reset();
    if (waiting && models.length === 0) {
      waiting.add(chosen);
      this.#open(waiting);
    } else if (!first) this.fail(new Problem(this.#kind.refusal));
    else if (rest.length === 0) this.#open(new ModelFiles(first, chosen));
    else this.#offer(models, chosen);
  }

  #offer(models: PathAndFile[], chosen: PathAndFile[]): void {
    const buttons = models.map((model) => {
      const button = element("button", { type: "button" }, model[0]);
      button.onclick = () => {
        this.reset();
        this.show(".choices", ...buttons);
        button.focus();
        this.#open(new ModelFiles(model, chosen));
      };
      return button;
    });
    this.end(`These files hold ${models.length} models. Choose one.`);
    this.show(".choices", ...buttons);
  }

  #open(model: ModelFiles): void {
    this.#model = model;
    this.#kind.open(model);
  }
}
