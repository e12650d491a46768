// Messages to bytes.

import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { fail } from "../../core/errors.js";
import { wireTypeOf } from "./decode.js";
import { type Field, isList, isMessageName, type MessageName, type Messages, SCHEMAS } from "./schema.js";

/** Protobuf's limit on one message. */
const MAX_BYTES = 2 ** 31 - 1;

export function encode<Name extends MessageName>(name: Name, message: Messages[Name]): Uint8Array {
  const writer = new BinaryWriter();
  writeFields(writer, name, message, { bytes: 0 });
  return writer.finish();
}

function writeFields(writer: BinaryWriter, name: MessageName, message: object, total: { bytes: number }): void {
  const write = (kind: Field[1], content: unknown): void => {
    if (isMessageName(kind)) {
      writeFields(writer.fork(), kind, content as object, total);
      writer.join();
      return;
    }
    if (content instanceof Uint8Array) total.bytes += content.length;
    if (total.bytes > MAX_BYTES) fail("LIMIT", "ONNX: the model is past the limit of 2 GiB for one file");
    writer[kind === "int" ? "int64" : kind](content as never);
  };

  for (const [number, field] of Object.entries<Field>(SCHEMAS[name])) {
    const [key, kind, label] = field;
    const content = (message as Record<string, unknown>)[key];
    if (content === undefined || (label === undefined && !content)) continue;
    const items = isList(field) ? (content as unknown[]) : [content];
    if (label === "packed" && items.length > 0) {
      writer.tag(Number(number), WireType.LengthDelimited).fork();
      for (const item of items) write(kind, item);
      writer.join();
      continue;
    }
    for (const item of items) {
      writer.tag(Number(number), wireTypeOf(kind));
      write(kind, item);
    }
  }
}
