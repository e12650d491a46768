// Reads what the package exports from the declaration files in dist/.
import { resolve } from "node:path";
import { isIdentifier, isSourceFile, isVariableDeclaration } from "typescript/ast/is";
import { API, SymbolFlags } from "typescript/sync";
import { packageEntries } from "../build/entries.js";
import { withPlainSignatures } from "./signatures.js";

function identifiersIn(node, found = []) {
  if (isIdentifier(node)) found.push(node);
  node.forEachChild((child) => void identifiersIn(child, found));
  return found;
}

class Surface {
  #checker;
  #described = new Set();

  constructor(checker) {
    this.#checker = checker;
  }

  #target(symbol) {
    return symbol.flags & SymbolFlags.Alias ? this.#checker.getAliasedSymbol(symbol) : symbol;
  }

  /** The statements of dist/ that declare a symbol. A parameter, a member or a built-in type has none. */
  #statements(symbol) {
    return symbol.declarations
      .map((handle) => handle.resolve())
      .map((node) => (isVariableDeclaration(node) ? node.parent.parent : node))
      .filter((node) => node.parent && isSourceFile(node.parent) && node.parent.fileName.startsWith(resolve("dist")));
  }

  /** Names and symbols, in alphabetical order. A namespace is flattened to `namespace.name`. */
  exportsOf(module, prefix = "") {
    const sorted = this.#checker.getExportsOfModule(module).toSorted((a, b) => a.name.localeCompare(b.name, "en"));
    return sorted.flatMap((exported) => {
      const symbol = this.#target(exported);
      if (symbol.flags & SymbolFlags.ValueModule) return this.exportsOf(symbol, `${prefix}${exported.name}.`);
      this.#described.add(symbol.id);
      return [{ name: prefix + exported.name, symbol }];
    });
  }

  /** `mentions` are the declarations that this one needs, that no entry exports, and that no earlier one has had. */
  describe({ name, symbol }) {
    const statements = this.#statements(symbol);
    const mentions = [];
    for (const identifier of statements.flatMap((statement) => identifiersIn(statement))) {
      const used = this.#checker.getSymbolAtLocation(identifier);
      const target = used && this.#target(used);
      if (!target || this.#described.has(target.id) || this.#statements(target).length === 0) continue;
      this.#described.add(target.id);
      const mention = this.describe({ name: target.name, symbol: target });
      mentions.push(mention, ...mention.mentions);
    }
    const texts = statements.map((node) => ({
      comment: node.jsDoc?.at(-1).getText() ?? "",
      code: withPlainSignatures(this.#checker, node),
    }));
    return { name, isValue: Boolean(symbol.flags & SymbolFlags.Value), texts, mentions };
  }
}

/** `{ specifier, declarations }` for each entry of the exports map that has types. */
export function readEntries() {
  const entries = packageEntries();
  const api = new API();
  try {
    const files = entries.map(({ types }) => resolve(types));
    const { options } = api.parseConfigFile(resolve("tsconfig.json"));
    // With this, the checker prints what is optional as it was written, and adds no `| undefined`.
    const program = api.createProgram(files, { ...options, exactOptionalPropertyTypes: true });
    const { checker } = program.getProject();
    const surface = new Surface(checker);
    const exports = files.map((file) => surface.exportsOf(checker.getSymbolAtLocation(program.getSourceFile(file))));
    return entries.map(({ specifier }, index) => ({
      specifier,
      declarations: exports[index].map((each) => surface.describe(each)),
    }));
  } finally {
    api.close();
  }
}
