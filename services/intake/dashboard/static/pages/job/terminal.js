// Shows a log of any size. The page holds only a window on it, and asks the server for another.

import { download, pause, persist } from '../../lib/api.js';
import { fill, h } from '../../lib/dom.js';
import { size } from '../../lib/format.js';
import { Reader } from './ansi.js';
import { joined, range, search } from './sources.js';

/** @import { Source } from './sources.js' */

const windowSize = 64 * 1024;
// A line that is longer than this may be cut by a window's edge.
const longLine = 4096;
const newline = 10;

/** @param {import('./ansi.js').Piece} piece */
function paint({ text, look }) {
  const [fg, bg] = look.inverse ? ['#fff', look.fg ?? '#888'] : [look.fg, look.bg];
  const classes = Object.entries({ fg, bg, bold: look.bold, faint: look.faint, italic: look.italic, underline: look.underline })
    .filter(([, on]) => on).map(([name]) => name).join(' ');
  return classes ? h('span', { class: classes, style: { '--fg': fg ?? '', '--bg': bg ?? '' } }, text) : text;
}

/** @param {Uint8Array} bytes */
const firstWholeLine = (bytes) => bytes.subarray(0, Math.min(longLine, bytes.length - 1)).indexOf(newline) + 1;

class Pane {
  /** The window, in bytes of the log. */
  #from = 0;
  #to = 0;
  /** Whether the log is known to go on after the window. */
  #more = false;
  #reader = new Reader();
  /** @type {{element: HTMLElement, length: number}[]} */
  #blocks = [];
  /** The end of the last match, from which the next is sought. */
  #found = 0;
  #task = new AbortController();

  /**
   * @param {Source} source
   * @param {AbortSignal} signal
   */
  constructor(source, signal) {
    this.source = source;
    this.signal = signal;
    const button = (/** @type {string} */ text, /** @type {() => void} */ onclick) => h('button.quiet', { type: 'button', onclick }, text);
    this.back = [
      button('Start', () => this.#run((s) => this.#page(0, s))),
      button('Earlier', () => this.#run((s) => this.#earlier(s))),
    ];
    this.forth = [
      button('Later', () => this.#run((s) => this.#page(this.#to, s))),
      button('End', () => this.#run((s) => this.#tail(s))),
    ];
    const { file, stream } = source;
    const sought = /** @type {HTMLInputElement} */ (h('input', {
      type: 'search', placeholder: 'Find', 'aria-label': `Find in ${stream}`, maxlength: 200, oninput: () => { this.#found = 0; },
    }));
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      if (sought.value) this.#find(sought.value);
    };
    this.place = h('span.log-place');
    this.note = h('span.log-note', { role: 'status' });
    this.paging = h('span.log-paging', this.back, this.forth);
    this.text = h('pre.log-text', { tabindex: 0, role: 'region', 'aria-label': stream });
    this.element = h(`div.log.${stream}`, { hidden: stream === 'stderr' },
      h('div.log-bar', h('strong', stream), this.place, this.note, this.paging, h('form', { role: 'search', onsubmit }, sought),
        file && button('Download', () => download(file.path, file.name).catch((error) => fill(this.note, error.message)))),
      this.text);
    this.#run((s) => this.#tail(s));
  }

  /**
   * Ends whatever fills the window, and has a task do so.
   * @param {(signal: AbortSignal) => Promise<void>} task
   */
  async #run(task) {
    this.#task.abort();
    const signal = AbortSignal.any([this.signal, (this.#task = new AbortController()).signal]);
    fill(this.note);
    this.element.ariaBusy = 'true';
    try {
      await task(signal);
    } catch (error) {
      if (signal.aborted) return;
      this.element.hidden = false;
      this.element.ariaBusy = 'false';
      fill(this.note, /** @type {Error} */ (error).message);
    }
  }

  /** @param {number} offset */
  #reset(offset) {
    this.#from = this.#to = offset;
    this.#more = false;
    this.#reader = new Reader();
    this.#blocks = [];
    fill(this.text);
  }

  /**
   * @param {Uint8Array} bytes
   * @param {string} [tag]
   */
  #add(bytes, tag = 'span', more = true) {
    const element = h(tag, this.#reader.read(bytes, more).map(paint));
    if (element.firstChild) this.text.append(element);
    this.#blocks.push({ element, length: bytes.length });
    this.#to += bytes.length;
    return element;
  }

  #describe(following = false) {
    const whole = this.#from === 0 && !this.#more;
    const span = this.#more ? `from ${size(this.#from)}` : `the last ${size(this.#to - this.#from)} of ${size(this.#to)}`;
    fill(this.place, following && h('span.log-live', 'live'), whole ? size(this.#to) : span);
    // These are not disabled, since a disabled button would drop the keyboard's focus.
    for (const button of this.back) button.ariaDisabled = String(this.#from === 0);
    for (const button of this.forth) button.ariaDisabled = String(!this.#more);
    this.paging.hidden = whole;
    this.text.dataset.empty = following ? 'No output yet.' : 'No output.';
    this.element.hidden &&= this.#to === 0;
    this.element.ariaBusy = 'false';
  }

  #atBottom() {
    return this.text.scrollHeight - this.text.scrollTop - this.text.clientHeight < 24;
  }

  /**
   * Shows the end of the log, and stays there while it grows, unless the viewer has scrolled up.
   * @param {AbortSignal} signal
   */
  async #tail(signal) {
    this.#reset(0);
    /** @type {Uint8Array[]} What has come since the last drawing. It starts at `start`, and ends at `end`. */
    let waiting = [];
    let [start, end, timer] = [0, 0, 0];
    const draw = (live = true) => {
      clearTimeout(timer);
      timer = 0;
      if (signal.aborted) return;
      const stay = this.#atBottom();
      if (!stay && end - this.#from > 4 * windowSize) {
        // Going on would take away what the viewer is reading.
        this.#task.abort();
        this.#more = true;
        return this.#describe();
      }
      let bytes = joined(waiting);
      if (stay && bytes.length > windowSize) bytes = bytes.subarray(-windowSize);
      // Only the bytes after a gap tell where its first whole line starts.
      if (bytes.length && end - bytes.length > this.#to) {
        bytes = bytes.subarray(firstWholeLine(bytes));
        this.#reset(end - bytes.length);
      }
      if (bytes.length || !live) this.#add(bytes, 'span', live);
      [waiting, start] = [[], end];
      while (stay && this.#to - this.#from - (this.#blocks[0]?.length ?? 0) > windowSize) {
        this.#from += this.#blocks[0].length;
        this.#blocks.shift()?.element.remove();
      }
      this.#describe(live);
      if (stay) this.text.scrollTop = this.text.scrollHeight;
    };

    // Only stdout holds a connection open, since a browser has few.
    const follow = this.source.stream === 'stdout';
    await persist(signal, async (attempt) => {
      for (;;) {
        const live = this.source.live();
        const answer = await this.source.read({ offset: end, last: this.#atBottom() ? windowSize : undefined, follow }, attempt);
        if (answer.start > end) [waiting, start, end] = [[], answer.start, answer.start];
        if (live) timer ||= setTimeout(draw, 50);
        for await (const part of answer.bytes) {
          waiting.push(part);
          end += part.length;
          while (end - start - waiting[0].length > 4 * windowSize) start += waiting.shift()?.length ?? 0;
          timer ||= setTimeout(draw, 50, true);
        }
        if (!live) return draw(false);
        if (this.source.live()) await pause(1000, attempt);
      }
    });
  }

  /**
   * Shows the window that starts at an offset, or that has a match in it.
   * @param {number} offset
   * @param {AbortSignal} signal
   * @param {{from: number, to: number}} [match]
   */
  async #page(offset, signal, match) {
    let { bytes, more } = await range(this.source, offset, windowSize, signal);
    if (!bytes.length) return this.#tail(signal);
    const lastLine = bytes.lastIndexOf(newline) + 1;
    if (more && bytes.length - lastLine < longLine) bytes = bytes.subarray(0, lastLine);
    const skip = match && offset ? firstWholeLine(bytes.subarray(0, match.from - offset + 1)) : 0;
    this.#reset(offset + skip);
    this.#more = more || this.source.live();
    const upTo = (/** @type {number} */ end) => bytes.subarray(this.#to - offset, end - offset);
    if (match) this.#add(upTo(match.from));
    const mark = match && this.#add(upTo(match.to), 'mark');
    this.#add(upTo(Infinity), 'span', false);
    this.#describe();
    this.text.scrollTop = mark ? mark.offsetTop - this.text.clientHeight / 2 : 0;
  }

  /** @param {AbortSignal} signal */
  async #earlier(signal) {
    if (this.#from === 0) return this.#page(0, signal);
    const offset = Math.max(this.#from - windowSize, 0);
    const { bytes } = await range(this.source, offset, this.#from - offset, signal);
    const skip = offset && firstWholeLine(bytes);
    this.#reset(offset + skip);
    this.#more = true;
    this.#add(bytes.subarray(skip), 'span', false);
    this.#describe();
    this.text.scrollTop = this.text.scrollHeight;
  }

  /** @param {string} text */
  #find(text) {
    this.#run(async (signal) => {
      fill(this.note, 'Searching…');
      const after = this.#found;
      const match = await search(this.source, text, after, signal);
      this.#found = match?.to ?? 0;
      fill(this.note, !match && (after ? 'No further match.' : 'No match.'));
      if (match) return this.#page(Math.max(match.from - windowSize / 2, 0), signal, match);
      // The search has stopped the following.
      if (this.#more) return this.#describe();
      return this.#tail(signal);
    });
  }
}

/**
 * Shows a command's streams, each in its own pane. That of stderr appears with its first byte.
 * @param {Source[]} sources
 * @param {AbortSignal} signal
 */
export const terminal = (sources, signal) => h('div.logs', sources.map((source) => new Pane(source, signal).element));
