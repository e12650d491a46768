// An engine in a process of its own. Calls go to its standard input and replies come back on descriptor 3, both as
// lines of JSON, which leaves standard output to whatever the engine prints.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

export function processHost(command, script) {
  const child = spawn(command, [script], { stdio: ["pipe", "ignore", "inherit", "pipe"] });
  const exited = once(child, "close");
  const replies = createInterface({ input: child.stdio[3] })[Symbol.asyncIterator]();
  // A child that has died shows as a missing reply.
  child.stdin.on("error", () => {});
  return {
    async call(method, argument) {
      child.stdin.write(`${JSON.stringify({ method, argument })}\n`);
      const { value: line } = await replies.next();
      const { result, error } = line ? JSON.parse(line) : { error: `${command} ended early` };
      if (error) throw new Error(error);
      return result;
    },
    async close() {
      child.stdin.end();
      await exited;
    },
  };
}
