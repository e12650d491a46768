// Puts rows into panels, on the host. A format's reader fills in one row at a time, as plain arrays.

import { type BlockLayout, PANEL_ROWS, type PanelSections, planesOf, sectionsOf } from "./layout.js";

type Entries = Uint8Array | Uint16Array | Int32Array;

export class PanelPacker {
  readonly sections: PanelSections;
  /** The row's codes, four to a word. */
  readonly quads: Int32Array;
  /** The bits of floats of the layout's `scaleType`. */
  readonly scales: Uint16Array | Int32Array;
  readonly minimums: Uint16Array | Int32Array;
  readonly zeros: Uint8Array;
  readonly factors: Uint8Array;
  readonly minimumFactors: Uint8Array;

  constructor(
    private readonly layout: BlockLayout,
    depth: number,
  ) {
    this.sections = sectionsOf(layout, depth);
    const { minimums, zeros, factors, minimumFactors, blocks, units } = this.sections;
    const Floats = layout.scaleType === "float16" ? Uint16Array : Int32Array;
    this.quads = new Int32Array(8 * units);
    this.scales = new Floats(blocks);
    this.minimums = new Floats(zeros > minimums ? blocks : 0);
    this.zeros = new Uint8Array((factors - zeros) / PANEL_ROWS);
    this.factors = new Uint8Array((minimumFactors - factors) / PANEL_ROWS);
    this.minimumFactors = new Uint8Array(
      layout.hasMinimums && layout.factors?.as === "bytes" ? this.factors.length : 0,
    );
  }

  /** Fills `panels` with `count` rows. `read` must put the row of that index into this packer's arrays. */
  pack(panels: Uint8Array, count: number, read: (row: number) => void): void {
    const { sections } = this;
    const { buffer, byteOffset, length } = panels.fill(0);
    const words = new Int32Array(buffer, byteOffset, length / 4);
    const floats = this.layout.scaleType === "float16" ? new Uint16Array(buffer, byteOffset, length / 2) : words;
    for (let row = 0; row < count; row++) {
      read(row);
      const panel = Math.floor(row / PANEL_ROWS) * sections.end;
      const lane = row % PANEL_ROWS;
      const place = (entries: Entries, to: Entries, section: number): void =>
        spread(entries, to, (panel + section) / to.BYTES_PER_ELEMENT + lane);
      place(this.scales, floats, sections.scales);
      place(this.minimums, floats, sections.minimums);
      place(this.zeros, panels, sections.zeros);
      place(this.factors, panels, sections.factors);
      place(this.minimumFactors, panels, sections.minimumFactors);
      this.#placeCodes(words, (panel + sections.codes) / 4 + lane);
    }
  }

  #placeCodes(words: Int32Array, first: number): void {
    const { quads } = this;
    const unitWords = PANEL_ROWS * this.layout.bits;
    let lowerBits = 0;
    for (const width of planesOf(this.layout.bits)) {
      const mask = Math.imul((1 << width) - 1, 0x01010101);
      for (let j = 0; j < 8; j++) {
        const shift = j - (j % width);
        let to = first + PANEL_ROWS * (lowerBits + (j % width));
        for (let from = j; from < quads.length; from += 8, to += unitWords) {
          words[to] |= ((quads[from] >> lowerBits) & mask) << shift;
        }
      }
      lowerBits += width;
    }
  }
}

function spread(entries: Entries, to: Entries, first: number): void {
  for (let i = 0; i < entries.length; i++) to[first + PANEL_ROWS * i] = entries[i];
}
