// A stand-in for the Hugging Face Hub, which redirects each file to a CDN on another origin, and can be made to fail.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

const CORS = {
  "access-control-allow-origin": "*",
  "access-control-allow-headers": "authorization, range",
  "access-control-expose-headers": "etag, content-range, x-error-code",
};

async function listen(handler) {
  const server = createServer((request, response) => {
    for (const [name, value] of Object.entries(CORS)) response.setHeader(name, value);
    if (request.method === "OPTIONS") response.end();
    else handler(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}

/** Serves `files` as owner/name, and as owner/gated to the token "secret". */
export async function startHub(files) {
  let breakAt;
  const hub = {
    files,
    /** What the hub was asked, and what the CDN sent. */
    requests: [],
    downloads: [],
    sentBytes: () => hub.downloads.reduce((sum, { sent }) => sum + sent, 0),
    /** After how many bytes each of the next downloads breaks, or after how many they all stop. */
    cuts: [],
    stallAt: undefined,
    /** A cut waits until the client reports that it has the bytes, since a break discards those that it has not read. */
    onProgress: ({ loaded }) => void breakAt?.(loaded),
    hasRanges: true,
    hasVersions: true,
    /** Answers every request in the hub's place. */
    answer: undefined,
  };

  const cdn = await listen(({ url, method, headers }, response) => {
    const file = hub.files[new URL(url, cdn.url).searchParams.get("file")];
    if (!url.startsWith("/blob?")) return response.writeHead(403).end();
    const range = hub.hasRanges && /^bytes=(\d+)-$/.exec(headers.range);
    const body = file.subarray(range ? Number(range[1]) : 0);
    response.writeHead(range ? 206 : 200, {
      "content-length": body.length,
      ...(range && { "content-range": `bytes ${range[1]}-${file.length - 1}/${file.length}` }),
      ...(hub.hasVersions && { etag: `"${createHash("sha1").update(file).digest("hex")}"` }),
    });
    if (method === "HEAD") return response.end();
    const cut = hub.cuts.shift();
    const sent = body.subarray(0, cut ?? hub.stallAt);
    hub.downloads.push({ headers, sent: sent.length });
    const end = file.length - body.length + sent.length;
    if (cut !== undefined) breakAt = (loaded) => loaded >= end && response.destroy();
    return sent.length < body.length ? response.write(sent) : response.end(sent);
  });

  const front = await listen(({ url, headers }, response) => {
    hub.requests.push({ url, headers });
    if (hub.answer) return hub.answer(response);
    const refuse = (status, code) => response.writeHead(status, { "x-error-code": code }).end();
    const [, name, revision, path] = /^\/owner\/(name|gated)\/resolve\/([^/]+)\/([^?]*)/.exec(url) ?? [];
    if (name === undefined) return refuse(401, "RepoNotFound");
    if (name === "gated" && headers.authorization !== "Bearer secret") return refuse(401, "GatedRepo");
    if (revision === "none") return refuse(404, "RevisionNotFound");
    if (!Object.hasOwn(hub.files, decodeURIComponent(path))) return refuse(404, "EntryNotFound");
    return response.writeHead(302, { location: `${cdn.url}/blob?file=${path}` }).end();
  });

  return Object.assign(hub, { url: front.url, close: () => [front.close(), cdn.close()] });
}

/** A safetensors file with one float32 tensor, "w". */
export function safetensorsOf(values) {
  const header = JSON.stringify({ w: { dtype: "F32", shape: [values.length], data_offsets: [0, 4 * values.length] } });
  const parts = [BigUint64Array.of(BigInt(header.length)).buffer, header, Float32Array.from(values).buffer];
  return new Uint8Array(Buffer.concat(parts.map((part) => Buffer.from(part))));
}
