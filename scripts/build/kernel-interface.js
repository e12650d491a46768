// The AssemblyScript source is the one definition of each kernel's arguments. This reads it, and writes both sides of
// the boundary: the dispatch switch for wasm, and a typed launcher for each kernel in TypeScript.
import { readAssemblySources, tagged } from "./assembly-sources.js";

const KERNEL = new RegExp(String.raw`${tagged("kernel")}export function (\w+)\(\s*\w+: (\w+),`, "g");
const SHARED = new RegExp(String.raw`${tagged("shared")}(export (?:enum \w+ \{[^}]*\}|const [^;]*;))`, "g");
const CLASS = /^export class (\w+)(?: extends (\w+))? \{\n([\s\S]*?)^\}/gm;
const FIELD = /^ {2}(\w+)!?: (\w+);/gm;

/** Every field takes one 32-bit word, so both sides agree on the layout with no rule for padding. */
const WORDS = {
  usize: { type: "Pointer | undefined", write: "pointer" },
  i32: { type: "number", write: "int" },
  u32: { type: "number", write: "int" },
  f32: { type: "number", write: "float" },
  Flag: { type: "boolean", write: "flag" },
};
const WORD_BYTES = 4;

export function readKernelInterface(files = readAssemblySources()) {
  const sources = files.filter(({ path }) => !path.startsWith("generated/"));
  const everywhere = (pattern) =>
    sources.flatMap(({ path, text }) => [...text.matchAll(pattern)].map((match) => [path, ...match.slice(1)]));

  const shared = everywhere(SHARED).map(([, declaration]) => declaration.replace(/: [iuf]32 =/, " ="));
  const classes = new Map(everywhere(CLASS).map(([path, name, base, body]) => [name, { path, base, body }]));

  function wordOf(type, where) {
    if (shared.some((text) => text.startsWith(`export enum ${type} `))) return { type, write: "int" };
    if (type in WORDS) return WORDS[type];
    throw new Error(`${where} is ${type}, but arguments are ${Object.keys(WORDS).join(", ")} or a @shared enum`);
  }

  function fieldsOf(className) {
    if (!classes.has(className)) throw new Error(`no exported class ${className} in assembly/`);
    const { base, body } = classes.get(className);
    const own = [...body.matchAll(FIELD)].map(([, name, type]) => ({ name, ...wordOf(type, `${className}.${name}`) }));
    return base ? [...fieldsOf(base), ...own] : own;
  }

  const kernels = everywhere(KERNEL).map(([path, name, args]) => ({
    path,
    name,
    args,
    fields: fieldsOf(args),
    argsPath: classes.get(args).path,
  }));
  return { kernels, shared };
}

/** Fails the compilation unless the compiler lays the class out as it was read here. It leaves no code behind. */
function layoutCheck({ args, fields }) {
  const differences = [
    ...fields.map(({ name }, index) => `offsetof<${args}>("${name}") !== ${WORD_BYTES * index}`),
    `offsetof<${args}>() !== ${WORD_BYTES * fields.length}`,
  ];
  const problem = `${args} has a field that its launcher would not write: give each a line of just 'name: type;'`;
  return `  if (${differences.join(" || ")}) ERROR("${problem}");`;
}

export function dispatchModule({ kernels }) {
  const importOf = (name, path) => `import { ${name} } from "../${path.replace(/\.ts$/, "")}";`;
  const imports = kernels.flatMap((kernel) => [
    importOf(kernel.name, kernel.path),
    importOf(kernel.args, kernel.argsPath),
  ]);
  return [
    ...new Set(imports),
    "export function dispatch(kernelId: i32, block: usize, tile: i32, scratch: usize): void {",
    ...new Set(kernels.map(layoutCheck)),
    "  switch (kernelId) {",
    ...kernels.map(
      ({ name, args }, id) => `    case ${id}: ${name}(changetype<${args}>(block), tile, scratch); break;`,
    ),
    "  }",
    "}\n",
  ].join("\n");
}

/** TypeScript would compile an enum to twice the size, and to a call that no bundler drops. */
function asPlainObject(declaration) {
  const [, name, body] = /^export enum (\w+) \{([^}]*)\}/.exec(declaration) ?? [];
  if (!name) return declaration;
  if (/^ {2}\w+ =/m.test(body)) throw new Error(`the @shared enum ${name} must leave its members to count from 0`);
  let count = 0;
  const members = body.replace(/^ {2}\w+(?=,$)/gm, (member) => `${member}: ${count++}`);
  return `export const ${name} = {${members}} as const;\nexport type ${name} = (typeof ${name})[keyof typeof ${name}];`;
}

export function launchersModule({ kernels, shared }) {
  const interfaces = kernels.map(({ args, fields }) => {
    return `export interface ${args} {\n${fields.map(({ name, type }) => `  ${name}: ${type};\n`).join("")}}`;
  });
  const launchers = kernels.map(({ name, args, fields }, id) =>
    [
      `export function ${name}(code: StepCode, launch: Launch, args: ${args}): void {`,
      `  code.begin(${id}, launch, ${fields.length})`,
      ...fields.map((field) => `    .${field.write}(args.${field.name})`),
      "}",
    ].join("\n"),
  );
  const header = `import type { Launch, Pointer, StepCode } from "../step-code.js";`;
  return `${[header, ...shared.map(asPlainObject), ...new Set(interfaces), ...launchers].join("\n\n")}\n`;
}
