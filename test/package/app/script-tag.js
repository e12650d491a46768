import { exercise, report } from "./exercise.js";

report(exercise(globalThis.lanewise, (name) => `/${name}`));
