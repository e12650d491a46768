// Tensor's methods as functions: `exp(x)` is `x.exp()`. The method is the one definition, and has the documentation.

import { promote } from "../ops/elementwise.js";
import { call, Tensor, unwrap } from "../tensor.js";
import { scope } from "./handle.js";
import type { Operand } from "./methods.js";

/** A method, with up to two overloads, as a function whose first argument takes the place of `this`. */
type FunctionForm<Name extends keyof Tensor, First = Tensor> = Tensor[Name] extends {
  (...args: infer Args): infer Result;
  (...args: infer OtherArgs): infer OtherResult;
}
  ? ((x: First, ...args: Args) => Result) & ((x: First, ...args: OtherArgs) => OtherResult)
  : never;

function invoke(x: Tensor, name: keyof Tensor, args: unknown[]): unknown {
  unwrap(x, String(name));
  return Reflect.apply(x[name] as () => unknown, x, args);
}

function functionOf<Name extends keyof Tensor>(name: Name): FunctionForm<Name> {
  return ((x: Tensor, ...args: unknown[]) => invoke(x, name, args)) as FunctionForm<Name>;
}

/** For operators, whose first operand may be a number too, as in `sub(1, x)`. */
function operatorOf<Name extends keyof Tensor>(name: Name): FunctionForm<Name, Operand> {
  const operator = (x: Operand, other: Operand, ...rest: unknown[]): unknown => {
    if (x instanceof Tensor) return invoke(x, name, [other, ...rest]);
    return scope(() => {
      const [first, second] = call(String(name), promote, String(name), [x, other]);
      return invoke(first, name, [second, ...rest]);
    });
  };
  return operator as FunctionForm<Name, Operand>;
}

/** {@link Tensor.neg} */
export const neg = /* @__PURE__ */ functionOf("neg");
/** {@link Tensor.abs} */
export const abs = /* @__PURE__ */ functionOf("abs");
/** {@link Tensor.sign} */
export const sign = /* @__PURE__ */ functionOf("sign");
/** {@link Tensor.floor} */
export const floor = /* @__PURE__ */ functionOf("floor");
/** {@link Tensor.ceil} */
export const ceil = /* @__PURE__ */ functionOf("ceil");
/** {@link Tensor.round} */
export const round = /* @__PURE__ */ functionOf("round");
/** {@link Tensor.trunc} */
export const trunc = /* @__PURE__ */ functionOf("trunc");
/** {@link Tensor.sqrt} */
export const sqrt = /* @__PURE__ */ functionOf("sqrt");
/** {@link Tensor.rsqrt} */
export const rsqrt = /* @__PURE__ */ functionOf("rsqrt");
/** {@link Tensor.reciprocal} */
export const reciprocal = /* @__PURE__ */ functionOf("reciprocal");
/** {@link Tensor.square} */
export const square = /* @__PURE__ */ functionOf("square");
/** {@link Tensor.exp} */
export const exp = /* @__PURE__ */ functionOf("exp");
/** {@link Tensor.expm1} */
export const expm1 = /* @__PURE__ */ functionOf("expm1");
/** {@link Tensor.log} */
export const log = /* @__PURE__ */ functionOf("log");
/** {@link Tensor.log1p} */
export const log1p = /* @__PURE__ */ functionOf("log1p");
/** {@link Tensor.log2} */
export const log2 = /* @__PURE__ */ functionOf("log2");
/** {@link Tensor.log10} */
export const log10 = /* @__PURE__ */ functionOf("log10");
/** {@link Tensor.sin} */
export const sin = /* @__PURE__ */ functionOf("sin");
/** {@link Tensor.cos} */
export const cos = /* @__PURE__ */ functionOf("cos");
/** {@link Tensor.tan} */
export const tan = /* @__PURE__ */ functionOf("tan");
/** {@link Tensor.asin} */
export const asin = /* @__PURE__ */ functionOf("asin");
/** {@link Tensor.acos} */
export const acos = /* @__PURE__ */ functionOf("acos");
/** {@link Tensor.atan} */
export const atan = /* @__PURE__ */ functionOf("atan");
/** {@link Tensor.sinh} */
export const sinh = /* @__PURE__ */ functionOf("sinh");
/** {@link Tensor.cosh} */
export const cosh = /* @__PURE__ */ functionOf("cosh");
/** {@link Tensor.tanh} */
export const tanh = /* @__PURE__ */ functionOf("tanh");
/** {@link Tensor.asinh} */
export const asinh = /* @__PURE__ */ functionOf("asinh");
/** {@link Tensor.acosh} */
export const acosh = /* @__PURE__ */ functionOf("acosh");
/** {@link Tensor.atanh} */
export const atanh = /* @__PURE__ */ functionOf("atanh");
/** {@link Tensor.erf} */
export const erf = /* @__PURE__ */ functionOf("erf");
/** {@link Tensor.lgamma} */
export const lgamma = /* @__PURE__ */ functionOf("lgamma");
/** {@link Tensor.relu} */
export const relu = /* @__PURE__ */ functionOf("relu");
/** {@link Tensor.sigmoid} */
export const sigmoid = /* @__PURE__ */ functionOf("sigmoid");
/** {@link Tensor.clamp} */
export const clamp = /* @__PURE__ */ functionOf("clamp");
/** {@link Tensor.clampMin} */
export const clampMin = /* @__PURE__ */ functionOf("clampMin");
/** {@link Tensor.clampMax} */
export const clampMax = /* @__PURE__ */ functionOf("clampMax");
/** {@link Tensor.logaddexp} */
export const logaddexp = /* @__PURE__ */ functionOf("logaddexp");
/** {@link Tensor.lerp} */
export const lerp = /* @__PURE__ */ functionOf("lerp");
/** {@link Tensor.nanToNum} */
export const nanToNum = /* @__PURE__ */ functionOf("nanToNum");
/** {@link Tensor.isnan} */
export const isnan = /* @__PURE__ */ functionOf("isnan");
/** {@link Tensor.isinf} */
export const isinf = /* @__PURE__ */ functionOf("isinf");
/** {@link Tensor.isfinite} */
export const isfinite = /* @__PURE__ */ functionOf("isfinite");
/** {@link Tensor.logicalNot} */
export const logicalNot = /* @__PURE__ */ functionOf("logicalNot");
/** {@link Tensor.bitwiseNot} */
export const bitwiseNot = /* @__PURE__ */ functionOf("bitwiseNot");
/** {@link Tensor.isclose} */
export const isclose = /* @__PURE__ */ functionOf("isclose");
/** {@link Tensor.allclose} */
export const allclose = /* @__PURE__ */ functionOf("allclose");
/** {@link Tensor.equal} */
export const equal = /* @__PURE__ */ functionOf("equal");

/** {@link Tensor.add} */
export const add = /* @__PURE__ */ operatorOf("add");
/** {@link Tensor.sub} */
export const sub = /* @__PURE__ */ operatorOf("sub");
/** {@link Tensor.mul} */
export const mul = /* @__PURE__ */ operatorOf("mul");
/** {@link Tensor.div} */
export const div = /* @__PURE__ */ operatorOf("div");
/** {@link Tensor.floorDivide} */
export const floorDivide = /* @__PURE__ */ operatorOf("floorDivide");
/** {@link Tensor.remainder} */
export const remainder = /* @__PURE__ */ operatorOf("remainder");
/** {@link Tensor.fmod} */
export const fmod = /* @__PURE__ */ operatorOf("fmod");
/** {@link Tensor.pow} */
export const pow = /* @__PURE__ */ operatorOf("pow");
/** {@link Tensor.atan2} */
export const atan2 = /* @__PURE__ */ operatorOf("atan2");
/** {@link Tensor.maximum} */
export const maximum = /* @__PURE__ */ operatorOf("maximum");
/** {@link Tensor.minimum} */
export const minimum = /* @__PURE__ */ operatorOf("minimum");
/** {@link Tensor.eq} */
export const eq = /* @__PURE__ */ operatorOf("eq");
/** {@link Tensor.ne} */
export const ne = /* @__PURE__ */ operatorOf("ne");
/** {@link Tensor.lt} */
export const lt = /* @__PURE__ */ operatorOf("lt");
/** {@link Tensor.le} */
export const le = /* @__PURE__ */ operatorOf("le");
/** {@link Tensor.gt} */
export const gt = /* @__PURE__ */ operatorOf("gt");
/** {@link Tensor.ge} */
export const ge = /* @__PURE__ */ operatorOf("ge");
/** {@link Tensor.logicalAnd} */
export const logicalAnd = /* @__PURE__ */ operatorOf("logicalAnd");
/** {@link Tensor.logicalOr} */
export const logicalOr = /* @__PURE__ */ operatorOf("logicalOr");
/** {@link Tensor.logicalXor} */
export const logicalXor = /* @__PURE__ */ operatorOf("logicalXor");
/** {@link Tensor.bitwiseAnd} */
export const bitwiseAnd = /* @__PURE__ */ operatorOf("bitwiseAnd");
/** {@link Tensor.bitwiseOr} */
export const bitwiseOr = /* @__PURE__ */ operatorOf("bitwiseOr");
/** {@link Tensor.bitwiseXor} */
export const bitwiseXor = /* @__PURE__ */ operatorOf("bitwiseXor");
/** {@link Tensor.bitwiseLeftShift} */
export const bitwiseLeftShift = /* @__PURE__ */ operatorOf("bitwiseLeftShift");
/** {@link Tensor.bitwiseRightShift} */
export const bitwiseRightShift = /* @__PURE__ */ operatorOf("bitwiseRightShift");

/** {@link Tensor.sum} */
export const sum = /* @__PURE__ */ functionOf("sum");
/** {@link Tensor.mean} */
export const mean = /* @__PURE__ */ functionOf("mean");
/** {@link Tensor.prod} */
export const prod = /* @__PURE__ */ functionOf("prod");
/** {@link Tensor.amax} */
export const amax = /* @__PURE__ */ functionOf("amax");
/** {@link Tensor.amin} */
export const amin = /* @__PURE__ */ functionOf("amin");
/** {@link Tensor.max} */
export const max = /* @__PURE__ */ functionOf("max");
/** {@link Tensor.min} */
export const min = /* @__PURE__ */ functionOf("min");
/** {@link Tensor.median} */
export const median = /* @__PURE__ */ functionOf("median");
/** {@link Tensor.nansum} */
export const nansum = /* @__PURE__ */ functionOf("nansum");
/** {@link Tensor.nanmean} */
export const nanmean = /* @__PURE__ */ functionOf("nanmean");
/** {@link Tensor.quantile} */
export const quantile = /* @__PURE__ */ functionOf("quantile");
/** {@link Tensor.kthvalue} */
export const kthvalue = /* @__PURE__ */ functionOf("kthvalue");
/** {@link Tensor.mode} */
export const mode = /* @__PURE__ */ functionOf("mode");
/** {@link Tensor.histc} */
export const histc = /* @__PURE__ */ functionOf("histc");
/** {@link Tensor.diff} */
export const diff = /* @__PURE__ */ functionOf("diff");
/** {@link Tensor.argmax} */
export const argmax = /* @__PURE__ */ functionOf("argmax");
/** {@link Tensor.argmin} */
export const argmin = /* @__PURE__ */ functionOf("argmin");
/** {@link Tensor.any} */
export const any = /* @__PURE__ */ functionOf("any");
/** {@link Tensor.all} */
export const all = /* @__PURE__ */ functionOf("all");
/** {@link Tensor.countNonzero} */
export const countNonzero = /* @__PURE__ */ functionOf("countNonzero");
/** {@link Tensor.std} */
export const std = /* @__PURE__ */ functionOf("std");
/** {@link Tensor.norm} */
export const norm = /* @__PURE__ */ functionOf("norm");
/** {@link Tensor.logsumexp} */
export const logsumexp = /* @__PURE__ */ functionOf("logsumexp");
/** {@link Tensor.softmax} */
export const softmax = /* @__PURE__ */ functionOf("softmax");
/** {@link Tensor.logSoftmax} */
export const logSoftmax = /* @__PURE__ */ functionOf("logSoftmax");
/** {@link Tensor.cumsum} */
export const cumsum = /* @__PURE__ */ functionOf("cumsum");
/** {@link Tensor.cumprod} */
export const cumprod = /* @__PURE__ */ functionOf("cumprod");
/** {@link Tensor.sort} */
export const sort = /* @__PURE__ */ functionOf("sort");
/** {@link Tensor.argsort} */
export const argsort = /* @__PURE__ */ functionOf("argsort");
/** {@link Tensor.topk} */
export const topk = /* @__PURE__ */ functionOf("topk");
/** {@link Tensor.unique} */
export const unique = /* @__PURE__ */ functionOf("unique");
/** {@link Tensor.bincount} */
export const bincount = /* @__PURE__ */ functionOf("bincount");
/** {@link Tensor.var}, whose name JavaScript reserves. */
export const variance = /* @__PURE__ */ functionOf("var");

/** {@link Tensor.reshape} */
export const reshape = /* @__PURE__ */ functionOf("reshape");
/** {@link Tensor.flatten} */
export const flatten = /* @__PURE__ */ functionOf("flatten");
/** {@link Tensor.squeeze} */
export const squeeze = /* @__PURE__ */ functionOf("squeeze");
/** {@link Tensor.unsqueeze} */
export const unsqueeze = /* @__PURE__ */ functionOf("unsqueeze");
/** {@link Tensor.permute} */
export const permute = /* @__PURE__ */ functionOf("permute");
/** {@link Tensor.transpose} */
export const transpose = /* @__PURE__ */ functionOf("transpose");
/** {@link Tensor.movedim} */
export const movedim = /* @__PURE__ */ functionOf("movedim");
/** {@link Tensor.narrow} */
export const narrow = /* @__PURE__ */ functionOf("narrow");
/** {@link Tensor.split} */
export const split = /* @__PURE__ */ functionOf("split");
/** {@link Tensor.chunk} */
export const chunk = /* @__PURE__ */ functionOf("chunk");
/** {@link Tensor.unbind} */
export const unbind = /* @__PURE__ */ functionOf("unbind");
/** {@link Tensor.flip} */
export const flip = /* @__PURE__ */ functionOf("flip");
/** {@link Tensor.roll} */
export const roll = /* @__PURE__ */ functionOf("roll");
/** {@link Tensor.tile} */
export const tile = /* @__PURE__ */ functionOf("tile");
/** {@link Tensor.repeatInterleave} */
export const repeatInterleave = /* @__PURE__ */ functionOf("repeatInterleave");
/** {@link Tensor.pad} */
export const pad = /* @__PURE__ */ functionOf("pad");
/** {@link Tensor.indexSelect} */
export const indexSelect = /* @__PURE__ */ functionOf("indexSelect");
/** {@link Tensor.gather} */
export const gather = /* @__PURE__ */ functionOf("gather");
/** {@link Tensor.take} */
export const take = /* @__PURE__ */ functionOf("take");
/** {@link Tensor.takeAlongDim} */
export const takeAlongDim = /* @__PURE__ */ functionOf("takeAlongDim");
/** {@link Tensor.scatter} */
export const scatter = /* @__PURE__ */ functionOf("scatter");
/** {@link Tensor.scatterAdd} */
export const scatterAdd = /* @__PURE__ */ functionOf("scatterAdd");
/** {@link Tensor.maskedSelect} */
export const maskedSelect = /* @__PURE__ */ functionOf("maskedSelect");
/** {@link Tensor.nonzero} */
export const nonzero = /* @__PURE__ */ functionOf("nonzero");

/** {@link Tensor.matmul} */
export const matmul = /* @__PURE__ */ functionOf("matmul");
/** {@link Tensor.mm} */
export const mm = /* @__PURE__ */ functionOf("mm");
/** {@link Tensor.bmm} */
export const bmm = /* @__PURE__ */ functionOf("bmm");
/** {@link Tensor.mv} */
export const mv = /* @__PURE__ */ functionOf("mv");
/** {@link Tensor.dot} */
export const dot = /* @__PURE__ */ functionOf("dot");
/** {@link Tensor.outer} */
export const outer = /* @__PURE__ */ functionOf("outer");
/** {@link Tensor.cross} */
export const cross = /* @__PURE__ */ functionOf("cross");
/** {@link Tensor.det} */
export const det = /* @__PURE__ */ functionOf("det");
/** {@link Tensor.inverse} */
export const inverse = /* @__PURE__ */ functionOf("inverse");
/** {@link Tensor.trace} */
export const trace = /* @__PURE__ */ functionOf("trace");
/** {@link Tensor.cov} */
export const cov = /* @__PURE__ */ functionOf("cov");
/** {@link Tensor.corrcoef} */
export const corrcoef = /* @__PURE__ */ functionOf("corrcoef");
/** {@link Tensor.tril} */
export const tril = /* @__PURE__ */ functionOf("tril");
/** {@link Tensor.triu} */
export const triu = /* @__PURE__ */ functionOf("triu");
/** {@link Tensor.diag} */
export const diag = /* @__PURE__ */ functionOf("diag");
/** {@link Tensor.diagonal} */
export const diagonal = /* @__PURE__ */ functionOf("diagonal");
/** {@link Tensor.diagEmbed} */
export const diagEmbed = /* @__PURE__ */ functionOf("diagEmbed");
/** {@link Tensor.bernoulli} */
export const bernoulli = /* @__PURE__ */ functionOf("bernoulli");
/** {@link Tensor.multinomial} */
export const multinomial = /* @__PURE__ */ functionOf("multinomial");
