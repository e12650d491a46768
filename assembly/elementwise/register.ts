/** Where an operand's vectors are. A step of 0 repeats one element, of which at least 16 copies lie there. */
@unmanaged
export class Register {
  address: usize;
  step: usize;
}
