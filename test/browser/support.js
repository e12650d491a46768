// A static server and a headless Chromium, for the browser tests and the benchmark.
import { once } from "node:events";
import { createReadStream, existsSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, extname, join } from "node:path";
import { chromium } from "playwright-core";

const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

/** The headers that give a page shared memory, and so threads. */
export const ISOLATION = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

/** Serves a folder on a free port of the loopback interface. Returns `{ url, close }`. */
export async function serve(folder, headers = {}) {
  const server = createServer((request, response) => {
    const path = join(folder, new URL(request.url, "http://localhost").pathname);
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile()) return response.writeHead(404, headers).end();
    const type = TYPES[extname(path)] ?? "application/octet-stream";
    createReadStream(path).pipe(
      response.writeHead(200, { "Content-Type": type, "Content-Length": stats.size, ...headers }),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}

/** The browser that the environment's `variable` names, or else `program` on the PATH. */
export function findBrowser(variable, program) {
  if (process.env[variable]) return process.env[variable];
  const found = process.env.PATH.split(delimiter).find((folder) => existsSync(join(folder, program)));
  if (!found) throw new Error(`${program} is not on PATH: install it, or name another in the ${variable} variable`);
  return join(found, program);
}

export function launchChromium(flags = []) {
  const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", ...flags];
  return chromium.launch({ executablePath: findBrowser("CHROMIUM", "chromium"), args });
}
