// Stand-ins for the sources that stay with the caller. They have what src/io reads of a Blob and of a Response.

import type { Remote } from "comlink";
import type { Source } from "../../io/source.js";
import type { CallerSide, SentSource } from "../protocol.js";

export function receiveSource(caller: Remote<CallerSide>, sent: SentSource): Source {
  if (typeof sent === "string" || sent instanceof Blob) return sent;
  const { id } = sent;
  if ("size" in sent) {
    const slice = (start: number, end: number) => ({ arrayBuffer: () => caller.readRange(id, start, end) });
    return withFields(sent.name === undefined ? new Blob([]) : new File([], sent.name), { size: sent.size, slice });
  }
  const pull = async (body: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    const piece = await caller.readBody(id);
    if (piece) body.enqueue(piece);
    else body.close();
  };
  // With no room to read ahead, a response that the model does not need stays unread.
  const body = new ReadableStream({ pull }, { highWaterMark: 0 });
  return withFields(new Response(body, { headers: sent.headers }), sent.response);
}

/** The fields hide the getters of the object's class. */
function withFields<Target>(target: Target, fields: object): Target {
  return Object.defineProperties(target, Object.getOwnPropertyDescriptors(fields));
}
