/** The host's `performance.now`, in milliseconds. */
export declare function now(): f64;
