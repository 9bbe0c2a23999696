// Reads a patch of git's. It stays bytes, and only the lines that are shown become text.

const newline = 10;
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const header = new TextEncoder().encode('diff --git ');

/**
 * @param {Uint8Array} bytes
 * @param {number} at
 */
const nextLine = (bytes, at) => bytes.indexOf(newline, at) + 1 || bytes.length;

/**
 * Cuts a patch into one part for each file, in order. A file's own lines start with a sign or a space, so none can
 * pass for a header.
 * @param {Uint8Array} patch
 */
export function split(patch) {
  /** @type {number[]} */
  const starts = [];
  let previous = '';
  for (let at = 0, next = 0; at < patch.length; at = next) {
    next = nextLine(patch, at);
    if (patch[at] !== header[0] || !header.every((byte, i) => patch[at + i] === byte)) continue;
    // Git writes a file that becomes a link, or the reverse, as a deletion and an addition under the same header.
    const line = decoder.decode(patch.subarray(at, next));
    if (line !== previous) starts.push(at);
    previous = line;
  }
  return starts.map((start, i) => patch.subarray(start, starts[i + 1]));
}

/**
 * @typedef {object} Line
 * @property {'add' | 'del' | 'same' | 'hunk' | 'note'} kind
 * @property {string} text
 * @property {number} [before] Its number in the old file.
 * @property {number} [after]
 */

/** @type {Record<string, string>} */
const modes = { 100644: 'a plain file', 100755: 'an executable file', 120000: 'a symbolic link', 160000: 'a submodule' };

/**
 * Says what a line between the header and the hunks means, if the list of files does not.
 * @param {string} line
 */
function noteOf(line) {
  if (line === 'GIT binary patch') return 'The content is binary, and is not shown.';
  const [, what, mode] = /^(new file|deleted file|new) mode (\d+)$/.exec(line) ?? [];
  if (what === 'new') return `It becomes ${modes[mode] ?? mode}.`;
  return what && mode !== '100644' && `It ${what === 'new file' ? 'is' : 'was'} ${modes[mode] ?? mode}.`;
}

/**
 * @param {Uint8Array} part One file's.
 * @returns {Generator<Line>}
 */
export function* linesOf(part) {
  let [before, after, inHunk] = [0, 0, false];
  for (let at = 0, next = 0; at < part.length; at = next) {
    next = nextLine(part, at);
    const line = decoder.decode(part.subarray(at, next - 1));
    const [sign, text] = [line[0], line.slice(1)];
    const hunk = sign === '@' && /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      yield { kind: 'hunk', text: line };
    } else if (!inHunk || sign === 'd') {
      inHunk = false;
      const note = noteOf(line);
      if (note) yield { kind: 'note', text: note };
    } else if (sign === '+') {
      yield { kind: 'add', text, after: after++ };
    } else if (sign === '-') {
      yield { kind: 'del', text, before: before++ };
    } else if (sign === '\\') {
      yield { kind: 'note', text: text.trim() };
    } else {
      yield { kind: 'same', text, before: before++, after: after++ };
    }
  }
}

/**
 * Pairs each run of removed lines with an equally long run of added ones, and finds the part of each that differs.
 * @param {Line[]} lines
 * @returns {Map<Line, [number, number]>}
 */
export function edits(lines) {
  const found = new Map();
  const word = /[\w\ud800-\udfff]/;
  for (const { 1: removed, 2: added, index } of lines.map((line) => line.kind[0]).join('').matchAll(/(d+)(a*)/g)) {
    for (let i = 0; removed.length === added.length && i < added.length; i++) {
      const pair = [lines[index + i], lines[index + added.length + i]];
      const [a, b] = pair.map((line) => line.text);
      const shorter = Math.min(a.length, b.length);
      let [head, tail] = [0, 0];
      while (head < shorter && a[head] === b[head]) head++;
      while (head > 0 && word.test(a[head - 1])) head--;
      while (tail < shorter - head && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
      while (tail > 0 && word.test(a[a.length - tail])) tail--;
      // Lines with next to nothing in common are better left unmarked.
      if (head + tail > shorter / 4) pair.forEach((line) => found.set(line, [head, line.text.length - tail]));
    }
  }
  return found;
}
