// The API reference as Markdown. It holds every public declaration whole, so it is the snapshot of the types too.
import { readEntries } from "./declarations.js";

const METHOD_AS_FUNCTION = /^\/\*\* \{@link Tensor\.\w+\} \*\/$/;
const PRIVATE_MEMBER = /^( *\/\*\*([^*]|\*(?!\/))*\*\/\n)? *(#private;|private (?!constructor).*)\n/gm;
/** Everything inside the engine leads to one of these. */
const INTERNAL_TYPES = ["Value", "Backend"];

const isMethod = ({ texts }) => METHOD_AS_FUNCTION.test(texts[0].comment);
const withoutLinks = (text) => text.replace(/\{@link (.+?)\}/g, "`$1`");
const fenced = (lines) => ["```ts", ...lines, "```"].join("\n");

function prose(comment) {
  return withoutLinks(comment.replace(/^\/\*\*|\*\/$|^ *\* ?(?!\/)/gm, "")).trim();
}

function tidy(code) {
  return withoutLinks(code)
    .replace(/^(export )?(declare )?/gm, "")
    .replace(/import\(".+?"\)\./g, "")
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

const codeOf = ({ texts }) => texts.map(({ code }) => code).join("\n");

/** A class with the members of each unexported base that only it extends, since those are mere divisions of the source. */
function withBasesMerged(declaration, allCode) {
  const [text, ...others] = declaration.texts;
  const [, name] = text.code.match(/^[^\n]*class \w+ extends (\w+) \{/) ?? [];
  const base = declaration.mentions.find((mention) => mention.name === name);
  if (!base || allCode.split(new RegExp(`extends ${name}\\b`)).length > 2) return declaration;
  const [{ code, comment }] = base.texts;
  const [, heritage, members] = code.match(/class \w+(.*?) \{\n(.*)\}$/s);
  const heading = comment ? `\n${prose(comment).replace(/^/gm, "    // ")}\n` : "";
  const merged = `${text.code.replace(` extends ${name}`, heritage).slice(0, -1)}${heading}${members}}`;
  return withBasesMerged({ ...declaration, texts: [{ ...text, code: merged }, ...others] }, allCode);
}

/** The mentions that the exports still name, at any remove, now that signatures are written out and bases merged. */
function stillMentioned(exported, mentions) {
  const reached = new Set(exported);
  for (const declaration of reached) {
    const words = new Set(
      codeOf(declaration)
        .replace(/\/\*\*.*?\*\/|\/\/.*?\n/gs, "")
        .match(/\w+/g),
    );
    for (const mention of mentions) if (words.has(mention.name)) reached.add(mention);
  }
  return reached;
}

function page({ specifier, declarations }, shown) {
  const mentionsOf = ({ mentions }) =>
    mentions.flatMap((mention) => (shown.has(mention) ? section(`### ${mention.name}`, mention) : []));
  const paragraphs = [
    `# ${specifier}`,
    "Generated from the doc comments by `npm run api`. Each main heading is an export. " +
      "Under it stand the types that it is the first to mention, and that cannot be imported.",
    ...declarations.flatMap((each) => [
      ...(isMethod(each) ? [] : section(`## ${each.name}`, each)),
      ...mentionsOf(each),
    ]),
  ];
  const methods = declarations.filter(isMethod);
  const operators = methods.filter((each) => codeOf(each).includes("(x: Operand"));
  const listed = (list) =>
    `${list.map(({ name }) => `\`${name}\``).join(", ")}.`.replace(/(.{1,118})( |$)/g, "$1\n").trim();
  if (methods.length > 0) {
    const rule = "Each takes the tensor first, and then what its method takes: `tanh(x)` is `x.tanh()`.";
    paragraphs.push("## Tensor's methods as functions", rule, listed(methods));
  }
  if (operators.length > 0) paragraphs.push("These also take a number first, as in `sub(1, x)`:", listed(operators));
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
  const exported = () => entries.flatMap(({ declarations }) => declarations);
  const mentions = exported().flatMap((each) => each.mentions);
  const allCode = [...new Set([...exported(), ...mentions].map(codeOf))].join("\n");
  for (const entry of entries) entry.declarations = entry.declarations.map((each) => withBasesMerged(each, allCode));
  const shown = stillMentioned(
    exported().filter((each) => !isMethod(each)),
    mentions,
  );
  return new Map(entries.map((entry) => [`docs/api/${entry.specifier.split("/").at(-1)}.md`, page(entry, shown)]));
}
