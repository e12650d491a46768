// The page's building blocks. Children are appended as nodes or as text, so nothing from a file is ever read as markup.

export type Child = Node | string;
type Attributes = Record<string, string | number>;

function filled<Filled extends Element>(node: Filled, attributes: Attributes, children: Child[]): Filled {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return filled(document.createElement(tag), attributes, children);
}

export function svgElement(tag: string, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function find<Found extends Element>(root: ParentNode, selector: string, type: new () => Found): Found {
  const found = root.querySelector(selector);
  if (found instanceof type) return found;
  throw new Error(`The page has no ${type.name} at ${selector}`);
}

/** Calls `action` for a valid form, in place of leaving the page. */
export function onSubmit(form: HTMLFormElement, action: () => void): void {
  form.onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

export const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

export function megabytes(bytes: number): string {
  return `${threeDigits(bytes / 1e6)} MB`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Large figures, from a record of texts by label. */
export function figures(texts: Record<string, string>): HTMLElement {
  const items = Object.entries(texts).map(([label, text]) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, text)),
  );
  return element("dl", { class: "figures" }, ...items);
}

export interface Bar {
  name: string;
  detail?: string;
  value: number;
}

export function barChart(caption: string, unit: string, bars: Bar[]): HTMLElement {
  const longest = Math.max(...bars.map(({ value }) => value)) || 1;
  const items = bars.map(({ name, detail = "", value }) =>
    element(
      "li",
      {},
      element("span", {}, name),
      element("span", { class: "number" }, `${threeDigits(value)} ${unit}`),
      element("span", { class: "bar", style: `width: ${(100 * value) / longest}%` }),
      element("small", {}, detail),
    ),
  );
  return element("figure", {}, element("figcaption", {}, caption), element("ul", { class: "bars" }, ...items));
}
