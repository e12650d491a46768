// What a server's answer says of the file that was asked for.

import { fail } from "../../core/errors.js";

export interface Download {
  /** The URL less its secrets, or the `hf:` address. */
  readonly name: string;
  /** How messages begin. */
  readonly label: string;
  /** What the URL's own origin, and no other, is sent. */
  readonly headers?: Headers;
  readonly isHub: boolean;
  readonly cache: boolean;
  /** The reader can do without this file. */
  readonly isOptional: boolean;
  /** The reader goes from front to back, so the body need not be held. */
  readonly sequential: boolean | undefined;
  readonly signal: AbortSignal | undefined;
  report(loaded: number, total: number | undefined): void;
}

/** The cause of an error that says that there is no such file, and the version of such a file. */
export const ABSENT = "ABSENT";

/** Something that changes when the file does. It is empty if the server gives nothing of the kind. */
export function versionOf(response: Response, download: Download): string {
  const { ok, status, headers } = response;
  if (status === 404 && !(download.isHub && hubRefusal(response))) return ABSENT;
  // Many development servers answer with the app's page for whatever they lack.
  if (download.isOptional && isPage(response)) return ABSENT;
  // A server weakens the tag of a file that it compresses.
  return (ok && (headers.get("etag")?.replace(/^W\//, "") ?? headers.get("last-modified"))) || "";
}

export function isPage({ ok, headers }: Response): boolean {
  return ok && /^text\/html/.test(headers.get("content-type") ?? "");
}

/** Throws unless the response carries the file. */
export function checkResponse(response: Response, download: Download): void {
  const isAbsent = versionOf(response, download) === ABSENT;
  if (response.ok && !isAbsent) return;
  discard(response);
  const answer = `the server answered HTTP ${response.status} ${response.statusText}`.trim();
  const meaning = download.isHub && (isAbsent ? "there is no such file" : hubRefusal(response));
  fail("IO", `${download.label}: ${meaning ? `${meaning} (${answer})` : answer}`, isAbsent ? ABSENT : undefined);
}

/** What it means that the Hub refused a request, where that is more than one missing file. */
function hubRefusal({ status, headers }: Response): string | undefined {
  const code = headers.get("x-error-code");
  const token = "a token in HF_TOKEN or headers";
  if (code === "GatedRepo") return `the repository is gated: accept its terms, and give ${token}`;
  if (code === "RevisionNotFound") return "there is no such revision";
  // So as not to reveal private repositories, the Hub answers alike for them and for missing ones.
  const isHidden = code === "RepoNotFound" || status === 401 || status === 403;
  return isHidden ? `there is no such repository, or it needs ${token}` : undefined;
}

export function discard(response: Response): void {
  // A stream that has failed rejects this, which no longer matters.
  response.body?.cancel().catch(() => {});
}
