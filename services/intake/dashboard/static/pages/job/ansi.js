// Reads a terminal's colours out of a log. No sequence can hide, move or overwrite text, as it could in a terminal.

/**
 * @typedef {object} Look
 * @property {string} [fg] A CSS colour.
 * @property {string} [bg]
 * @property {boolean} [bold]
 * @property {boolean} [faint]
 * @property {boolean} [italic]
 * @property {boolean} [underline]
 * @property {boolean} [inverse]
 */
/** @typedef {{text: string, look: Look}} Piece */

// A control sequence; a title or a link's target; a choice of characters. Any other escape stays, and is spelt out.
const sequence = /\x1b\[([0-?]{0,64})[ -/]{0,2}([@-~])|\x1b\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|\x1b[()][0-B]/g;
// The start of one of those, or of a line's end.
const unfinished = /(?:\x1b(?:\[[0-?]{0,64}[ -/]{0,2}|\][^\x07\x1b\n]{0,512}\x1b?|[()])?|\r+)$/;

const palette = [
  '#6b7480', '#f2777a', '#6fcf8b', '#e6c160', '#74a7ff', '#d494f0', '#57c9d6', '#ccd3dc',
  '#8c97a5', '#ff9a9c', '#8fe8a8', '#f7d985', '#9cc0ff', '#e6b4fa', '#86e1ea', '#ffffff',
];

/** @type {Record<number, Look>} */
const switches = {
  1: { bold: true }, 2: { faint: true }, 3: { italic: true }, 4: { underline: true }, 7: { inverse: true },
  22: { bold: false, faint: false }, 23: { italic: false }, 24: { underline: false }, 27: { inverse: false },
  39: { fg: undefined }, 49: { bg: undefined },
};

/** @param {number[]} channels */
const rgb = (channels) => (channels.length === 3 && channels.every((c) => c <= 255) ? `rgb(${channels.join(' ')})` : undefined);

/** @param {number} n One of the 256 colours. */
function indexed(n) {
  if (n < 16) return palette[n];
  if (n >= 232) return rgb(Array(3).fill(8 + (n - 232) * 10));
  return rgb([36, 6, 1].map((place) => Math.floor((n - 16) / place) % 6).map((level) => level && 55 + level * 40));
}

/**
 * @param {Look} before
 * @param {string} parameters Those of a sequence that ends in m.
 */
function restyle(before, parameters) {
  let look = { ...before };
  const groups = parameters.split(';').map((group) => group.split(':').map(Number));
  while (groups.length) {
    const [code, ...own] = groups.shift() ?? [];
    if (code === 0) {
      look = {};
    } else if (code === 38 || code === 48 || code === 58) {
      // The colour follows after colons, or as further parameters.
      const [mode, ...values] = own.length ? own : groups.splice(0, groups[0]?.[0] === 5 ? 2 : 4).flat();
      if (code !== 58) look[code === 38 ? 'fg' : 'bg'] = mode === 5 ? indexed(values[0]) : rgb(values.slice(-3));
    } else if (code % 10 < 8 && [3, 4, 9, 10].includes(Math.floor(code / 10))) {
      look[Math.floor(code / 10) % 3 ? 'bg' : 'fg'] = palette[code % 10 + (code >= 90 ? 8 : 0)];
    } else {
      Object.assign(look, switches[code]);
    }
  }
  return look;
}

/** Turns bytes into pieces of text. They may be cut anywhere, in a character or a sequence too. */
export class Reader {
  #decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  #held = '';
  /** @type {Look} */
  #look = {};

  /**
   * @param {Uint8Array} bytes
   * @param {boolean} more Whether bytes may follow.
   * @returns {Piece[]}
   */
  read(bytes, more) {
    let text = this.#held + this.#decoder.decode(bytes, { stream: more });
    this.#held = (more && unfinished.exec(text.slice(-600))?.[0]) || '';
    text = text.slice(0, text.length - this.#held.length);

    /** @type {Piece[]} */
    const pieces = [];
    let at = 0;
    const take = (/** @type {number} */ end) => {
      if (end > at) pieces.push({ text: text.slice(at, end).replace(/\r+\n?/g, '\n'), look: this.#look });
    };
    for (const { 0: whole, 1: parameters, 2: final, index } of text.matchAll(sequence)) {
      take(index);
      at = index + whole.length;
      if (final === 'm' && /^[\d;:]*$/.test(parameters)) this.#look = restyle(this.#look, parameters);
    }
    take(text.length);
    return pieces;
  }
}
