// The source takes optional arguments as `...args` of a union of tuples. A reader wants one signature for each tuple.
import { NodeBuilderFlags } from "typescript/sync";

const PRINTING = NodeBuilderFlags.NoTruncation | NodeBuilderFlags.InTypeAlias;

function nodesIn(node, found = []) {
  found.push(node);
  node.forEachChild((child) => void nodesIn(child, found));
  return found;
}

/** The parameter lists that a rest parameter stands for, or undefined if it is a plain list or a type parameter. */
function spelledOut(checker, rest) {
  const type = checker.getTypeFromTypeNode(rest.type);
  const members = type.isUnionType() ? type.getTypes() : [type];
  if (!members.some((member) => checker.isTupleType(member))) return undefined;
  const lists = members.map((member) => {
    const text = checker.typeToString(member, undefined, PRINTING);
    if (!checker.isTupleType(member)) return `...${rest.name.getText()}: ${text}`;
    const list = text.slice(1, -1).replace(/^(?=\{)/, "options: ");
    // `object` stands for no further options.
    return list.replace(/, options\?: object$|\bobject & /g, "").replaceAll("; }", " }");
  });
  // A tuple's label cannot be a type parameter, so `Leading` calls its argument "first", and names it in a record.
  const leading = /Record<"(\w+)", (.+)>$/;
  const [, key = "first"] = lists.map((list) => list.match(leading)).find(Boolean) ?? [];
  const named = lists.map((list) => list.replace(/^first\b/, key).replace(leading, "{ $1: $2 }"));
  const isByName = (list) => Number(/^(options|bounds): /.test(list));
  return named.sort((a, b) => isByName(a) - isByName(b));
}

/** The text of a statement, with each such signature written out as overloads. */
export function withPlainSignatures(checker, statement) {
  let code = statement.getText();
  for (const node of nodesIn(statement)) {
    const rest = node.parameters?.at(-1);
    const lists = rest?.dotDotDotToken && rest.type && spelledOut(checker, rest);
    if (!lists) continue;
    const text = node.getText();
    const overloads = lists.map((list) => text.replace(rest.getText(), () => list).replace(", )", ")"));
    const isFunctionType = !text.endsWith(";");
    const joined = isFunctionType
      ? `(${overloads.join(") & (")})`
      : overloads.join(node === statement ? "\n" : "\n    ");
    code = code.replace(text, () => joined);
  }
  return code;
}
