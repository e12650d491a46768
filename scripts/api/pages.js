// The API reference as Markdown. It holds every public declaration whole, so it is the snapshot of the types too.
import { readEntries } from "./declarations.js";

const METHOD_AS_FUNCTION = /^\/\*\* \{@link Tensor\.\w+\} \*\/$/;
const TWO_EQUAL_OVERLOADS = /\((\(.+)\) & \(\1\)/s;
const PRIVATE_MEMBER = /^( *\/\*\*([^*]|\*(?!\/))*\*\/\n)? *(#private;|private (?!constructor).*)\n/gm;
/** Everything inside the engine leads to one of these. */
const INTERNAL_TYPES = ["Value", "Backend"];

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
    .replace(PRIVATE_MEMBER, "")
    .replace(/^( {4})+/gm, (indent) => indent.slice(indent.length / 2));
}

/** An overload that has no comment shares the one before it. */
function section(heading, { texts }) {
  const groups = [];
  for (const { comment, code } of texts) {
    if (comment || groups.length === 0) groups.push({ comment, codes: [] });
    groups.at(-1).codes.push(tidy(code));
  }
  return [heading, ...groups.flatMap(({ comment, codes }) => [prose(comment), fenced(codes)])];
}

function page({ specifier, declarations }) {
  const isMethod = ({ texts }) => METHOD_AS_FUNCTION.test(texts[0].comment);
  const mentionsOf = ({ mentions }) => mentions.flatMap((mention) => section(`### ${mention.name}`, mention));
  const paragraphs = [
    `# ${specifier}`,
    "Generated from the doc comments by `npm run api`. Each main heading is an export. " +
      "Under it stand the types that it is the first to mention, and that cannot be imported.",
    ...declarations.flatMap((each) =>
      isMethod(each) ? [] : [...section(`## ${each.name}`, each), ...mentionsOf(each)],
    ),
  ];
  const methods = declarations.filter(isMethod);
  if (methods.length > 0) {
    const signatures = fenced(methods.map(({ texts }) => tidy(texts[0].code)));
    paragraphs.push("## Tensor's methods as functions", "`tanh(x)` is `x.tanh()`, and so on.", signatures);
    paragraphs.push(...methods.flatMap(mentionsOf));
  }
  return `${paragraphs.filter(Boolean).join("\n\n")}\n`;
}

function faultsOf({ name, isValue, texts, mentions }) {
  const leaks = mentions.filter((mention) => INTERNAL_TYPES.includes(mention.name));
  const faults = leaks.map((leak) => `${name} exposes the internal type ${leak.name}`);
  return isValue && !texts[0].comment ? [...faults, `${name} has no doc comment`] : faults;
}

/** The text of each page, by its path. It needs a build. */
export function referencePages() {
  const entries = readEntries();
  const faults = entries.flatMap(({ declarations }) => declarations.flatMap(faultsOf));
  if (faults.length > 0) throw new Error(faults.join("\n"));
  return new Map(entries.map((entry) => [`docs/api/${entry.specifier.split("/").at(-1)}.md`, page(entry)]));
}
