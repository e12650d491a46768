import { fileURLToPath } from "node:url";

const DIST = fileURLToPath(new URL("../dist", import.meta.url));

export default {
  base: "./",
  // An application that has installed the package needs no alias.
  resolve: { alias: [{ find: /^lanewise(\/\w+)?$/, replacement: `${DIST}$1/index.js` }] },
  // The script holds the training images, so that the page works offline.
  build: { chunkSizeWarningLimit: 5000 },
  preview: {
    // These give the page shared memory, and so threads.
    headers: { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" },
  },
};
