// A minimal WebAssembly assembler. An instruction is a function from its operands' bytecode to its own, so programs are
// written as expressions. Opcodes: https://webassembly.github.io/spec/core/binary/instructions.html

export type Code = number[];

const TYPES = { i32: 0x7f, f32: 0x7d, v128: 0x7b };
type Type = keyof typeof TYPES;

/** A parameter or local. The value is its `local.get` bytecode, and `set` returns its `local.set` bytecode. */
export type Variable = Code & { set(value: Code): Code };

export interface WasmFunction {
  parameters: Type[];
  result?: Type;
  body(declareLocal: (type: Type) => Variable, ...parameters: Variable[]): Code[];
}

function encodeUnsignedLeb128(value: number): Code {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...encodeUnsignedLeb128(value >>> 7)];
}

function encodeSignedLeb128(value: number): Code {
  return value >= -0x40 && value < 0x40 ? [value & 0x7f] : [(value & 0x7f) | 0x80, ...encodeSignedLeb128(value >> 7)];
}

const encodeSimdOpcode = (opcode: number) => [0xfd, ...encodeUnsignedLeb128(opcode)];
const defineOperator =
  (opcode: Code) =>
  (...operands: Code[]): Code => [...operands.flat(), ...opcode];
const defineLoad =
  (opcode: Code) =>
  (address: Code, offset: number): Code => [...address, ...opcode, 0, ...encodeUnsignedLeb128(offset)];
const defineStore =
  (opcode: Code) =>
  (address: Code, offset: number, value: Code): Code => [
    ...address,
    ...value,
    ...opcode,
    0,
    ...encodeUnsignedLeb128(offset),
  ];
const encodeVectorConstant = (values: Int32Array | Float32Array): Code => [
  ...encodeSimdOpcode(0x0c),
  ...new Uint8Array(values.buffer),
];

const defineHorizontalSum = (extract: number, add: number) => (vector: Code) =>
  [0, 1, 2, 3].flatMap((lane) => [...vector, ...encodeSimdOpcode(extract), lane, ...(lane ? [add] : [])]);

export const i32 = {
  const: (value: number): Code => [0x41, ...encodeSignedLeb128(value)],
  load: defineLoad([0x28]),
  loadByte: defineLoad([0x2d]),
  store: defineStore([0x36]),
  isZero: defineOperator([0x45]),
  lessThan: defineOperator([0x49]),
  popcount: defineOperator([0x69]),
  add: defineOperator([0x6a]),
  sub: defineOperator([0x6b]),
  mulConst: (value: Code, factor: number): Code => [...value, 0x41, ...encodeSignedLeb128(factor), 0x6c],
  and: defineOperator([0x71]),
  xor: defineOperator([0x73]),
  shiftRight: defineOperator([0x76]),
};

export const v128 = {
  load: defineLoad(encodeSimdOpcode(0x00)),
  /** Loads from the shared memory. All other loads and stores access the private memory. */
  loadShared: (address: Code): Code => [...address, ...encodeSimdOpcode(0x00), 0x40, 1, 0],
  /** Loads one 32-bit value into all four lanes. */
  loadSplat: defineLoad(encodeSimdOpcode(0x09)),
  store: defineStore(encodeSimdOpcode(0x0b)),
  and: defineOperator(encodeSimdOpcode(0x4e)),
  andNot: defineOperator(encodeSimdOpcode(0x4f)),
  or: defineOperator(encodeSimdOpcode(0x50)),
  xor: defineOperator(encodeSimdOpcode(0x51)),
  swizzle: defineOperator(encodeSimdOpcode(0x100)),
  /** Bits of the first operand where the third has ones, and of the second elsewhere. */
  bitselect: defineOperator(encodeSimdOpcode(0x52)),
};

export const i32x4 = {
  const: (...values: number[]) =>
    encodeVectorConstant(Int32Array.from({ length: 4 }, (_, lane) => values[lane] ?? values[0]!)),
  splat: defineOperator(encodeSimdOpcode(0x11)),
  sum: defineHorizontalSum(0x1b, 0x6a),
  equal: defineOperator(encodeSimdOpcode(0x37)),
  bitmask: defineOperator(encodeSimdOpcode(0xa4)),
  shiftRight: defineOperator(encodeSimdOpcode(0xad)),
  add: defineOperator(encodeSimdOpcode(0xae)),
  sub: defineOperator(encodeSimdOpcode(0xb1)),
  mul: defineOperator(encodeSimdOpcode(0xb5)),
  min: defineOperator(encodeSimdOpcode(0xb6)),
};

export const f32x4 = {
  const: (value: number) => encodeVectorConstant(new Float32Array(4).fill(value)),
  splat: defineOperator(encodeSimdOpcode(0x13)),
  sum: defineHorizontalSum(0x1f, 0x92),
  greaterThan: defineOperator(encodeSimdOpcode(0x44)),
  add: defineOperator(encodeSimdOpcode(0xe4)),
  sub: defineOperator(encodeSimdOpcode(0xe5)),
  mul: defineOperator(encodeSimdOpcode(0xe6)),
  div: defineOperator(encodeSimdOpcode(0xe7)),
  min: defineOperator(encodeSimdOpcode(0xea)),
  max: defineOperator(encodeSimdOpcode(0xeb)),
  convertFromInts: defineOperator(encodeSimdOpcode(0xfa)),
  /** a × b + c, fused if the processor supports FMA. */
  mulAdd: defineOperator(encodeSimdOpcode(0x105)),
};

const [LOOP, IF, END, BR_IF, NO_RESULT] = [0x03, 0x04, 0x0b, 0x0d, 0x40];

export function emitDoWhile(body: Code[], condition: Code): Code {
  return [LOOP, NO_RESULT, ...body, condition, BR_IF, 0, END].flat();
}

/** Emits a loop that runs `body` with `counter` at `from`, `from + step` and so on, while `counter < to`. */
export function emitForLoop(counter: Variable, from: Code, to: Code, step: number, body: Code[]): Code {
  const condition = i32.lessThan(counter, to);
  const increment = counter.set(i32.add(counter, i32.const(step)));
  return [counter.set(from), condition, IF, NO_RESULT, emitDoWhile([...body, increment], condition), END].flat();
}

const encodeVector = (items: Code[]): Code => [...encodeUnsignedLeb128(items.length), ...items.flat()];
const encodeWithLength = (code: Code): Code => [...encodeUnsignedLeb128(code.length), ...code];
const encodeSection = (id: number, items: Code[]): Code => [id, ...encodeWithLength(encodeVector(items))];
const encodeName = (text: string) => encodeWithLength([...new TextEncoder().encode(text)]);

function encodeFunction({ parameters, body }: WasmFunction): Code {
  const types: Type[] = [];
  const declareLocal = (type: Type): Variable => {
    const index = encodeUnsignedLeb128(types.push(type) - 1);
    return Object.assign([0x20, ...index], { set: (value: Code) => [...value, 0x21, ...index] });
  };
  const statements = body(declareLocal, ...parameters.map(declareLocal));
  const locals = types.slice(parameters.length).map((type) => [1, TYPES[type]]);
  return encodeWithLength([...encodeVector(locals), ...statements.flat(), END]);
}

/** Compiles a module that exports `functions`, and imports `memory.private` and `memory.shared`. */
export function assembleModule(functions: Record<string, WasmFunction>): WebAssembly.Module {
  const definitions = Object.values(functions);
  const encodeTypes = (types: Type[]) => encodeVector(types.map((type) => [TYPES[type]]));
  const signatures = definitions.map(({ parameters, result }) => [
    0x60,
    ...encodeTypes(parameters),
    ...encodeTypes(result ? [result] : []),
  ]);
  const exports = Object.keys(functions).map((key, index) => [...encodeName(key), 0, index]);
  const encodeMemoryImport = (key: string, limits: Code) => [...encodeName("memory"), ...encodeName(key), 2, ...limits];
  const bytes = [
    [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    encodeSection(1, signatures),
    encodeSection(2, [
      encodeMemoryImport("private", [0, 0]),
      encodeMemoryImport("shared", [3, 0, ...encodeUnsignedLeb128(2 ** 16)]),
    ]),
    encodeSection(3, [...definitions.keys()].map(encodeUnsignedLeb128)),
    encodeSection(7, exports),
    encodeSection(10, definitions.map(encodeFunction)),
  ];
  return new WebAssembly.Module(Uint8Array.from(bytes.flat()));
}

export function createMemory(minBytes: number, shared: boolean): WebAssembly.Memory {
  const pageCount = Math.ceil(minBytes / 2 ** 16);
  return new WebAssembly.Memory({ initial: pageCount, maximum: pageCount, shared });
}
