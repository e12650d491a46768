// The page's building blocks. Children are appended as nodes or as text, so nothing from a file is ever read as markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svgElement(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

/** Large figures, from a record of texts by label. */
export function figures(texts) {
  const figure = ([label, text]) => element("div", {}, element("dt", {}, label), element("dd", {}, text));
  return element("dl", { class: "figures" }, ...Object.entries(texts).map(figure));
}

/** A bar for each row of `{ name, detail, value }`. */
export function barChart(caption, unit, rows) {
  const longest = Math.max(...rows.map(({ value }) => value)) || 1;
  const item = ({ name, detail = "", value }) =>
    element(
      "li",
      {},
      element("span", {}, name),
      element("span", { class: "number" }, `${threeDigits(value)} ${unit}`),
      element("span", { class: "bar", style: `width: ${(100 * value) / longest}%` }),
      element("small", {}, detail),
    );
  return element("figure", {}, element("figcaption", {}, caption), element("ul", { class: "bars" }, ...rows.map(item)));
}
