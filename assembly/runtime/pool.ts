// The pool allocator: size classes over blocks that split and merge, in constant time. Only the calling thread uses it.
//
// A block is a 16-byte header and then its payload, which is 64-byte aligned. The next block's header follows every
// payload (a sentinel follows the last), so a kernel may read one whole vector past the end of any allocation.

import { POOL_START, POOL_STATE } from "./layout";

const HEADER: u32 = 16;
const ALIGNMENT: u32 = 64;
const PAGE: u64 = 65536;

/** Each power of two is cut into 8 classes, so the blocks of one class differ by at most an eighth. */
const CLASS_BITS: u32 = 3;
const CLASS_COUNT: u32 = 256;

/** How many blocks of its own class a request tries before it splits one from a larger class. */
const NEAR_FITS: i32 = 8;

const FREE: u32 = 1;
const COUNTED: u32 = 2;

@unmanaged
class Block {
  /** Bytes from this header to the next, with the flags in the low bits. */
  sizeAndFlags: u32;
  /** The size of the block just below, or 0 for the first. */
  sizeBelow: u32;
  nextFree: usize;
  previousFree: usize;

  @inline get size(): u32 {
    return this.sizeAndFlags & ~(ALIGNMENT - 1);
  }

  @inline get isFree(): bool {
    return (this.sizeAndFlags & FREE) !== 0;
  }
}

@unmanaged
class Pool {
  sentinel: usize;
  pageLimit: u32;
  live: u32;
  peak: u32;
}

/** One bit for each class whose list has a block. */
const OCCUPIED: usize = POOL_STATE + 32;
const LISTS: usize = OCCUPIED + CLASS_COUNT / 8;

/** @inline */
function pool(): Pool {
  return changetype<Pool>(POOL_STATE);
}

/** @inline */
function blockAt(address: usize): Block {
  return changetype<Block>(address);
}

function classOf(size: u32): u32 {
  const power = 31 - clz(size);
  return (power << CLASS_BITS) | ((size >> (power - CLASS_BITS)) & ((1 << CLASS_BITS) - 1));
}

function setListHead(sizeClass: u32, address: usize): void {
  store<usize>(LISTS + sizeClass * 4, address);
  const word = OCCUPIED + (sizeClass >> 5) * 4;
  const bit: u32 = 1 << (sizeClass & 31);
  store<u32>(word, address ? load<u32>(word) | bit : load<u32>(word) & ~bit);
}

function link(address: usize, size: u32): void {
  const sizeClass = classOf(size);
  const head = load<usize>(LISTS + sizeClass * 4);
  const block = blockAt(address);
  block.sizeAndFlags = size | FREE;
  block.nextFree = head;
  block.previousFree = 0;
  blockAt(address + size).sizeBelow = size;
  if (head) blockAt(head).previousFree = address;
  setListHead(sizeClass, address);
}

function unlink(address: usize): void {
  const block = blockAt(address);
  if (block.nextFree) blockAt(block.nextFree).previousFree = block.previousFree;
  if (block.previousFree) blockAt(block.previousFree).nextFree = block.nextFree;
  else setListHead(classOf(block.size), block.nextFree);
}

/** Makes a range free, merged with its free neighbours. Returns the merged block. */
function release(address: usize, size: u32): usize {
  const above = blockAt(address + size);
  if (above.isFree) {
    unlink(address + size);
    size += above.size;
  }
  const sizeBelow = blockAt(address).sizeBelow;
  if (sizeBelow && blockAt(address - sizeBelow).isFree) {
    address -= sizeBelow;
    size += sizeBelow;
    unlink(address);
  }
  link(address, size);
  return address;
}

function findFree(size: u32): usize {
  const ownClass = classOf(size);
  let candidate = load<usize>(LISTS + ownClass * 4);
  for (let tries = 0; candidate && tries < NEAR_FITS; tries++) {
    if (blockAt(candidate).size >= size) return candidate;
    candidate = blockAt(candidate).nextFree;
  }
  for (let sizeClass = ownClass + 1; sizeClass < CLASS_COUNT; sizeClass = (sizeClass | 31) + 1) {
    const occupied = load<u32>(OCCUPIED + (sizeClass >> 5) * 4) >> (sizeClass & 31);
    if (occupied) return load<usize>(LISTS + (sizeClass + ctz(occupied)) * 4);
  }
  return 0;
}

/** Moves the sentinel to the end of memory, and frees what lies between. Returns the last block. */
function absorbNewPages(): usize {
  const start = pool().sentinel;
  const sentinel = <usize>(<u64>memory.size() * PAGE - HEADER);
  blockAt(sentinel).sizeAndFlags = 0;
  pool().sentinel = sentinel;
  return release(start, <u32>(sentinel - start));
}

/** Grows memory until its last block holds `size` bytes. Returns that block, or 0 at the limit. */
function growFor(size: u32): usize {
  const lastSize = blockAt(pool().sentinel).sizeBelow;
  const last = pool().sentinel - lastSize;
  const available = blockAt(last).isFree ? lastSize : 0;
  if (available >= size) return last;

  const needed = <i32>((<u64>(size - available) + PAGE - 1) / PAGE);
  const allowed = <i32>pool().pageLimit - memory.size();
  if (needed > allowed) return 0;
  // Each growth detaches JavaScript's views and sets off a garbage collection, so double up to 64 MiB, and from
  // 512 MiB on take an eighth more. Untouched pages cost no RAM.
  const generous = min(allowed, max(needed, max(max(64, min(memory.size(), 1024)), memory.size() >> 3)));
  if (memory.grow(generous) < 0 && memory.grow(needed) < 0) return 0;
  return absorbNewPages();
}

/** Makes all of the memory free, whatever it held. */
export function initPool(pageLimit: u32): void {
  memory.fill(POOL_STATE, 0, POOL_START + ALIGNMENT - POOL_STATE);
  pool().pageLimit = pageLimit;
  pool().sentinel = POOL_START + ALIGNMENT - HEADER;
  absorbNewPages();
}

/**
 * Returns the address of `bytes` uninitialized bytes, or 0 when they cannot be had.
 * The device's own buffers are not `counted`, so that the statistics speak of what the user can free.
 */
export function allocate(bytes: u32, counted: bool): usize {
  if (bytes > u32.MAX_VALUE - 2 * ALIGNMENT) return 0;
  const size = (bytes + HEADER + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
  let address = findFree(size);
  if (!address) address = growFor(size);
  if (!address) return 0;

  unlink(address);
  const spare = blockAt(address).size - size;
  blockAt(address).sizeAndFlags = counted ? size | COUNTED : size;
  if (spare) {
    blockAt(address + size).sizeBelow = size;
    link(address + size, spare);
  }
  if (counted) {
    pool().live += size;
    pool().peak = max(pool().peak, pool().live);
  }
  return address + HEADER;
}

export function free(payload: usize): void {
  const block = blockAt(payload - HEADER);
  if (block.sizeAndFlags & COUNTED) pool().live -= block.size;
  release(payload - HEADER, block.size);
}

export function liveBytes(): u32 {
  return pool().live;
}

export function peakBytes(): u32 {
  return pool().peak;
}
