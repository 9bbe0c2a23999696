// Shows JSON as it was written. Parsing it would round long numbers and drop repeated keys, and a reviewer would then
// read something else than an action sends.

const token = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
const opens = (/** @type {string} */ text) => text === '{' || text === '[';
const closes = (/** @type {string} */ text) => text === '}' || text === ']';

/**
 * Returns the text of each member of an object.
 * @param {string} text
 */
export function members(text) {
  /** @type {Map<string, string>} */
  const found = new Map();
  let [depth, key, previous, start] = [0, '', '', 0];
  for (const { 0: each, index } of text.matchAll(token)) {
    if (depth === 1 && each === ':') [key, start] = [JSON.parse(previous), index + 1];
    if (depth === 1 && start && (each === ',' || each === '}')) found.set(key, text.slice(start, index));
    depth += Number(opens(each)) - Number(closes(each));
    previous = each;
  }
  return found;
}

/** @param {string} text */
export function indented(text) {
  const deepest = 16;
  let [depth, previous, out] = [0, '', ''];
  for (const [each] of text.matchAll(token)) {
    if (closes(each)) depth--;
    if (previous === ',' || opens(previous) !== closes(each)) out += `\n${'  '.repeat(Math.min(depth, deepest))}`;
    // The server escapes more of a string than a reader wants.
    out += each === ':' ? ': ' : each.startsWith('"') ? JSON.stringify(JSON.parse(each)) : each;
    if (opens(each)) depth++;
    previous = each;
  }
  return out;
}
