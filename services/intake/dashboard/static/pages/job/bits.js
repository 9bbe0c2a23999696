// Small parts that several of the job's tabs use.

import { download } from '../../lib/api.js';
import { append, h } from '../../lib/dom.js';
import { duration, number, words } from '../../lib/format.js';
import { toast, toneOf } from '../../lib/parts.js';

/** @import { Child } from '../../lib/dom.js' */

/** A place for a part that is not always there. It takes no room while it is empty. */
export const slot = () => h('div.job-slot');

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @type {Record<string, string>} */
const signs = { good: '✓', bad: '✕', warn: '!', info: '●', neutral: '–' };

/**
 * Shows a state by shape, colour and, to a screen reader, name.
 * @param {string} state
 */
export const mark = (state, tone = toneOf(state)) => h(`span.job-mark.${tone}`, { role: 'img', 'aria-label': words(state), title: words(state) }, signs[tone]);

/** @param {import('./model.js').Step} step */
export const howItWent = (step) => [
  step.exit_code ? `exit ${step.exit_code}` : step.state !== 'succeeded' && words(step.state),
  step.cached ? 'cached' : step.elapsed_ms && duration(step.elapsed_ms),
].filter(Boolean).join(' · ');

/** @param {{added?: number, removed?: number}} counts */
export const lineCounts = ({ added = 0, removed = 0 }) =>
  h('span.job-counts', h('span.good.toned', `+${number(added)}`), ' ', h('span.bad.toned', `−${number(removed)}`));

/**
 * Keeps a name on its line: a line feed in it could make one file look like two.
 * @param {string} name
 */
export const oneLine = (name) => name.replaceAll('\n', '‹U+000A›').replaceAll('\t', '‹U+0009›');

/**
 * @param {Child} text
 * @param {string} path
 * @param {string} name
 */
export function saver(text, path, name, kind = 'button') {
  const button = /** @type {HTMLButtonElement} */ (h(kind, { type: 'button' }, text));
  button.addEventListener('click', async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = 'true';
    await download(path, name).catch((error) => toast('bad', error.message));
    button.ariaBusy = null;
  });
  return button;
}

/**
 * Puts the first of a long list in a parent, and returns a button for more.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} items
 * @param {number} batch
 * @param {(item: T) => Child} draw
 */
export function inBatches(parent, items, batch, draw) {
  let shown = 0;
  const button = h('button.job-more', { type: 'button' });
  const more = () => {
    append(parent, items.slice(shown, shown += batch).map(draw));
    button.hidden = shown >= items.length;
    button.textContent = `Show more (${number(items.length - shown)} left)`;
  };
  button.addEventListener('click', more);
  more();
  return [parent, button];
}
