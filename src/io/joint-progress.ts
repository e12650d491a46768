import type { Progress, SourceFile } from "./source.js";

/** One figure of progress for a model that is in several files. Give `report` to `withSource` as `onProgress`. */
export class JointProgress {
  readonly #loaded = new Map<string, number>();
  #files: readonly SourceFile[] | undefined;

  constructor(private readonly onProgress: ((progress: Progress) => void) | undefined) {}

  /** Names the files that count. Until then the total is unknown. */
  expect(files: readonly SourceFile[]): void {
    this.#files = files;
  }

  readonly report = ({ file, loaded }: Progress): void => {
    this.#loaded.set(file, loaded);
    const counts = this.#files?.map(({ name }) => this.#loaded.get(name) ?? 0) ?? [...this.#loaded.values()];
    this.onProgress?.({ file, loaded: sum(counts), total: this.#files && sum(this.#files.map(({ size }) => size)) });
  };

  /** Reports the end, since a reader may skip some bytes. */
  finish(): void {
    for (const { name, size } of this.#files ?? []) this.report({ file: name, loaded: size, total: size });
  }
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
