// What outlives jobs: persistent sandboxes, their snapshots, and drives.

import { fill, h } from '../../lib/dom.js';
import { count, number, size } from '../../lib/format.js';
import { badge, card, empty, table, when } from '../../lib/parts.js';

/** @import { Column } from '../../lib/parts.js' */

/** @typedef {{key: string, state: string, job?: string, size: number, region?: string, problem?: {message: string}, owner: string, updated_at: string, ends_at?: string, expires_at?: string}} Sandbox */
/** @typedef {{id: string, sandbox: string, job: string, region: string, size: number, added: number, created_at: string, expires_at: string, flagged: boolean}} Snapshot */
/** @typedef {{name: string, size: string, used: number, region?: string, s3?: string, writer?: string, readers?: string[], last_used?: string, expires_at?: string}} Drive */

/**
 * @param {string} id
 * @param {string} text
 */
const jobLink = (id, text) => h('a', { href: `/ui/jobs/${id}`, 'data-key': id }, text);

/** @param {string | undefined} time */
const expiry = (time) => (time ? when(time) : h('span.muted', 'never'));

/**
 * Returns what draws a list into a place. A long one is shown a part at a time.
 * @template Row
 * @param {HTMLElement} place
 * @param {string} title
 * @param {string} none
 * @param {(row: Row) => number} bytes
 * @param {Column<Row>[]} columns
 * @returns {(rows: Row[]) => void}
 */
function inventory(place, title, none, bytes, columns) {
  let limit = 10;
  return function show(rows) {
    const total = rows.length > 0 && h('span.muted.small', `${number(rows.length)} · ${size(rows.reduce((n, row) => n + bytes(row), 0))} in all`);
    fill(place, card([title, total],
      rows.length ? table(columns, rows.slice(0, limit)) : empty(none),
      rows.length > limit && h('footer.pager', h('button', { 'data-key': 'more', onclick: () => { limit += 100; show(rows); } }, 'Show more'))));
  };
}

/** @param {HTMLElement} place */
export const sandboxes = (place) => inventory(place, 'Sandboxes', 'No job has kept its sandbox.', (/** @type {Sandbox} */ { size }) => size, [
  { title: 'Key', cell: ({ key, problem }) => [h('span.break', key), problem && h('div.muted.small', problem.message)] },
  { title: 'State', cell: ({ state, job }) => (job ? jobLink(job, 'held by a job') : badge(state === 'unusable' ? 'bad' : 'neutral', state)) },
  { title: 'Owner', class: 'wide-only', cell: ({ owner }) => owner },
  { title: 'Region', class: 'wide-only', cell: ({ region }) => region },
  { title: 'Last used', class: 'fleet-figure number wide-only', cell: ({ updated_at }) => when(updated_at) },
  { title: 'Size', class: 'fleet-figure number', cell: (sandbox) => size(sandbox.size) },
  { title: 'Expires', class: 'fleet-figure number', cell: ({ expires_at }) => (expires_at ? when(expires_at) : '–') },
]);

/** @param {HTMLElement} place */
export const snapshots = (place) => inventory(place, 'Snapshots', 'There are no snapshots.', (/** @type {Snapshot} */ { added }) => added, [
  { title: 'Snapshot', cell: ({ id, flagged }) => h('div.row', h('span.mono.break', id), flagged && badge('warn', 'may hold a secret')) },
  { title: 'Sandbox', class: 'wide-only', cell: ({ sandbox, job }) => jobLink(job, sandbox || job) },
  { title: 'Region', class: 'wide-only', cell: ({ region }) => region },
  { title: 'Taken', class: 'fleet-figure number wide-only', cell: ({ created_at }) => when(created_at) },
  { title: 'Size', class: 'fleet-figure number', cell: (snapshot) => size(snapshot.size) },
  { title: 'Expires', class: 'fleet-figure number', cell: ({ expires_at }) => when(expires_at) },
]);

/** @param {HTMLElement} place */
export const drives = (place) => inventory(place, 'Drives', 'There are no drives.', (/** @type {Drive} */ { used }) => used, [
  { title: 'Name', cell: ({ name, s3 }) => [h('span.break', name), s3 && h('div.muted.small.break', s3)] },
  { title: 'Held by', class: 'wide-only', cell: ({ writer, readers }) => h('div.row', writer && jobLink(writer, 'a writer'), readers && count(readers.length, 'reader'), !writer && !readers && h('span.muted', 'no job')) },
  { title: 'Region', class: 'wide-only', cell: ({ region }) => region },
  { title: 'Last used', class: 'fleet-figure number wide-only', cell: ({ last_used }) => expiry(last_used) },
  { title: 'Size', class: 'fleet-figure number', cell: (drive) => [size(drive.used), h('span.muted', ` of ${drive.size.replace(/(?<=\d)(?=[A-Z])/, ' ')}`)] },
  { title: 'Expires', class: 'fleet-figure number', cell: ({ expires_at }) => expiry(expires_at) },
]);
