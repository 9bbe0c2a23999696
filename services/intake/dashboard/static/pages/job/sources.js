// Reads output by offset: that of a step, and that of a command which was sent to an open step.

import { chunks, lines, request } from '../../lib/api.js';

/**
 * @typedef {object} Where
 * @property {number} offset
 * @property {number} [last] Asks to skip all but so many bytes of what there is so far. A source may skip less.
 * @property {boolean} [follow]
 */
/**
 * One stream of one command.
 * @typedef {object} Source
 * @property {'stdout' | 'stderr'} stream
 * @property {(where: Where, signal: AbortSignal) => Promise<{start: number, bytes: AsyncIterable<Uint8Array>}>} read
 * @property {() => boolean} live Whether it may still grow.
 * @property {{path: string, name: string}} [file] Where it can be had whole.
 */

/** @type {Source['stream'][]} */
const streams = ['stdout', 'stderr'];

/**
 * @param {string} job The job's path in the API.
 * @param {string} step
 * @param {number} turn Which try.
 * @param {() => boolean} live
 * @returns {Source[]}
 */
export const stepSources = (job, step, turn, live) => streams.map((stream) => {
  const path = `${job}/logs/${encodeURIComponent(step)}/${stream}?try=${turn}`;
  return {
    stream, live, file: { path, name: `${step}.${stream}.log` },
    async read({ offset, last, follow = false }, signal) {
      const response = await request(`${path}&offset=${offset}&follow=${follow}${last ? `&last=${last}` : ''}`, { signal });
      return { start: Number(response.headers.get('Triplane-Offset') ?? offset), bytes: chunks(response) };
    },
  };
});

/**
 * @param {string} job
 * @param {import('./model.js').Command} command
 * @returns {Source[]}
 */
export const commandSources = (job, command) => streams.map((stream) => {
  let { end } = command;
  /**
   * @param {string} path
   * @param {AbortSignal} signal
   */
  async function* decoded(path, signal) {
    for await (const line of lines(path, signal)) {
      if (line[stream]) yield Uint8Array.from(atob(line[stream]), (c) => c.charCodeAt(0));
      if (line.last) end = line.command.end;
    }
  }
  return {
    stream, live: () => !end,
    async read({ offset, last = Infinity, follow = false }, signal) {
      const start = Math.max(offset, (end?.[stream]?.blob.size ?? 0) - last);
      // The route sends both streams, so the other is asked for from beyond its end.
      const query = new URLSearchParams({ stdout: `${2 ** 53}`, stderr: `${2 ** 53}`, [stream]: `${start}`, follow: `${follow}` });
      return { start, bytes: decoded(`${job}/commands/${command.number}/output?${query}`, signal) };
    },
  };
});

/** @param {Uint8Array[]} parts */
export function joined(parts) {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  parts.reduce((at, part) => { whole.set(part, at); return at + part.length; }, 0);
  return whole;
}

/**
 * Returns up to so many bytes from an offset, and whether there are more.
 * @param {Source} source
 * @param {number} offset
 * @param {number} most
 * @param {AbortSignal} signal
 */
export async function range(source, offset, most, signal) {
  const parts = [];
  let size = 0;
  for await (const part of (await source.read({ offset }, signal)).bytes) {
    parts.push(part);
    if ((size += part.length) > most) break;
  }
  return { bytes: joined(parts).subarray(0, most), more: size > most };
}

/**
 * Returns the place of the first text at or after an offset, whatever the case of its ASCII letters. It keeps no
 * more of the log than one chunk.
 * @param {Source} source
 * @param {string} text
 * @param {number} offset
 * @param {AbortSignal} signal
 */
export async function search(source, text, offset, signal) {
  // With one character for each byte, an index is an offset.
  const bytewise = new TextDecoder('latin1');
  const needle = bytewise.decode(new TextEncoder().encode(text));
  const pattern = new RegExp(needle.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replace(/[a-z]/gi, (c) => `[${c.toLowerCase()}${c.toUpperCase()}]`));
  let held = '';
  for await (const part of (await source.read({ offset }, signal)).bytes) {
    held += bytewise.decode(part);
    const index = held.search(pattern);
    if (index >= 0) return { from: offset + index, to: offset + index + needle.length };
    const done = Math.max(held.length - needle.length + 1, 0);
    offset += done;
    held = held.slice(done);
  }
  return undefined;
}
