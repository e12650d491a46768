/** Where an operand's vectors are. A step of 0 repeats the first. */
@unmanaged
export class Register {
  address: usize;
  step: usize;
}
