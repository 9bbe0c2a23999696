// Gives the pages' parsers thousands of made-up inputs, the same on each run. None of them needs a browser.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Reader } from '../static/pages/job/ansi.js';
import { indented, members } from '../static/pages/job/json.js';
import { edits, linesOf, split } from '../static/pages/job/patch.js';

const rounds = 2000;
const encoder = new TextEncoder();

let seed = 1;
const below = (n) => (seed = seed * 48271 % 2147483647) % n;
const pick = (items) => items[below(items.length)];
const some = (most, make) => Array.from({ length: below(most + 1) }, (_, i) => make(i));
const textOf = (parts, most) => some(most, () => pick(parts)).join('');

test('a log reads the same wherever it is cut', () => {
  const parts = ['a', 'é', '😀', '\r', '\n', '\x1b', '[', ']', '(', 'B', '\\', '\x07', 'm', ';', ':', '1', '\x1b[31m', '\x1b[38;5;200m', '\x1b[0m', '\x1b[2K'];
  const painted = (pieces) => pieces.flatMap(({ text, look }) => [...text].map((c) => c + JSON.stringify(look)));
  for (let round = 0; round < rounds; round++) {
    const log = textOf(parts, 12);
    const bytes = encoder.encode(log);
    const [reader, cut] = [new Reader(), below(bytes.length + 1)];
    const inTwo = [...reader.read(bytes.subarray(0, cut), true), ...reader.read(bytes.subarray(cut), false)];
    assert.deepEqual(painted(inTwo), painted(new Reader().read(bytes, false)), `${JSON.stringify(log)} cut at ${cut}`);
  }
});

test('JSON is shown with the values that it was written with', () => {
  const long = '12345678901234567890';
  const string = () => JSON.stringify(textOf(['a', '"', '\\', '{', '}', '[', ',', ':', ' ', '\n'], 5));
  const space = () => pick(['', '', ' ', '\n']);
  const object = (depth) => `{${some(3, () => `${space()}${string()}${space()}:${value(depth + 1)}`).join(',')}${space()}}`;
  const list = (depth) => `[${some(3, () => value(depth + 1)).join(',')}]`;
  const value = (depth) => space() + pick([string, () => pick([long, '-1e3', 'true', 'null']), ...depth < 3 ? [object, list] : []])(depth) + space();
  for (let round = 0; round < rounds; round++) {
    const text = object(0);
    assert.deepEqual(JSON.parse(indented(text)), JSON.parse(text), text);
    assert.equal(indented(text).split(long).length, text.split(long).length, text);
    assert.deepEqual(Object.fromEntries([...members(text)].map(([key, member]) => [key, JSON.parse(member)])), JSON.parse(text), text);
  }
});

test('no line of a file passes for a part of the patch', () => {
  const parts = ['a', 'b ', '😀', '\r', '+', '-', '\\', 'diff --git a/x b/x', '@@ -1 +1 @@', 'new file mode 120000'];
  const signs = { add: '+', del: '-', same: ' ' };
  for (let round = 0; round < rounds; round++) {
    const files = some(3, () => some(6, () => ({ kind: pick(Object.keys(signs)), text: textOf(parts, 4) })));
    const patch = files.map((lines, i) => `diff --git a/${i} b/${i}\n--- a/${i}\n+++ b/${i}\n@@ -1,9 +1,9 @@\n${lines.map(({ kind, text }) => `${signs[kind]}${text}\n`).join('')}`).join('');
    const read = split(encoder.encode(patch)).map((part) => [...linesOf(part)].slice(1));
    assert.deepEqual(read.map((lines) => lines.map(({ kind, text }) => ({ kind, text }))), files, patch);
    for (const [{ text }, [from, to]] of edits(read.flat())) {
      assert.ok(from <= to && to <= text.length, patch);
      assert.doesNotThrow(() => encodeURI(text.slice(from, to)), `a character is cut in two: ${patch}`);
    }
  }
});
