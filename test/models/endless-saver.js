// Saves checkpoints until it is killed. Every weight of each equals its step.
import { init, zeros } from "lanewise";
import { saveCheckpoint } from "lanewise/io";

await init({ threads: 1 });
const weights = zeros([1 << 21]);
const model = { stateDict: () => ({ weights }), loadStateDict() {} };
for (let step = 0; ; step++) {
  weights.fill_(step);
  await saveCheckpoint(process.argv[2], { model }, { metadata: { step } });
  if (step === 0) await new Promise((resolve) => process.stdout.write("saved", resolve));
}
