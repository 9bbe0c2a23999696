// Parts that pages share. base.css styles them.

import { h } from './dom.js';
import { moment, relative, words } from './format.js';

/** @import { Child, Tone } from './dom.js' */

/** @type {Record<string, Tone>} */
const tones = { succeeded: 'good', failed: 'bad', timed_out: 'bad', rejected: 'bad', waiting: 'warn', running: 'info', finishing: 'info' };

/** @param {string} state That of a job, a step or a check. */
export const toneOf = (state) => tones[state] ?? 'neutral';

/**
 * @param {Tone} tone
 * @param {Child} text
 */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/** @param {string} state */
export const stateBadge = (state) => badge(toneOf(state), words(state));

/**
 * @param {Tone} tone
 * @param {...Child} children
 */
export const notice = (tone, ...children) => h(`div.notice.${tone}`, { role: tone === 'bad' && 'alert' }, children);

/**
 * @param {string | Child[]} heading A title, or a list of the title and what stands beside it.
 * @param {...Child} children Wrap them in a div.body for padding; a table needs none.
 */
export function card(heading, ...children) {
  const [title, ...beside] = Array.isArray(heading) ? heading : [heading];
  return h('section.card', h('header', h('h2', title), beside), children);
}

/** @param {...Child} children */
export const empty = (...children) => h('p.empty', children);

/** @param {[string, Child][]} pairs Those without a value are left out. */
export function facts(pairs) {
  return h('dl.facts', pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h('dt', name), h('dd', value)]));
}

/**
 * @template Row
 * @typedef {{title: Child, cell: (row: Row) => Child, class?: string}} Column
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns The class wide-only keeps one off a phone, and number aligns it right.
 * @param {Row[]} rows
 */
export function table(columns, rows) {
  return h('div.scroll', h('table',
    h('thead', h('tr', columns.map((column) => h('th', { scope: 'col', class: column.class }, column.title)))),
    h('tbody', rows.map((row) => h('tr', columns.map((column) => h('td', { class: column.class }, column.cell(row))))))));
}

/**
 * Shows a time as "5m ago" or "in 2d", which stays true.
 * @param {string} time
 */
export const when = (time) => h('time.nowrap', { datetime: time, title: moment(time), 'data-relative': true }, relative(time));

setInterval(() => {
  for (const time of document.querySelectorAll('time[data-relative]')) time.textContent = relative(time.getAttribute('datetime') ?? '');
}, 5000);

/**
 * Says something in a corner for a while, and to screen readers.
 * @param {Tone} tone
 * @param {string} text
 */
export function toast(tone, text) {
  const element = notice(tone, text);
  document.getElementById('toasts')?.append(element);
  setTimeout(() => element.remove(), tone === 'bad' ? 10_000 : 5000);
}
