// Runs one folder of test/ under node:test, which takes no glob before Node 21.
// Further arguments keep only the files whose path contains one of them.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";

const [suite, ...filters] = process.argv.slice(2);
const files = readdirSync(join("test", suite), { recursive: true })
  .filter((file) => file.endsWith(".test.js") && !file.includes("node_modules"))
  .filter((file) => filters.length === 0 || filters.some((filter) => file.includes(filter)))
  .map((file) => join("test", suite, file));
if (files.length === 0) throw new Error(`no test file matches in test/${suite}`);

// Tests also import internal modules, so "lanewise" must be those same modules and not the bundle for Node.
const options = [
  "--conditions=lanewise-modules",
  "--expose-gc",
  "--test",
  `--test-concurrency=${availableParallelism()}`,
  "--test-reporter=spec",
];
process.exitCode = spawnSync(process.execPath, [...options, ...files.sort()], { stdio: "inherit" }).status ?? 1;
