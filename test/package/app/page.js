// The query gives the options of `init` as JSON, if there are any.
import { exercise, report } from "./exercise.js";
import * as library from "./library.js";

const options = JSON.parse(new URLSearchParams(location.search).get("init"));
report(exercise(library, (name) => `/${name}`, options));
