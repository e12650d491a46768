// The far end of process.js, for engines that run in Node.
import { createWriteStream } from "node:fs";
import { createInterface } from "node:readline";
import * as exported from "../runner/index.js";

const runner = { ...exported };
const replies = createWriteStream("", { fd: 3 });
for await (const line of createInterface({ input: process.stdin })) {
  const { method, argument } = JSON.parse(line);
  try {
    replies.write(`${JSON.stringify({ result: await runner[method](argument) })}\n`);
  } catch (error) {
    replies.write(`${JSON.stringify({ error: String(error) })}\n`);
  }
}
// Some peers' thread pools would keep the process alive.
process.exit();
