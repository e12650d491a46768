// What downloading means in Node. `#host` resolves to this file there, and to page-host.ts elsewhere, so that a page
// carries none of it.

import { discard } from "./response.js";

export { listEntries, openEntry, startEntry } from "./disk-store.js";

/** The Fetch standard's limit. */
const MAX_REDIRECTS = 20;

/** `fetch` itself drops only Authorization and cookies when it is sent on to another origin. This drops all of `own`. */
export async function send(url: URL, settings: RequestInit, own: Headers | undefined): Promise<Response> {
  const names = [...(own?.keys() ?? [])];
  if (names.length === 0) return fetch(url, settings);
  const headers = new Headers(settings.headers);
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await fetch(url, { ...settings, headers, redirect: "manual" });
    const location = response.status >= 300 && response.headers.get("location");
    if (!location) return response;
    discard(response);
    const next = new URL(location, url);
    if (next.origin !== url.origin) for (const name of names) headers.delete(name);
    url = next;
  }
  throw new Error("it is redirected too many times");
}

export function hubSettings(): { endpoint?: string; headers?: Record<string, string> } {
  const token = process.env.HF_TOKEN?.trim();
  return {
    endpoint: process.env.HF_ENDPOINT?.replace(/\/+$/, ""),
    headers: token ? { authorization: `Bearer ${token}` } : {},
  };
}

/** Whether Content-Length counts the bytes that the body gives, given that no Content-Encoding shows. */
export function isLengthCertain(response: Response, isOurs: boolean): boolean {
  // A Response that was wrapped anew may have kept the length of a compressed body.
  return isOurs || response.type !== "default";
}
