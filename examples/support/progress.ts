const WIDTH = 30;
const REDRAW_MILLISECONDS = 100;

/** A bar that a terminal redraws in place. Output that goes to a file gets only its last state. */
export function progressBar(label: string, total: number) {
  const start = performance.now();
  let [done, drawnAt] = [0, -Infinity];
  const draw = (note: string) => {
    const bar = "█".repeat(Math.round((WIDTH * done) / total)).padEnd(WIDTH, "░");
    const seconds = ((performance.now() - start) / 1000).toFixed(1);
    const line = `${label} ${bar} ${done}/${total}  ${seconds} s  ${note}`;
    process.stdout.write(process.stdout.isTTY ? `\r${line}\x1b[K` : line);
    drawnAt = performance.now();
  };
  return {
    advance(note: string) {
      done++;
      if (process.stdout.isTTY && performance.now() - drawnAt >= REDRAW_MILLISECONDS) draw(note);
    },
    finish(note: string) {
      draw(note);
      process.stdout.write("\n");
    },
  };
}
