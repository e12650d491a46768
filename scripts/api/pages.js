// The API reference as Markdown. It holds every public declaration whole, so it is the snapshot of the types too.
import { readEntries } from "./declarations.js";

const METHOD_AS_FUNCTION = /^\/\*\* \{@link Tensor\.\w+\} \*\/$/;
const TWO_EQUAL_OVERLOADS = /\((\(.+)\) & \(\1\)/s;

const withoutLinks = (text) => text.replace(/\{@link (.+?)\}/g, "`$1`");
const fenced = (lines) => ["```ts", ...lines, "```"].join("\n");

function prose(comment) {
  return withoutLinks(comment.replace(/^\/\*\*|\*\/$|^ *\* ?(?!\/)/gm, "")).trim();
}

function tidy(code) {
  return withoutLinks(code)
    .replace(/^(export )?(declare )?/, "")
    .replace(/import\(".+?"\)\./g, "")
    .replace(TWO_EQUAL_OVERLOADS, "$1")
    .replace(/^ *(#private;|private (?!constructor).*)\n/gm, "")
    .replace(/^( {4})+/gm, (indent) => indent.slice(indent.length / 2));
}

function section(heading, { texts }) {
  const comments = new Set(texts.map(({ comment }) => prose(comment)).filter(Boolean));
  return [heading, ...comments, fenced(texts.map(({ code }) => tidy(code)))].join("\n\n");
}

function page({ specifier, declarations }) {
  const isMethod = ({ texts }) => METHOD_AS_FUNCTION.test(texts[0].comment);
  const sections = declarations
    .filter((each) => !isMethod(each))
    .flatMap((each) => [
      section(`## ${each.name}`, each),
      ...each.mentions.map((mention) => section(`### ${mention.name}`, mention)),
    ]);
  const methods = declarations.filter(isMethod).map(({ texts }) => tidy(texts[0].code));
  if (methods.length > 0) {
    sections.push("## Tensor's methods as functions", "`exp(x)` is `x.exp()`, and so on.", fenced(methods));
  }
  const introduction =
    "Generated from the doc comments by `npm run api`. Each main heading is an export. " +
    "Under it stand the types that it mentions and that cannot be imported.";
  return `${[`# ${specifier}`, introduction, ...sections].join("\n\n")}\n`;
}

/** The text of each page, by its path. It needs a build. */
export function referencePages() {
  const entries = readEntries();
  const undocumented = entries.flatMap(({ specifier, declarations }) =>
    declarations
      .filter(({ isValue, texts }) => isValue && !texts[0].comment)
      .map(({ name }) => `${specifier}: ${name}`),
  );
  if (undocumented.length > 0) console.error(`these exports have no doc comment:\n${undocumented.join("\n")}`);
  return new Map(entries.map((entry) => [`docs/api/${entry.specifier.split("/").at(-1)}.md`, page(entry)]));
}
