// The messages of onnx.proto as plain objects, with its field names in camelCase. An absent string is "", an absent
// list is empty and an absent enum is 0. Fields that bear on neither running nor describing a model are dropped.

export interface ModelProto {
  irVersion: number;
  opsetImport: OperatorSetId[];
  producerName: string;
  producerVersion: string;
  domain: string;
  modelVersion?: bigint;
  docString: string;
  graph?: GraphProto;
  metadataProps: Entry[];
  functions: FunctionProto[];
}

export interface OperatorSetId {
  domain: string;
  version: number;
}

export interface Entry {
  key: string;
  value: string;
}

export interface GraphProto {
  name: string;
  node: NodeProto[];
  initializer: TensorProto[];
  sparseInitializer: SparseTensorProto[];
  input: ValueInfoProto[];
  output: ValueInfoProto[];
  valueInfo: ValueInfoProto[];
}

export interface FunctionProto {
  name: string;
  domain: string;
  overload: string;
  input: string[];
  output: string[];
  /** The names of attributes with no default. */
  attribute: string[];
  /** The attributes with a default. */
  attributeProto: AttributeProto[];
  node: NodeProto[];
  opsetImport: OperatorSetId[];
}

export interface NodeProto {
  name: string;
  opType: string;
  domain: string;
  overload: string;
  /** "" stands for an optional input or output that is left out. */
  input: string[];
  output: string[];
  attribute: AttributeProto[];
}

export const AttributeType = {
  FLOAT: 1,
  INT: 2,
  STRING: 3,
  TENSOR: 4,
  GRAPH: 5,
  FLOATS: 6,
  INTS: 7,
  STRINGS: 8,
  SPARSE_TENSOR: 11,
} as const;

export interface AttributeProto {
  name: string;
  /** An `AttributeType`. */
  type: number;
  /** In a function, the attribute of the call that this one stands for. */
  refAttrName: string;
  f?: number;
  i?: bigint;
  s?: Uint8Array;
  t?: TensorProto;
  g?: GraphProto;
  sparseTensor?: SparseTensorProto;
  tp?: TypeProto;
  floats: number[];
  ints: bigint[];
  strings: Uint8Array[];
}

/** Part of a file. */
export interface Span {
  readonly offset: number;
  readonly length: number;
}

export interface TensorProto {
  name: string;
  /** A `DataType`. */
  dataType: number;
  dims: number[];
  rawData?: Uint8Array;
  floatData: number[];
  doubleData: number[];
  int32Data: number[];
  int64Data: bigint[];
  uint64Data: bigint[];
  stringData: Uint8Array[];
  /** 1 when `externalData` says where the elements are. */
  dataLocation: number;
  externalData: Entry[];
  /** Not in onnx.proto: where in the model's file the raw elements lie, when they were too many to read with the rest. */
  span?: Span;
}

export interface SparseTensorProto {
  values?: TensorProto;
  indices?: TensorProto;
  dims: number[];
}

export interface ValueInfoProto {
  name: string;
  type?: TypeProto;
}

/** At most one field is set; none, for a sparse tensor or another type that Lanewise does not hold. */
export interface TypeProto {
  tensorType?: TensorType;
  sequenceType?: ContainerType;
  mapType?: MapType;
  optionalType?: ContainerType;
}

export interface MapType {
  /** A `DataType`. */
  keyType: number;
  valueType?: TypeProto;
}

export interface TensorType {
  /** A `DataType`. */
  elemType: number;
  /** Absent when even the rank is unknown. */
  shape?: TensorShapeProto;
}

export interface ContainerType {
  elemType?: TypeProto;
}

export interface TensorShapeProto {
  dim: Dimension[];
}

export interface Dimension {
  dimValue?: number;
  dimParam: string;
}
