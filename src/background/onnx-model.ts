import { checkOptions } from "../core/arguments.js";
import type { PlanSummary } from "../graph/summary.js";
import { checkReadOptions, type Source } from "../io/source.js";
import type { LoadOnnxOptions } from "../onnx/load.js";
import type { RunOptions } from "../onnx/model.js";
import type { ValueInfo } from "../onnx/signature.js";
import type { Profile } from "../profile.js";
import {
  BACKGROUND_OPTIONS,
  type BackgroundOptions,
  type InBackground,
  loadInWorker,
  type WorkerLink,
} from "./load.js";
import type { WorkerProgram } from "./program.js";
import type { ArrayFeed, ArrayResult, ArrayTensor, OnnxFacts, OnnxMethods } from "./protocol.js";

/** How to load an ONNX model in the background. */
export interface BackgroundOnnxOptions extends BackgroundOptions, Pick<LoadOnnxOptions, "outputs"> {}

/** An ONNX model in a worker of its own. Its runs take turns, in the order of the calls. */
export interface BackgroundModel extends InBackground {
  readonly inputs: readonly ValueInfo[];
  /** The inputs that have a default in the file. They may be fed too, and are not among `inputs`. */
  readonly overridableInputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  /** The file's `metadata_props`, where exporters put such things as class names. */
  readonly metadata: Readonly<Record<string, string>>;
  /** Runs the model on a copy of the feeds, which is made at once. `Results` says what it gives. */
  run<Results extends { [Name in keyof Results]: ArrayResult } = Record<string, ArrayTensor>>(
    feeds: Readonly<Record<string, ArrayFeed>>,
    options?: RunOptions,
  ): Promise<NoInfer<Results>>;
  /** Runs the model once, and times each op. Run it beforehand, so that planning is not counted. */
  profile(feeds: Readonly<Record<string, ArrayFeed>>): Promise<Profile<Record<string, ArrayResult>>>;
  /** What the latest run ran. Undefined before the first. */
  plan(): Promise<PlanSummary | undefined>;
}

export async function loadOnnxWith(
  program: WorkerProgram,
  source: Source,
  options: BackgroundOnnxOptions | undefined,
): Promise<BackgroundModel> {
  const { link, facts, common } = await loadInWorker<OnnxFacts, OnnxMethods, BackgroundOnnxOptions>(
    "loadOnnx",
    program,
    source,
    options,
    ["outputs", ...BACKGROUND_OPTIONS],
  );
  return { ...facts, ...common, ...methodsOf(link) };
}

function methodsOf(link: WorkerLink<OnnxMethods>): Pick<BackgroundModel, keyof OnnxMethods> {
  return {
    async run<Results>(feeds: Readonly<Record<string, ArrayFeed>>, options?: RunOptions) {
      const { signal } = checkOptions("run", options, ["signal"]);
      checkReadOptions("run", { signal });
      return (await link.connection.call("run", "run", [feeds], signal)) as Results;
    },
    async profile(feeds) {
      const { text, file, ...profile } = await link.connection.call("profile", "profile", [feeds]);
      return { ...profile, toString: () => text, toChromeTrace: () => file };
    },
    async plan() {
      const summary = await link.connection.call("plan", "plan", []);
      if (!summary) return undefined;
      const { text, file, ...plan } = summary;
      return { ...plan, toString: () => text, toDot: () => file };
    },
  };
}
