// The diff, file by file. A file's lines are drawn only once it is near the screen.

import { append, fill, h } from '../../lib/dom.js';
import { count, number, size } from '../../lib/format.js';
import { badge, card, empty, notice } from '../../lib/parts.js';
import { inBatches, lineCounts, oneLine, saver, slot } from './bits.js';
import { edits, linesOf } from './patch.js';

/** @import { Change, Diff, Job } from './model.js' */
/** @import { Line } from './patch.js' */
/** @typedef {Change & {index: number}} File */

const filesAtOnce = 50;
const linesAtOnce = 400;
const charactersAtOnce = 2000;
// A larger patch is fetched only once a file of it is opened.
const largePatch = 8 << 20;

/** @param {string} text */
function clipped(text, most = charactersAtOnce) {
  if (text.length <= most) return text;
  const rest = h('span', h('button.job-link', { type: 'button', onclick: () => fill(rest, clipped(text.slice(most), 50 * charactersAtOnce)) },
    `… ${count(text.length - most, 'more character')}`));
  return [text.slice(0, most), rest];
}

/**
 * @param {Line} line
 * @param {[number, number]} [edit]
 */
function row({ kind, text, before, after }, edit) {
  // A line that ends as Windows ends them is common, and its mark should not shout.
  const content = text.replace(/\r$/, '');
  const tag = { add: 'ins', del: 'del' }[/** @type {string} */ (kind)] ?? 'span';
  return h(`div.diff-line.${kind}`, h('span', { 'data-number': before }), h('span', { 'data-number': after }),
    h(`${tag}.diff-text`,
      edit && content.length <= charactersAtOnce ? [content.slice(0, edit[0]), h('mark', content.slice(...edit)), content.slice(edit[1])] : clipped(content),
      content !== text && h('span.diff-return', { title: 'Carriage return' })));
}

/** @param {Uint8Array} part */
function text(part) {
  const source = linesOf(part);
  const rows = h('div.diff-lines');
  const button = h('button.job-more', { type: 'button' }, 'Show more lines');
  let next = source.next();
  const more = (/** @type {number} */ most) => {
    const batch = [];
    for (; !next.done && batch.length < most; next = source.next()) batch.push(next.value);
    const found = edits(batch);
    append(rows, batch.map((line) => row(line, found.get(line))));
    button.hidden = Boolean(next.done);
  };
  button.addEventListener('click', () => more(5 * linesAtOnce));
  more(linesAtOnce);
  return rows.firstChild ? [rows, button] : h('p.diff-none', 'No line changes.');
}

/**
 * Returns a function that draws one file.
 * @param {Job} job
 * @param {Diff} diff
 * @param {AbortSignal} signal
 */
function drawer(job, diff, signal) {
  /** @type {WeakMap<Element, () => void>} */
  const loaders = new WeakMap();
  const nearby = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearby.unobserve(target);
      loaders.get(target)?.();
    }
  }, { rootMargin: '800px' });
  signal.addEventListener('abort', () => nearby.disconnect());

  return (/** @type {File} */ file, open = diff.size <= largePatch) => {
    const lines = Math.min((file.added ?? 0) + (file.removed ?? 0) + 1, linesAtOnce);
    const body = h('div.diff-body', h('p.diff-none', { style: { 'min-height': `${lines * 20}px` } }, 'Loading…'));
    const load = () => job.patch().then((parts) => fill(body, text(parts[file.index])), (error) =>
      fill(body, notice('bad', error.message, ' ', h('button.job-link', { type: 'button', onclick: load }, 'Try again'))));
    loaders.set(body, load);
    if (diff.withheld) fill(body, h('p.diff-none', 'Withheld.'));
    else nearby.observe(body);
    return h('details.diff-file', { open: open && !diff.withheld, 'data-outside': file.out_of_scope },
      h('summary',
        h('code.diff-path', file.from && [h('bdi.muted', oneLine(file.from)), ' → '], h('bdi', oneLine(file.path))),
        file.out_of_scope && badge('bad', 'out of scope'),
        [file.kind !== 'modified' && file.kind, file.binary && 'binary', file.symlink && 'link'].map((word) => word && h('span.tag', word)),
        !file.binary && lineCounts(file)),
      body);
  };
}

/**
 * Puts those that are out of scope first.
 * @param {Diff} diff
 * @returns {File[]}
 */
const filesOf = (diff) => diff.changes.map((change, index) => ({ ...change, index })).sort((a, b) => Number(b.out_of_scope ?? 0) - Number(a.out_of_scope ?? 0));

/** @param {Diff} diff */
const faults = (diff) => (diff.breaches || diff.withheld) && h('div.body.job-slot',
  diff.breaches && notice('bad', h('strong', 'Out of scope: '), oneLine(diff.breaches.join('; ')), '.'),
  diff.withheld && notice('bad', 'The patch holds a secret, so it is withheld. The evidence has its digest.'));

/**
 * The start of the diff, for the overview.
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function firstChanges(job, signal) {
  const { diff } = job.sealed;
  if (!diff?.files) return null;
  const [files, draw] = [filesOf(diff).slice(0, 8), drawer(job, diff, signal)];
  let room = diff.size <= largePatch ? 150 : 0;
  return card(['Changes', h('span.muted.small', `${count(diff.files, 'file')} `, lineCounts(diff))],
    h('div.diff', files.map((file) => {
      const lines = (file.added ?? 0) + (file.removed ?? 0) + 1;
      const fits = lines <= room;
      if (fits) room -= lines;
      return draw(file, fits);
    })),
    diff.files > files.length && h('a.job-more', { href: job.link({ tab: 'changes' }) }, `Show all ${number(diff.files)} files`));
}

/**
 * @param {Job} job
 * @param {Diff} diff
 * @param {AbortSignal} signal
 */
function allChanges(job, diff, signal) {
  const [files, draw] = [filesOf(diff), drawer(job, diff, signal)];
  const list = h('div');
  const filter = /** @type {HTMLInputElement} */ (h('input', { type: 'search', placeholder: 'Filter by path', 'aria-label': 'Filter by path' }));
  const fold = h('button', { type: 'button' });
  let open = diff.size <= largePatch;
  const show = () => {
    const sought = filter.value.trim().toLowerCase();
    const found = files.filter(({ path, from = '' }) => `${from}\n${path}`.toLowerCase().includes(sought));
    fill(fold, open ? 'Collapse all' : 'Expand all');
    fill(list, found.length ? inBatches(h('div.diff'), found, open ? filesAtOnce : 10 * filesAtOnce, (file) => draw(file, open)) : empty('No changed file has that in its path.'));
  };
  filter.addEventListener('input', show);
  fold.addEventListener('click', () => {
    open = !open;
    show();
  });
  show();
  return card([count(diff.files, 'file'), lineCounts(diff),
    h('div.row.job-tools', filter, !diff.withheld && [fold, saver(`Download (${size(diff.size)})`, job.file('patch.diff'), `${job.id}.diff`)])], faults(diff), list);
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export const changesTab = (job, signal) => job.region(slot(), signal, () => job.patchDigest ?? [job.digest, job.final], (_, drawing) => {
  const { diff, lost } = job.sealed;
  if (lost) return card('Changes', empty('The diff went with the evidence.'));
  if (diff?.files) return allChanges(job, diff, drawing);
  if (diff) return card('Changes', empty('The job changed no file.'));
  return card('Changes', empty(job.final ? 'The job ended before its diff could be taken.' : 'The diff is shown once it is sealed.'));
});
