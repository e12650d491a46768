// Names come from users' files, so everything that is printed passes through here and stays text.

/** Control codes, line separators, and the marks that reorder text. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Spells out, as JSON does, each character that a terminal would act on. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function printLines(lines: readonly string[], stream: NodeJS.WriteStream = process.stdout): void {
  stream.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

export function toJson(content: unknown, indent?: number): string {
  // JSON has no bigint, NaN or infinity, and null would hide them.
  const spell = (_: string, item: unknown): unknown =>
    typeof item === "bigint" || (typeof item === "number" && !Number.isFinite(item)) ? String(item) : item;
  return JSON.stringify(content, spell, indent);
}

export function printJson(result: unknown): void {
  printLines(toJson(result, 2).split("\n"));
}

/** A remark for the person, apart from the result. */
export function note(text: string): void {
  printLines([`note: ${text}`], process.stderr);
}

/** One long name does not push every other row aside. */
const WIDEST_COLUMN = 72;

/** Rows as indented columns. A column of numbers, under any heading, is set to the right. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const columns = (cells.at(0) ?? []).map((_, column) => ({
    width: Math.min(
      WIDEST_COLUMN,
      cells.reduce((most, row) => Math.max(most, row[column].length), 0),
    ),
    isNumbers: cells.slice(cells.length > 1 ? 1 : 0).every((row) => /^[\d.,]+(%| [a-z/]+)?$|^$/i.test(row[column])),
  }));
  const align = (cell: string, column: number): string =>
    cell[columns[column].isNumbers ? "padStart" : "padEnd"](columns[column].width);
  return cells.map((row) => `  ${row.map(align).join("  ")}`.trimEnd());
}

export function formatCount(count: number): string {
  return count.toLocaleString("en-US");
}

export function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${(bytes / 1000 ** power).toFixed(power && 1)} ${["B", "kB", "MB", "GB"][power]}`;
}

export function formatTime(milliseconds: number): string {
  return `${milliseconds.toFixed(milliseconds < 1 ? 3 : 2)} ms`;
}

export function formatRate(tokens: number, milliseconds: number): string {
  return `${(tokens > 0 ? (1000 * tokens) / milliseconds : 0).toFixed(1)} tokens/s`;
}

export function formatPercent(share: number): string {
  return `${(100 * share).toFixed(1)}%`;
}

export function formatType(value: {
  readonly dtype?: string;
  readonly type?: string;
  readonly shape?: readonly (number | string)[];
}): string {
  const name = value.dtype ?? value.type ?? "?";
  return name.endsWith(">") && !value.shape?.length ? name : `${name}[${value.shape?.join(", ") ?? "..."}]`;
}
