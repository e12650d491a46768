import { exercise, report } from "./exercise.js";
import * as library from "./library.js";

report(exercise(library, (name) => `public/${name}`));
