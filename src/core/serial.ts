let serial = 0;

/** Numbers things in the order that they are made, so that a capture can tell its own from those that came before. */
export function nextSerial(): number {
  return serial++;
}
