// What runs jobs, how fast they go, and what they keep.

import { get, pause, persist } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { count, duration, moment, number, words } from '../lib/format.js';
import { card, notice, table, when } from '../lib/parts.js';
import { remember } from '../lib/router.js';
import { regions } from './fleet/executors.js';
import { drives, sandboxes, snapshots } from './fleet/kept.js';
import { Plot } from './fleet/plot.js';

/** @import { Child } from '../lib/dom.js' */
/** @import { Executor } from './fleet/executors.js' */
/** @import { Period, Quantiles, Series } from './fleet/plot.js' */

/**
 * @typedef {object} Overview
 * @property {number} queued
 * @property {number} running
 * @property {number} waiting
 * @property {{reason: string, jobs: number, oldest: string, since: string}[]} queue
 * @property {Period} ended
 * @property {Period[]} periods
 * @property {string} [incomplete_before]
 */

const windows = ['10m', '1h', '6h', '24h'];

/** @param {import('../lib/router.js').Page} page */
export default async function fleet({ root, query, signal, me, title }) {
  title('Fleet');
  let span = windows.find((each) => each === query.get('window')) ?? '1h';
  let wake = new AbortController();
  const [capacity, load] = [h('div.fleet-pair'), h('div.fleet-pair.fleet-load')];
  const [queue, gap, executors] = [h('div.fleet-slot'), h('div.fleet-slot'), h('div.stack', { id: 'executors' })];
  const kept = [h('div', { id: 'sandboxes' }), h('div', { id: 'snapshots' }), h('div', { id: 'drives' })];
  const plots = [
    new Plot('Throughput', 'Jobs that ended', 'bars', number, [
      { name: 'succeeded', colour: 'light-dark(#6cc68d, #2f7d4d)', value: (p) => p.succeeded },
      { name: 'failed', colour: 'var(--bad)', value: (p) => p.failed },
      { name: 'stopped', colour: 'var(--line-strong)', value: (p) => p.stopped },
    ]),
    new Plot('Latency', 'Submission to receipt', 'lines', duration, quantiles((p) => p.latency)),
    new Plot('Queueing', 'Wait for an executor', 'lines', duration, quantiles((p) => p.queueing)),
  ];
  fill(root,
    h('div.row.spread', h('h1', 'Fleet'), h('label.row.muted', 'Plot the last', h('select', { id: 'window', onchange: chooseWindow },
      windows.map((each) => h('option', { selected: each === span }, each))))),
    h('div.fleet-tiles', capacity, load), queue, gap,
    h('div.columns', plots.map((plot) => plot.element)),
    executors, kept);

  function refresh() {
    wake.abort();
    wake = new AbortController();
  }

  /** @param {Event} event */
  function chooseWindow(event) {
    span = /** @type {HTMLSelectElement} */ (event.target).value;
    remember(new URLSearchParams({ window: span }));
    refresh();
  }

  /**
   * Draws an answer each time that it changes. Leases and drives have no stream, so it asks again and again.
   * @template T
   * @param {() => string} path
   * @param {number} every
   * @param {(answer: T) => void} show
   */
  function poll(path, every, show) {
    let shown = '';
    return persist(signal, async (attempt) => {
      for (;; await pause(every, AbortSignal.any([attempt, wake.signal]))) {
        const answer = /** @type {T} */ (await get(path(), attempt));
        const text = JSON.stringify(answer, (key, value) => (key === 'seen_at' ? undefined : value));
        if (text !== shown) show(answer);
        shown = text;
      }
    });
  }

  await Promise.all([
    poll(() => '/v1/executors', 3000, (/** @type {Executor[]} */ all) => {
      const ready = all.filter(({ state }) => state === 'ready');
      const slots = ready.reduce((n, each) => n + each.slots, 0);
      fill(capacity,
        tile('Executors ready', number(ready.length), `of ${number(all.length)}, in ${count(new Set(all.map(({ region }) => region)).size, 'region')}`),
        tile('Slots free', number(ready.reduce((n, each) => n + each.free_slots, 0)), `of ${number(slots)}`));
      fill(executors, regions(all, me.operator && refresh));
    }),
    poll(() => `/v1/overview?window=${span}`, 3000, (/** @type {Overview} */ overview) => {
      fill(load, /** @type {const} */ (['queued', 'running', 'waiting']).map((state) =>
        tile(`Jobs ${state}`, h('a', { href: `/ui/?state=${state}`, 'data-key': state, 'aria-label': `${overview[state]} ${state}` }, number(overview[state])), me.tenants && `in ${me.tenant}`)));
      fill(queue, overview.queue.length > 0 && backlog(overview));
      fill(gap, overview.incomplete_before && notice('warn', `The plots lack jobs that ended before ${moment(overview.incomplete_before)}.`));
      for (const plot of plots) plot.show(overview.periods, overview.ended);
    }),
    poll(() => '/v1/sandboxes', 15_000, sandboxes(kept[0])),
    poll(() => '/v1/snapshots', 15_000, snapshots(kept[1])),
    poll(() => '/v1/drives', 15_000, drives(kept[2])),
  ]);
}

/**
 * @param {(period: Period) => Quantiles | undefined} of
 * @returns {Series[]}
 */
function quantiles(of) {
  return [
    { name: 'median', colour: 'var(--control)', value: (p) => of(p)?.median_ms },
    { name: 'p95', colour: 'var(--warn)', value: (p) => of(p)?.p95_ms },
  ];
}

/**
 * @param {string} name
 * @param {Child} value
 * @param {Child} note
 */
const tile = (name, value, note) => h('div.card.fleet-tile', h('div.muted', name), h('strong', value), ' ', h('span.muted.small', note));

/** @type {Record<string, string>} */
const lacks = {
  '': 'About to be placed',
  executors_busy: 'Every executor that fits is busy',
  tenant_limit: 'The tenant is at its limit of running jobs',
  executors_draining: 'Every executor that fits is drained',
  no_matching_executor: 'No executor fits',
  no_executor: 'No executor is running',
  region_down: 'Their region is down',
};

/** @param {Overview} overview */
function backlog({ queue }) {
  return card('Queue', table([
    { title: 'Why', cell: ({ reason }) => lacks[reason] ?? words(reason) },
    { title: 'Jobs', class: 'number', cell: ({ jobs }) => number(jobs) },
    { title: 'Oldest', class: 'number', cell: ({ oldest, since }) => h('a', { href: `/ui/jobs/${oldest}`, 'data-key': oldest }, when(since)) },
  ], queue));
}
