import { type DType, ITEM_SIZE, isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { toStored } from "../../core/host-array.js";
import type { Node, Op } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { chainOp, type Link } from "../../ops/chain.js";
import { copyOp } from "../../ops/copy.js";
import { rampOp } from "../../ops/create.js";
import * as kernels from "../generated/kernels.js";
import { BLOCK_ELEMENTS, Opcode, REGISTER_BYTES, REGISTER_TABLE_BYTES, SPARE_REGISTERS } from "../generated/kernels.js";
import { advance, type Pointer } from "../step-code.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { ELEMENT_TYPE, lanesOf } from "./element-type.js";
import { planLoops } from "./elementwise-loops.js";

interface Program {
  /** What the kernel computes in. */
  readonly domain: DType;
  /** Five words for each instruction: the opcode, the target register and three operand registers. */
  readonly words: readonly number[];
  readonly registers: number;
}

const WORDS_PER_INSTRUCTION = 5;

/** Some 10 µs of work. */
const ELEMENTS_PER_TILE = 32768;

/** A literal is not rounded to its dtype, so `bytes.lt(300)` needs wider lanes than `bytes` does. */
export function domainOf(opcode: Opcode, inputs: readonly Value[]): DType {
  const { dtype } = inputs[inputs.length - 1];
  const lanes = lanesOf(dtype);
  if (isFloat(dtype) || ITEM_SIZE[dtype] === 8) return lanes;
  if (opcode >= Opcode.truncDivide && opcode <= Opcode.bitwiseRightShift) return "int64";
  // These give the same low bits in lanes of any width.
  if ((opcode >= Opcode.add && opcode <= Opcode.mul) || (opcode >= Opcode.bitwiseAnd && opcode < Opcode.gate))
    return lanes;
  const numbers = inputs.map(({ literal = 0 }) => Number(literal));
  if (numbers.every((number) => number === (lanes === "uint8" ? number & 255 : number | 0))) return lanes;
  const compares = opcode >= Opcode.maximum && opcode !== Opcode.where;
  return compares && numbers.some((number) => Math.abs(number) >= 2 ** 63) ? "float64" : "int64";
}

function opcodeOf(op: Op): Opcode {
  // A missing one would be written as 0, and the op would copy its operand.
  const opcode: Opcode | undefined = Opcode[op.name as keyof typeof Opcode];
  return opcode ?? fail("UNSUPPORTED", `${op.name} is marked elementwise, but the kernel has no opcode of that name`);
}

const literalFloat = /* @__PURE__ */ new Float32Array(1);
const literalWord = /* @__PURE__ */ new Int32Array(literalFloat.buffer);

/** Integers go as int64, whose first bytes are the same literal in any narrower lane. */
function literalType(domain: DType): DType {
  return isFloat(domain) ? domain : "int64";
}

/** A literal goes into the steps themselves, and so takes no memory from the pool. */
function embed(steps: Steps, domain: DType, literal: number | bigint): Pointer {
  if (domain !== "float32") return steps.table(new Int32Array(toStored(literalType(domain), [literal]).buffer));
  literalFloat[0] = Number(literal);
  return steps.table(literalWord);
}

/** How many elements fit a register in each type that they pass through. A cast passes through lanes of 32 bits or more. */
function capacityFor(domain: DType, operands: readonly Value[]): number {
  let widest = ITEM_SIZE[domain];
  for (const { dtype } of operands) {
    if (dtype !== domain && widest * ITEM_SIZE[dtype] > 1)
      widest = Math.max(widest, 4, ITEM_SIZE[lanesOf(dtype)], ITEM_SIZE[lanesOf(domain)]);
  }
  return (8 * BLOCK_ELEMENTS) / widest;
}

function launch(steps: Steps, node: Node<readonly Value[]>, program: Program): void {
  const { inputs } = node;
  const [output] = node.outputs;
  const { domain, words, registers } = program;
  for (const input of inputs) steps.mayOverwrite(node, input);
  const operands = [...inputs, output];
  const { sizes, strides, blockRows, blockColumns } = planLoops(operands, capacityFor(domain, operands));

  const table = new Array<number | Pointer>(4 * operands.length);
  for (let i = 0; i < operands.length; i++) {
    const { literal, dtype } = operands[i];
    const size = literal === undefined ? ITEM_SIZE[dtype] : 0;
    table[4 * i] = literal === undefined ? steps.at(operands[i]) : embed(steps, domain, literal);
    table[4 * i + 1] = ELEMENT_TYPE[literal === undefined ? dtype : domain];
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
  const scratch = REGISTER_TABLE_BYTES + (SPARE_REGISTERS + registers) * REGISTER_BYTES;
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

function copyProgram(source: Value): Program {
  return {
    domain: source.literal === undefined ? source.dtype : domainOf(Opcode.copy, [source]),
    words: [],
    registers: 1,
  };
}

interface Instruction {
  readonly opcode: Opcode;
  readonly operands: readonly number[];
}

/**
 * An instruction for each link. A product and its sum take one pass, and so does a leaky ReLU, with the same bits. The
 * links that this leaves unread have none.
 */
export function chainInstructions(inputs: readonly Value[], links: readonly Link[]): (Instruction | undefined)[] {
  const operandsOf = (place: number, name: string): readonly number[] => {
    const link: Link | undefined = links[place - inputs.length];
    return link?.op.name === name ? link.operands : [];
  };
  const merged = ({ op, operands }: Link): Instruction => {
    const [a, b, c] = operands;
    const opcode = opcodeOf(op);
    if (opcode === Opcode.add) {
      const terms = [
        [...operandsOf(a, "mul"), b],
        [...operandsOf(b, "mul"), a],
      ].find(({ length }) => length === 3);
      if (terms) return { opcode: Opcode.mulThenAdd, operands: terms };
    }
    const [[bound, tested], [scaled, slope]] = [operandsOf(a, "lt"), operandsOf(c, "mul")];
    const leaks = opcode === Opcode.where && inputs[bound]?.literal === 0 && tested === b && scaled === b;
    return leaks ? { opcode: Opcode.leak, operands: [b, slope] } : { opcode, operands };
  };
  const instructions = new Array<Instruction | undefined>(links.length);
  const read = new Set([inputs.length + links.length - 1]);
  for (let index = links.length - 1; index >= 0; index--) {
    instructions[index] = read.has(inputs.length + index) ? merged(links[index]) : undefined;
    for (const operand of instructions[index]?.operands ?? []) read.add(operand);
  }
  return instructions;
}

/** A result takes the register of one that is no longer needed, so that a long chain stays in the cache. */
function chainProgram(inputs: readonly Value[], links: readonly Link[]): Program {
  const instructions = chainInstructions(inputs, links);
  const lastReads: number[] = [];
  instructions.forEach((instruction, index) => {
    for (const operand of instruction?.operands ?? []) lastReads[operand] = index;
  });
  const registerOf = [...inputs.keys()];
  const unused: number[] = [];
  const words: number[] = [];
  let registers = inputs.length;
  instructions.forEach((instruction, index) => {
    if (!instruction) return;
    for (const operand of new Set(instruction.operands)) {
      if (operand >= inputs.length && lastReads[operand] === index) unused.push(registerOf[operand]);
    }
    const target = unused.pop() ?? registers++;
    const [a, b = a, c = a] = instruction.operands.map((operand) => registerOf[operand]);
    words.push(instruction.opcode, target, a, b, c);
    registerOf[inputs.length + index] = target;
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
    prepare: (steps, node) =>
      launch(steps, node, { domain: domainOf(opcode, node.inputs), words, registers: arity + 1 }),
  });
}

const ramp = /* @__PURE__ */ bind(rampOp, {
  prepare(steps, { outputs: [y], attrs: { count, step, start, rising, end } }) {
    const size = ITEM_SIZE[y.dtype];
    const part = (first: number, length: number, origin: number, originAt: number): void => {
      const output = steps.table([advance(steps.at(y), first * size), ELEMENT_TYPE[y.dtype], 0, size]);
      const originStepAndPlace = steps.table(new Int32Array(Float64Array.of(origin, step, originAt).buffer));
      const scratch = (1 + SPARE_REGISTERS) * REGISTER_BYTES;
      const launch = { tiles: Math.ceil(length / BLOCK_ELEMENTS), work: length, scratch };
      kernels.ramp(steps, launch, { output, count: length, originStepAndPlace });
    };
    part(0, rising, start, 0);
    if (rising < count) part(rising, count - rising, end, count - rising - 1);
  },
});

export const elementwiseBindings: readonly Binding[] = [
  ramp,
  /* @__PURE__ */ bind(copyOp, {
    prepare: (steps, node) => launch(steps, node, copyProgram(node.inputs[0])),
  }),
  /* @__PURE__ */ bind(chainOp, {
    prepare: (steps, node) => launch(steps, node, chainProgram(node.inputs, node.attrs.links)),
  }),
];
