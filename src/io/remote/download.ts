// From a URL or a Response to a file's contents, through the cache if that is on.

import { isLengthCertain, openEntry } from "#host";
import { fail } from "../../core/errors.js";
import { TimeSlice } from "../../core/event-loop.js";
import { type Contents, memoryContents, streamContents } from "../contents.js";
import { bodyOf, type Transfer } from "./body.js";
import { askUnlessCurrent, keptBodyOf } from "./cache.js";
import { request } from "./request.js";
import { ABSENT, checkResponse, type Download, isPage, versionOf } from "./response.js";

export async function downloadUrl(url: URL, download: Download): Promise<Contents> {
  // A range is never compressed, which makes its size certain in a page too. JSON is better off compressed.
  const offset = download.isHub && download.sequential && !url.pathname.endsWith(".json") ? 0 : undefined;
  const ask = (): Promise<Response> => request(url, download, offset);
  // A store that cannot be read cannot be written either, and that is when it is reported.
  const entry = download.cache ? await openEntry(url).catch(() => {}) : undefined;
  const response = await (entry ? askUnlessCurrent(url, entry, download, ask) : ask());
  if (!response && entry && entry.version !== ABSENT) return entry.contents;
  await entry?.contents.close?.();
  if (!response) return fail("IO", `${download.label}: there is no such file`, ABSENT);

  const transfer = transferOf(response, url, download);
  // Offline, this tells a file that the server lacks from one that was never fetched.
  if (download.cache && download.isOptional && transfer.version === ABSENT) {
    await keptBodyOf(url, transfer, download).next();
  }
  checkResponse(response, download);
  const isKept = download.cache && !isPage(response);
  return contentsOf(isKept ? keptBodyOf(url, transfer, download) : bodyOf(transfer, download), transfer, download);
}

export function readResponse(response: Response, download: Download): Promise<Contents> {
  if (response.bodyUsed || response.body?.locked) {
    fail("ARGUMENT", `${download.label}: the Response's body was already read`);
  }
  checkResponse(response, download);
  const transfer = transferOf(response, undefined, download);
  return contentsOf(bodyOf(transfer, download), transfer, download);
}

function transferOf(response: Response, url: URL | undefined, download: Download): Transfer {
  const isCertain = (download.isHub && response.status === 206) || isLengthCertain(response, url !== undefined);
  return {
    response,
    url,
    version: versionOf(response, download),
    size: isCertain ? announcedSize(response) : undefined,
  };
}

function announcedSize({ headers }: Response): number | undefined {
  return headers.has("content-encoding") ? undefined : Number(headers.get("content-length")) || undefined;
}

async function contentsOf(body: AsyncGenerator<Uint8Array>, transfer: Transfer, download: Download): Promise<Contents> {
  const pieces = withProgress(body, announcedSize(transfer.response) ?? -1, download);
  if (download.sequential && transfer.size) {
    const finish = async (): Promise<void> => {
      if (download.cache) for await (const _ of pieces);
    };
    return { ...streamContents(pieces, transfer.size), finish, reportsProgress: true };
  }
  const held: Uint8Array[] = [];
  // Pieces that have already arrived are read with no turn of the event loop, and on a fast network all of them have.
  const slice = new TimeSlice();
  for await (const piece of pieces) {
    held.push(piece);
    await slice.renew();
  }
  return { ...memoryContents(held), reportsProgress: true };
}

async function* withProgress(body: AsyncGenerator<Uint8Array>, expected: number, { report }: Download) {
  let loaded = 0;
  for await (const piece of body) {
    loaded += piece.length;
    report(loaded, loaded <= expected ? expected : undefined);
    yield piece;
  }
  if (loaded !== expected) report(loaded, loaded);
}
