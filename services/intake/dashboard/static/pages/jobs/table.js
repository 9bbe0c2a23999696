// A table of jobs that draws again only the rows that changed, so that focus and selected text stay.

import { fill, h } from '../../lib/dom.js';
import { count, duration, number } from '../../lib/format.js';
import { stateBadge, when } from '../../lib/parts.js';
import { finalStates } from './listing.js';

/** @import { Status } from './listing.js' */

/** @type {import('../../lib/parts.js').Column<Status>[]} */
const columns = [
  { title: 'Job', cell: identity },
  { title: 'State', class: 'jobs-state', cell: (job) => [stateBadge(job.state), h('div.jobs-line', { title: doing(job) }, doing(job))] },
  { title: 'Checks', class: 'jobs-checks wide-only', cell: checks },
  { title: 'Diff', class: 'jobs-diff wide-only', cell: diff },
  { title: 'Submitter', class: 'jobs-by', cell: (job) => h('div.jobs-line', { title: job.submitted_by }, job.submitted_by) },
  { title: 'Took', class: 'jobs-took number wide-only', cell: (job) => finalStates.includes(job.state) && duration(Date.parse(job.updated_at) - Date.parse(job.created_at)) },
  { title: 'Changed', class: 'jobs-when number', cell: (job) => when(job.updated_at) },
];

/** @param {Status} job */
function identity(job) {
  const labels = Object.entries(job.labels ?? {}).map((label) => label.join('='));
  return [
    h('a.jobs-name', { href: `/ui/jobs/${job.id}`, class: !job.name && 'mono', title: job.name, 'data-key': job.id }, job.name || job.id),
    h('div.jobs-line', { title: labels.join(' ') }, job.name && h('span.mono', job.id.slice(0, 8)), labels.slice(0, 8).map((label) => h('span.tag', label))),
  ];
}

/** @param {Status} job */
function doing(job) {
  const running = [job.setup, job.steps, job.checks].flat().find((step) => step?.state === 'running');
  return (job.message || running?.name || '').slice(0, 300);
}

/** @param {Status} job */
function checks(job) {
  const all = job.checks ?? [];
  const passed = all.filter(({ state }) => state === 'succeeded');
  const failed = all.filter(({ state }) => state === 'failed' || state === 'timed_out');
  if (failed.length) return h(`span.toned.${failed.every(({ optional }) => optional) ? 'warn' : 'bad'}`, `${failed.length} of ${all.length} failed`);
  return all.length > 0 && h(passed.length === all.length ? 'span.toned.good' : 'span.muted', `${passed.length} of ${all.length} passed`);
}

/** @param {Status} job */
function diff({ diff }) {
  return !!diff?.files && [
    h('div.nowrap', h('span.toned.good', `+${number(diff.added)}`), ' ', h('span.toned.bad', `−${number(diff.removed)}`)),
    h('div.jobs-line', count(diff.files, 'file')),
  ];
}

export class JobTable {
  /** @type {Map<string, {row: HTMLElement, revision: number}>} */
  #drawn = new Map();
  #body = h('tbody');
  #picks;

  /** @param {import('../jobs.js').Picker} picks */
  constructor(picks) {
    this.#picks = picks;
    this.element = h('table.jobs', { hidden: true },
      h('thead', h('tr', h('th.jobs-tick', { scope: 'col' }, h('span.unseen', 'Compare')), columns.map((column) => h('th', { scope: 'col', class: column.class }, column.title)))),
      this.#body);
  }

  /** @param {string} id */
  has(id) {
    return this.#drawn.has(id);
  }

  /** @param {Status[]} jobs */
  show(jobs) {
    const wanted = new Set(jobs.map(({ id }) => id));
    for (const [id, { row }] of this.#drawn) {
      if (!wanted.has(id) && this.#drawn.delete(id)) row.remove();
    }
    jobs.forEach((job, at) => {
      const { row, revision } = this.#drawn.get(job.id) ?? { row: h('tr', { 'data-job': job.id }), revision: 0 };
      if (revision !== job.revision) fill(row, h('td.jobs-tick', this.#picks.box(job)), columns.map((column) => h('td', { class: column.class }, column.cell(job))));
      this.#drawn.set(job.id, { row, revision: job.revision });
      if (this.#body.children[at] !== row) this.#body.insertBefore(row, this.#body.children[at] ?? null);
    });
    this.element.hidden = !jobs.length;
  }
}
