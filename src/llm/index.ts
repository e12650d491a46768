export type { LlmContext } from "./context.js";
export type { GenerateOptions } from "./generation.js";
export { type LoadLlmOptions, loadLlm } from "./load.js";
export type { Llm, LlmInfo } from "./model.js";
export type { FinishReason, Reply, ReplyStats } from "./reply.js";
export type { ChatMessage } from "./template.js";
