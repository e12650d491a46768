import { type DType, ITEM_SIZE, isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { toStored } from "../../core/host-array.js";
import type { Node, Op } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { chainOp, type Link } from "../../ops/chain.js";
import { copyOp } from "../../ops/copy.js";
import * as kernels from "../generated/kernels.js";
import { BLOCK_ELEMENTS, Opcode, REGISTER_BYTES, REGISTER_TABLE_BYTES } from "../generated/kernels.js";
import type { Pointer } from "../step-code.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { ELEMENT_TYPE } from "./element-type.js";
import { planLoops } from "./elementwise-loops.js";

/** What the kernel computes in. */
type Domain = "float32" | "float64" | "int64" | "uint64";

interface Program {
  readonly domain: Domain;
  /** Five words for each instruction: the opcode, the target register and three operand registers. */
  readonly words: readonly number[];
  readonly registers: number;
  /** Set for a plain copy, which moves bits under whichever dtype of that size is fastest. */
  readonly movedAs?: DType;
}

const WORDS_PER_INSTRUCTION = 5;

/** Some 10 µs of work. */
const ELEMENTS_PER_TILE = 32768;

/** A float32 register carries any 32 bits unchanged, and narrower integers exactly. */
const MOVED_AS: Readonly<Record<number, DType>> = { 1: "uint8", 2: "uint16", 4: "float32", 8: "int64" };

/** The primitives that cannot overflow, so that 8- and 16-bit integers may take the vector path. */
function isExactInFloat(opcode: Opcode): boolean {
  return opcode === Opcode.relu || (opcode >= Opcode.maximum && opcode <= Opcode.le) || opcode >= Opcode.gate;
}

function domainOf(dtype: DType): Domain {
  if (dtype === "float64" || dtype === "uint64") return dtype;
  return isFloat(dtype) || dtype === "bool" ? "float32" : "int64";
}

function opcodeOf(op: Op): Opcode {
  // A missing one would be written as 0, and the op would copy its operand.
  const opcode: Opcode | undefined = Opcode[op.name as keyof typeof Opcode];
  return opcode ?? fail("UNSUPPORTED", `${op.name} is marked elementwise, but the kernel has no opcode of that name`);
}

const literalFloat = /* @__PURE__ */ new Float32Array(1);
const literalWord = /* @__PURE__ */ new Int32Array(literalFloat.buffer);

/** A literal goes into the steps themselves, and so takes no memory from the pool. */
function embed(steps: Steps, domain: Domain, literal: number | bigint): Pointer {
  if (domain !== "float32") return steps.table(new Int32Array(toStored(domain, [literal]).buffer));
  literalFloat[0] = Number(literal);
  return steps.table(literalWord);
}

function launch(steps: Steps, node: Node<readonly Value[]>, program: Program): void {
  const { inputs } = node;
  const [output] = node.outputs;
  const { domain, words, registers, movedAs } = program;
  for (const input of inputs) steps.mayOverwrite(node, input);
  const operands = [...inputs, output];
  const { sizes, strides, blockRows, blockColumns } = planLoops(operands, (8 * BLOCK_ELEMENTS) / ITEM_SIZE[domain]);

  const table = new Array<number | Pointer>(4 * operands.length);
  for (let i = 0; i < operands.length; i++) {
    const { literal, dtype } = operands[i];
    const size = literal === undefined ? ITEM_SIZE[dtype] : 0;
    table[4 * i] = literal === undefined ? steps.at(operands[i]) : embed(steps, domain, literal);
    table[4 * i + 1] = ELEMENT_TYPE[literal === undefined ? (movedAs ?? dtype) : domain];
    table[4 * i + 2] = strides[i][1] * size;
    table[4 * i + 3] = strides[i][0] * size;
  }
  const outerDims: number[] = [];
  let blockCount = Math.ceil(sizes[0] / blockColumns) * Math.ceil(sizes[1] / blockRows);
  for (let dim = 2; dim < sizes.length; dim++) {
    outerDims.push(sizes[dim], ...operands.map(({ dtype }, i) => strides[i][dim] * ITEM_SIZE[dtype]));
    blockCount *= sizes[dim];
  }

  const count = output.numel;
  const instructionCount = words.length / WORDS_PER_INSTRUCTION;
  const blocksPerTile = Math.ceil(blockCount / Math.ceil((count * Math.max(1, instructionCount)) / ELEMENTS_PER_TILE));
  const work = count * (operands.length + instructionCount);
  const scratch = REGISTER_TABLE_BYTES + registers * REGISTER_BYTES;
  kernels.elementwise(
    steps,
    { tiles: Math.ceil(blockCount / blocksPerTile), work, scratch },
    {
      domain: ELEMENT_TYPE[domain],
      operands: steps.table(table),
      inputCount: inputs.length,
      program: steps.table(words),
      instructionCount,
      outerDims: outerDims.length > 0 ? steps.table(outerDims) : undefined,
      rows: sizes[1],
      columns: sizes[0],
      blockRows,
      blockColumns,
      blockCount,
      blocksPerTile,
    },
  );
}

function copyProgram({ dtype, literal }: Value, target: Value): Program {
  if (literal !== undefined) {
    // Only float32 is stored a vector at a time.
    const isSmallInteger = Number.isInteger(Number(literal)) && Math.abs(Number(literal)) <= 2 ** 24;
    return { domain: isSmallInteger ? "float32" : domainOf(dtype), words: [], registers: 1 };
  }
  if (dtype === target.dtype) {
    const movedAs = MOVED_AS[ITEM_SIZE[dtype]];
    return { domain: domainOf(movedAs === "int64" ? "int64" : "float32"), words: [], registers: 1, movedAs };
  }
  const isExact = ITEM_SIZE[dtype] <= 2 || (dtype === "int32" && target.dtype === "float32");
  return { domain: isExact ? "float32" : domainOf(dtype), words: [], registers: 1 };
}

/** A link's result takes the register of one that is no longer needed, so that a long chain stays in the cache. */
function chainProgram(inputCount: number, links: readonly Link[]): Program {
  const lastReads: number[] = [];
  links.forEach(({ operands }, index) => {
    for (const operand of operands) lastReads[operand] = index;
  });
  const registerOf = Array.from({ length: inputCount }, (_, input) => input);
  const unused: number[] = [];
  const words: number[] = [];
  let registers = inputCount;
  links.forEach(({ op, operands }, index) => {
    for (const operand of new Set(operands)) {
      if (operand >= inputCount && lastReads[operand] === index) unused.push(registerOf[operand]);
    }
    const target = unused.pop() ?? registers++;
    const [a, b = a, c = a] = operands.map((operand) => registerOf[operand]);
    words.push(opcodeOf(op), target, a, b, c);
    registerOf.push(target);
  });
  return { domain: "float32", words, registers };
}

/** The binding of any op that is `elementwise`, but for `copy`: its name is its opcode. */
export function primitiveBinding(op: Op): Binding {
  const opcode = opcodeOf(op);
  const arity = opcode >= Opcode.where ? 3 : opcode >= Opcode.add ? 2 : 1;
  const words = [opcode, arity, 0, Math.min(1, arity - 1), arity - 1];
  return bind(op as Op<readonly Value[]>, {
    // A primitive that can be spelt out in others has only its vector form.
    supports: ([x]) => !op.expand || x.dtype === "float32",
    prepare(steps, node) {
      const { dtype } = node.inputs[arity - 1];
      const isNarrow = ITEM_SIZE[dtype] <= 2 && isExactInFloat(opcode);
      launch(steps, node, { domain: isNarrow ? "float32" : domainOf(dtype), words, registers: arity + 1 });
    },
  });
}

export const elementwiseBindings: readonly Binding[] = [
  /* @__PURE__ */ bind(copyOp, {
    prepare: (steps, node) => launch(steps, node, copyProgram(node.inputs[0], node.outputs[0])),
  }),
  /* @__PURE__ */ bind(chainOp, {
    prepare: (steps, node) => launch(steps, node, chainProgram(node.inputs.length, node.attrs.links)),
  }),
];
