"use strict";
const WIDTH = 30;
const REDRAW_MILLISECONDS = 100;
export function progressBar(label, total) {
  const start = performance.now();
  let [done, drawnAt] = [0, -Infinity];
  const draw = (note) => {
    const bar = "█".repeat(Math.round(WIDTH * done / total)).padEnd(WIDTH, "░");
    const seconds = ((performance.now() - start) / 1e3).toFixed(1);
    const line = `${label} ${bar} ${done}/${total}  ${seconds} s  ${note}`;
    process.stdout.write(process.stdout.isTTY ? `\r${line}\x1B[K` : line);
    drawnAt = performance.now();
  };
  return {
    advance(note) {
      done++;
      if (process.stdout.isTTY && performance.now() - drawnAt >= REDRAW_MILLISECONDS) draw(note);
    },
    finish(note) {
      draw(note);
      process.stdout.write("\n");
    }
  };
}
