import { LanewiseError, reworded } from "../core/errors.js";

interface Named {
  namedModules(): [name: string, module: object][];
}

/** The innermost module that an error left, and the message that it had there. */
const origins = /* @__PURE__ */ new WeakMap<object, { readonly layer: object; readonly message: string }>();

/** `error` as it leaves the `forward` of `module`. A layer does not know its name, so each module around it renames it. */
export function inModule(error: unknown, module: Named): unknown {
  if (!(error instanceof LanewiseError)) return error;
  const origin = origins.get(error) ?? { layer: module, message: error.message };
  const [name] = module.namedModules().find(([, inner]) => inner === origin.layer) ?? [];
  const [outer, inner] = [module, origin.layer].map(({ constructor: { name } }) => name);
  const isNamed = name === undefined || (name === "" && origin.message.toLowerCase().startsWith(inner.toLowerCase()));
  const place = name ? `layer "${name}" (${inner}) of ${outer}` : outer;
  const located = isNamed ? error : reworded(error, `${origin.message}, in ${place}`);
  origins.set(located, origin);
  return located;
}
