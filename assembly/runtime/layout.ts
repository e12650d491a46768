// The fixed places at the start of linear memory. They lie past AssemblyScript's static data, which each new
// instance (one for each worker) writes again.

/** The words through which threads share tiles. */
export const CONTROL: usize = (__heap_base + 63) & ~63;

/** Why the last run stopped early. */
export const FAULT: usize = CONTROL + 192;

/** The allocator's counters and free lists. */
export const POOL_STATE: usize = CONTROL + 256;

/** Where blocks begin. */
export const POOL_START: usize = POOL_STATE + 2048;
