// Compiles each distinct shader once, off the main thread.

import { LanewiseError } from "../core/errors.js";
import { link } from "./wgsl/library.js";

const COMPUTE_STAGE = 4;

export interface Pipeline {
  /** The uniforms, then the shader's storage buffers, then the fault records if it `canFault`. */
  readonly layout: GPUBindGroupLayout;
  readonly canFault: boolean;
  /** One of these two is set once the compiler has finished. */
  handle?: GPUComputePipeline;
  error?: LanewiseError;
}

export class Pipelines {
  /** Compilations that have not ended. */
  readonly pending: Promise<unknown>[] = [];
  readonly #bySource = new Map<string, Pipeline>();

  constructor(private readonly gpu: GPUDevice) {}

  get(source: string): Pipeline {
    const pipeline = this.#bySource.get(source) ?? this.#compile(source);
    this.#bySource.set(source, pipeline);
    return pipeline;
  }

  #compile(source: string): Pipeline {
    const { gpu } = this;
    const code = link(source);
    const entries = [...code.matchAll(/@binding\((\d+)\) var<(uniform|storage, read_write|storage)>/g)].map(
      ([, binding, space]): GPUBindGroupLayoutEntry => ({
        binding: Number(binding),
        visibility: COMPUTE_STAGE,
        buffer: { type: space === "uniform" ? space : space === "storage" ? "read-only-storage" : "storage" },
      }),
    );
    // An automatic layout would leave out the buffers that a variant of a shader happens not to read.
    const layout = gpu.createBindGroupLayout({ entries });
    const pipeline: Pipeline = { layout, canFault: code.includes("fn fault(") };
    const compiled = gpu.createComputePipelineAsync({
      layout: gpu.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module: gpu.createShaderModule({ code }) },
    });
    const outcome = compiled.then(
      (handle) => {
        pipeline.handle = handle;
      },
      (cause: Error) => {
        pipeline.error = new LanewiseError("DEVICE", `the GPU could not compile a shader: ${cause.message}`, { cause });
      },
    );
    this.pending.push(outcome);
    return pipeline;
  }
}
