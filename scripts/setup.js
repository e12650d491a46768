// Makes a fresh clone ready to run. It installs without scripts, or `prepare` would build a second time.
import { execSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";

const installed = "node_modules/.package-lock.json";
if (!existsSync(installed) || statSync(installed).mtimeMs < statSync("package-lock.json").mtimeMs) {
  execSync("npm ci --ignore-scripts --include=dev", { stdio: "inherit" });
}
await import("./build.js");
