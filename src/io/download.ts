import { fail } from "../core/errors.js";
import { type Contents, memoryContents, streamContents } from "./contents.js";
import { isNode } from "./node.js";

interface Download {
  /** How messages begin. */
  readonly label: string;
  readonly signal: AbortSignal | undefined;
  /** The reader goes from front to back, so the body need not be held. */
  readonly sequential: boolean | undefined;
  report(loaded: number, total: number | undefined): void;
}

export async function download(from: URL | Response, settings: Download): Promise<Contents> {
  const { label, signal } = settings;
  const response =
    from instanceof Response
      ? from
      : await fetch(from, { signal }).catch((error) => failNetwork(`${label}: cannot be fetched`, error, signal));
  const body = bodyOf(response, settings);
  const size = announcedSize(response);
  // A page cannot see whether another origin compressed the body, so there the size is only a hint.
  if (settings.sequential && response.ok && size && (isNode() || response.type !== "cors")) {
    return streamContents(body, size);
  }
  const pieces: Uint8Array[] = [];
  for await (const piece of body) pieces.push(piece);
  return memoryContents(pieces);
}

function announcedSize({ headers }: Response): number | undefined {
  return headers.has("content-encoding") ? undefined : Number(headers.get("content-length")) || undefined;
}

/** A response's body, as it arrives. Stopping early cancels the download. */
async function* bodyOf(response: Response, { label, signal, report }: Download): AsyncGenerator<Uint8Array> {
  if (response.bodyUsed || response.body?.locked) fail("ARGUMENT", `${label}: the Response's body was already read`);
  const reader = response.body?.getReader();
  // A stream that has failed rejects `cancel` with the error that `read` reports.
  const cancel = (): void => void reader?.cancel().catch(() => {});
  signal?.addEventListener("abort", cancel);
  try {
    if (!response.ok) fail("IO", `${label}: the server answered HTTP ${response.status} ${response.statusText}`.trim());
    const size = announcedSize(response) ?? -1;
    let loaded = 0;
    while (reader !== undefined && !signal?.aborted) {
      const { done, value } = await reader
        .read()
        .catch((error) => failNetwork(`${label}: the download broke off`, error, signal));
      if (done) break;
      loaded += value.length;
      report(loaded, loaded <= size ? size : undefined);
      yield value;
    }
    signal?.throwIfAborted();
    if (loaded !== size) report(loaded, loaded);
  } finally {
    signal?.removeEventListener("abort", cancel);
    cancel();
  }
}

function failNetwork(doing: string, error: Error, signal: AbortSignal | undefined): never {
  signal?.throwIfAborted();
  return fail("IO", `${doing}: ${(error.cause as Error | undefined)?.message || error.message}`, error);
}
