/** The cases in scope that do not pass, with the reason. */
export const MISSES = {};
