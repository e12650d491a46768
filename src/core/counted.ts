/** What has lost its last count and has yet to free its parts. */
const dying: Counted[] = [];
let freeing = false;

/** Something that is freed when its last holder lets go. Whoever creates it holds the first count. */
export abstract class Counted {
  refs = 1;

  retain(): this {
    this.refs++;
    return this;
  }

  release(): void {
    if (--this.refs !== 0) return;
    if (freeing) {
      dying.push(this);
      return;
    }
    // A loop rather than recursion: an autograd history may be a chain of any length.
    freeing = true;
    try {
      for (let next: Counted | undefined = this; next; next = dying.pop()) next.free();
    } finally {
      freeing = false;
    }
  }

  protected abstract free(): void;
}

export function releaseAll(items: readonly (Counted | undefined)[]): void {
  for (let i = 0; i < items.length; i++) items[i]?.release();
}
