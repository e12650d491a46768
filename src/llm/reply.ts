// A reply is generated for as long as someone reads it, and never waits for a slow reader.

/** The model or a stop string ended the reply, it reached `maxTokens`, or the context is full. */
export type FinishReason = "stop" | "length" | "context";

/** What a reply has cost so far. */
export interface ReplyStats {
  /** The whole prompt, the reused tokens included. */
  readonly promptTokens: number;
  /** How many of the prompt's tokens the cache already held. */
  readonly reusedTokens: number;
  readonly generatedTokens: number;
  /** The time until the first token. */
  readonly promptMilliseconds: number;
  /** The time for all later tokens. */
  readonly generationMilliseconds: number;
}

/** A model's answer. Iterating gives its text in pieces of whole characters, and leaving the loop pauses the model. */
export interface Reply extends AsyncIterable<string> {
  /** All of the text, whether or not it was iterated. */
  text(): Promise<string>;
  /** Undefined until the reply has ended. */
  readonly finishReason: FinishReason | undefined;
  readonly stats: ReplyStats;
}

export interface ReplySource extends Pick<Reply, "finishReason" | "stats"> {
  readonly signal: AbortSignal | undefined;
  /** Makes one more token, and gives the text that it adds, which may be none. */
  next(): Promise<string>;
}

/** Runs a task once those that were given before it have ended. */
export type TurnTaker = (task: () => Promise<void>) => void;

export class BufferedReply implements Reply {
  readonly #pieces: string[] = [];
  #failure: { readonly error: unknown } | undefined;
  #readers = 0;
  #hasTurn = false;
  #waiters: (() => void)[] = [];

  constructor(
    private readonly source: ReplySource,
    private readonly takeTurn: TurnTaker,
  ) {}

  get finishReason(): FinishReason | undefined {
    return this.source.finishReason;
  }

  get stats(): ReplyStats {
    return { ...this.source.stats };
  }

  async text(): Promise<string> {
    // A signal that comes after the end takes nothing away.
    if (this.finishReason === undefined) for await (const _ of this);
    return this.#pieces.join("");
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<string> {
    const { signal } = this.source;
    const wake = (): void => this.#wake();
    signal?.addEventListener("abort", wake);
    this.#readers++;
    try {
      for (let index = 0; ; ) {
        signal?.throwIfAborted();
        if (index < this.#pieces.length) yield this.#pieces[index++];
        else if (this.#failure) throw this.#failure.error;
        else if (this.finishReason !== undefined && !this.#hasTurn) return;
        else await this.#nextChange();
      }
    } finally {
      this.#readers--;
      signal?.removeEventListener("abort", wake);
    }
  }

  #nextChange(): Promise<void> {
    if (!this.#hasTurn) {
      this.#hasTurn = true;
      this.takeTurn(() => this.#generate());
    }
    return new Promise((resolve) => this.#waiters.push(resolve));
  }

  async #generate(): Promise<void> {
    try {
      while (this.#readers > 0 && this.finishReason === undefined) {
        const piece = await this.source.next();
        if (piece === "") continue;
        this.#pieces.push(piece);
        this.#wake();
      }
    } catch (error) {
      this.#failure = { error };
    }
    this.#hasTurn = false;
    this.#wake();
  }

  #wake(): void {
    for (const resolve of this.#waiters.splice(0)) resolve();
  }
}
