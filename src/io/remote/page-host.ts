// What downloading means in a page or a worker. See node-host.ts.

import type * as Host from "./node-host.js";

export { listEntries, openEntry, startEntry } from "./page-store.js";

export const send: typeof Host.send = (url, settings) => fetch(url, settings);

export const hubSettings: typeof Host.hubSettings = () => ({});

/**
 * A page is not told whether another origin compressed a body. A service worker that wraps such a Response anew keeps
 * its length, and makes it look like the page's own.
 */
export const isLengthCertain: typeof Host.isLengthCertain = ({ type, url }) =>
  type === "basic" && url.startsWith(`${globalThis.origin}/`) && !navigator.serviceWorker?.controller;
