// A plan for ops whose only effect is on values that already exist, such as a decoder's step on its cache.

import type { Backend } from "../core/backend.js";
import { framed } from "../core/frame.js";
import { withMode, withoutGradients } from "../core/mode.js";
import { Capture } from "./capture.js";
import { BoundPlan, Plan } from "./plan.js";

/** The plan has no parameters and no guards, and its runs do not count as new versions of what they write. */
export function planWrites(backend: Backend, body: () => void): BoundPlan {
  const capture = new Capture([], new Set());
  try {
    return framed(() => {
      withMode("tracer", capture, () => withoutGradients(body));
      const plan = new Plan(backend, capture.nodes, { inputs: [], outputs: [], weights: [] });
      try {
        return { bound: new BoundPlan(plan) };
      } finally {
        plan.release();
      }
    }).bound;
  } finally {
    capture.close();
  }
}
