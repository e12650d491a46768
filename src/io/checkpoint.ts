// Everything that a run needs in order to go on, in one safetensors file.

import { checkChoice, checkOptions, isPlainObject } from "../core/arguments.js";
import type { Device } from "../core/device.js";
import { describe, fail, locate } from "../core/errors.js";
import { withoutGradients } from "../core/mode.js";
import { getRngState, scope, setRngState } from "../index.js";
import type { Tensor } from "../tensor.js";
import {
  readSafetensorsHeader,
  type SafetensorsHeader,
  safetensorsPieces,
  withSafetensorsPieces,
} from "./safetensors.js";
import { saveFile } from "./save.js";
import { READ_OPTIONS, type ReadOptions, type Source, type SourceFile } from "./source.js";
import { decodeState, encodeState } from "./state-tree.js";
import { concatenate } from "./stored.js";
import { loadArrays } from "./tensors.js";

/**
 * A module, optimizer, schedule or loader, or your own. Its state is any nesting of plain objects and arrays of tensors,
 * numbers, bigints, strings and booleans. `loadStateDict` must copy the tensors that it wants to keep.
 */
export interface Stateful {
  stateDict(): unknown;
  loadStateDict(state: never): unknown;
}

/** What a checkpoint holds, under names of your choice: `{ model, optimizer, schedule, loader }`. */
export type CheckpointParts = Readonly<Record<string, Stateful>>;

export interface CheckpointSaveOptions {
  /** Your own values, such as the epoch and the best loss, which `loadCheckpoint` returns. */
  metadata?: Readonly<Record<string, unknown>>;
}

export interface CheckpointLoadOptions extends ReadOptions {
  /** Whether to restore the random generator too. By default, yes. */
  random?: boolean;
}

export interface CheckpointHeader {
  readonly version: number;
  /** Each part's state, still encoded. */
  readonly parts: Record<string, unknown>;
  readonly metadata: Record<string, unknown>;
}

const VERSION = 1;
const KEYS = { version: "lanewise.checkpoint", parts: "lanewise.parts", metadata: "lanewise.metadata" };
const RANDOM = "random";

/** Writes the parts' states and the random generator's, atomically. They are those at the moment of the call. */
export async function saveCheckpoint(
  path: string | URL,
  parts: CheckpointParts,
  options?: CheckpointSaveOptions,
): Promise<void> {
  await withCheckpointPieces("saveCheckpoint", parts, options, (pieces) => saveFile("saveCheckpoint", path, pieces));
}

/** The bytes that `saveCheckpoint` would write. */
export function encodeCheckpoint(parts: CheckpointParts, options?: CheckpointSaveOptions): Uint8Array<ArrayBuffer> {
  const who = "encodeCheckpoint";
  return scope(() => concatenate(safetensorsPieces(who, ...checkpointContents(who, parts, options))));
}

/** As `encodeCheckpoint`, for parts on any device. */
export async function encodeCheckpointAsync(
  parts: CheckpointParts,
  options?: CheckpointSaveOptions,
): Promise<Uint8Array<ArrayBuffer>> {
  return withCheckpointPieces("encodeCheckpointAsync", parts, options, concatenate);
}

/**
 * Restores the given parts, which may be fewer than were saved, and the random generator, and returns the metadata.
 * If any part does not fit, all stay as they were.
 */
export async function loadCheckpoint(
  source: Source,
  parts: CheckpointParts,
  options?: CheckpointLoadOptions,
): Promise<Record<string, unknown>> {
  const who = "loadCheckpoint";
  const { random = true, ...reading } = checkOptions(who, options, [...READ_OPTIONS, "random"]);
  const given = checkParts(who, parts);
  const device = deviceOfParts(who, parts);
  const wanted = checkChoice(who, "random", random, [true, false]) ? [randomPart(device), ...given] : given;

  let found!: CheckpointHeader & { readonly label: string };
  const tensors = await loadArrays(who, source, { ...reading, device, sequential: true }, async function* (file) {
    const { arrays, ...header } = await readCheckpointHeader(file);
    found = { ...header, label: file.label };
    for (const [name] of wanted.filter(([name]) => !Object.hasOwn(header.parts, name))) {
      fail(
        "FORMAT",
        `${file.label}: has no part ${describe(name)}, only ${Object.keys(header.parts).map(describe).join(", ")}`,
      );
    }
    yield* arrays.filter(([key]) => wanted.some(([name]) => key === name || key.startsWith(`${name}.`)));
  });
  try {
    restoreAll(
      wanted,
      wanted.map(([name]) => decodeState(found.label, found.parts[name], tensors)),
    );
    return found.metadata;
  } finally {
    for (const tensor of Object.values(tensors)) tensor.dispose();
  }
}

export async function readCheckpointHeader(
  file: SourceFile,
): Promise<CheckpointHeader & Pick<SafetensorsHeader, "arrays">> {
  const { metadata, arrays } = await readSafetensorsHeader(file);
  const header =
    checkpointHeaderOf(file.label, metadata) ??
    fail("FORMAT", `${file.label}: holds tensors but is not a checkpoint; use loadSafetensors and loadStateDict`);
  return { ...header, arrays };
}

export function deviceOfParts(who: string, parts: CheckpointParts): Device | undefined {
  return scope(() => deviceOf(encodeParts(who, checkParts(who, parts)).tensors));
}

/** What the strings in a safetensors header say, if they are a checkpoint's. */
export function checkpointHeaderOf(
  label: string,
  strings: Readonly<Record<string, string>>,
): CheckpointHeader | undefined {
  if (strings[KEYS.version] === undefined) return undefined;
  if (strings[KEYS.version] !== String(VERSION)) {
    const versions = `version ${describe(strings[KEYS.version])}, and this Lanewise reads version ${VERSION}`;
    fail("UNSUPPORTED", `${label}: is a checkpoint of ${versions}; upgrade Lanewise`);
  }
  const parse = (key: string): Record<string, unknown> => {
    try {
      const json: unknown = JSON.parse(strings[key]);
      if (isPlainObject(json)) return json;
    } catch {}
    return fail("FORMAT", `${label}: ${key} is not a JSON object`);
  };
  const metadata = decodeState(label, parse(KEYS.metadata), {}) as Record<string, unknown>;
  return { version: VERSION, parts: parse(KEYS.parts), metadata };
}

type Part = readonly [name: string, owner: Stateful];

function withCheckpointPieces<Result>(
  who: string,
  parts: CheckpointParts,
  options: CheckpointSaveOptions | undefined,
  use: (pieces: Iterable<Uint8Array>) => Result,
): Promise<Result> {
  // Every read has begun by the time that the scope frees the states.
  return scope(() => [withSafetensorsPieces(who, ...checkpointContents(who, parts, options), use)])[0];
}

function checkpointContents(who: string, parts: CheckpointParts, options: CheckpointSaveOptions | undefined) {
  const { metadata = {} } = checkOptions(who, options, ["metadata"]);
  if (!isPlainObject(metadata)) fail("ARGUMENT", `${who}: metadata must be an object, not ${describe(metadata)}`);
  const { states, tensors } = encodeParts(who, checkParts(who, parts));
  states[RANDOM] = encodeState(who, getRngState(deviceOf(tensors)), RANDOM, tensors);
  const strings = {
    [KEYS.version]: String(VERSION),
    [KEYS.parts]: JSON.stringify(states),
    [KEYS.metadata]: JSON.stringify(encodeState(who, metadata, "metadata")),
  };
  return [Object.fromEntries(tensors), { metadata: strings }] as const;
}

function encodeParts(who: string, parts: readonly Part[]) {
  const tensors = new Map<string, Tensor>();
  const states = Object.fromEntries(
    parts.map(([name, owner]) => [name, encodeState(who, owner.stateDict(), name, tensors)]),
  );
  return { states, tensors };
}

function restoreAll(parts: readonly Part[], states: readonly unknown[]): void {
  scope(() => {
    const undo: (() => unknown)[] = [];
    parts.forEach(([name, owner], index) => {
      try {
        // Each part checks its state before it changes, so the last needs no way back.
        const before = index < parts.length - 1 ? copyOfState(owner) : undefined;
        owner.loadStateDict(states[index] as never);
        undo.unshift(() => owner.loadStateDict(before as never));
      } catch (error) {
        for (const step of undo) step();
        throw locate(error, `the checkpoint's part ${describe(name)}`);
      }
    });
  });
}

function copyOfState(owner: Stateful): unknown {
  const tensors = new Map<string, Tensor>();
  const json = encodeState("loadCheckpoint", owner.stateDict(), "", tensors);
  const copies = withoutGradients(() => [...tensors].map(([name, tensor]) => [name, tensor.clone()]));
  return decodeState("loadCheckpoint", json, Object.fromEntries(copies));
}

function randomPart(device: Device | undefined): Part {
  return [RANDOM, { stateDict: () => getRngState(device), loadStateDict: (state: Tensor) => setRngState(state) }];
}

/** The generator that matters is that of the device where the parts are. */
function deviceOf(tensors: ReadonlyMap<string, Tensor>): Device | undefined {
  return tensors.values().next().value?.device;
}

function checkParts(who: string, parts: CheckpointParts): Part[] {
  if (!isPlainObject(parts)) fail("ARGUMENT", `${who}: expected { model, optimizer, ... }, not ${describe(parts)}`);
  const named = Object.entries(parts);
  for (const [name, part] of named) {
    if (name === RANDOM || !/^[a-z][^.]*$/i.test(name)) {
      fail("ARGUMENT", `${who}: a part's name starts with a letter, has no dot and is not "random": ${describe(name)}`);
    }
    if (typeof part?.stateDict !== "function" || typeof part.loadStateDict !== "function") {
      fail("ARGUMENT", `${who}: ${describe(name)} has no stateDict and loadStateDict; plain values go in metadata`);
    }
  }
  return named;
}
