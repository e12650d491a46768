// Seeds at which Lanewise and the reference differ through no fault of Lanewise, each with the reason.
// A change to a generator gives its seeds other cases, so its list must then be made anew.
export const KNOWN_DIFFERENCES = { graph: {}, program: {} };
