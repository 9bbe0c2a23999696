// The executors, region by region.

import { post } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { count, number } from '../../lib/format.js';
import { badge, card, empty, table, toast } from '../../lib/parts.js';

/**
 * @typedef {object} Executor
 * @property {string} name
 * @property {string} state
 * @property {string} pool
 * @property {string} region
 * @property {string[] | null} tags
 * @property {{name: string, isolation: string}[] | null} drivers
 * @property {number} slots
 * @property {number} free_slots
 */

/** @type {Record<string, import('../../lib/dom.js').Tone>} */
const tones = { ready: 'good', draining: 'warn', stopping: 'warn', drained: 'neutral', offline: 'bad', mismatched: 'bad' };

/** @param {Executor} executor */
const inUse = (executor) => executor.slots - executor.free_slots;

/**
 * @param {Executor[]} all
 * @param {false | (() => void)} drained Is called after a drain or a resume. It is false if the viewer may do neither.
 */
export function regions(all, drained) {
  if (!all.length) return card('Executors', empty('No executor is running, so jobs that need a sandbox stay queued.'));
  /** @type {import('../../lib/parts.js').Column<Executor>[]} */
  const columns = [
    { title: 'Executor', cell: ({ name }) => h('span.break', name) },
    { title: 'State', class: 'fleet-state', cell: ({ state }) => badge(tones[state] ?? 'neutral', state) },
    { title: 'Pool', class: 'wide-only', cell: ({ pool, tags }) => h('div.row', pool, tags?.map((tag) => h('span.tag', tag))) },
    { title: 'Drivers', class: 'wide-only', cell: ({ drivers }) => drivers?.map(({ name }) => name).join(', ') },
    { title: 'Slots in use', class: 'fleet-slots', cell: slots },
  ];
  if (drained) columns.push({ title: h('span.unseen', 'Action'), class: 'fleet-action number', cell: (executor) => drain(executor, drained) });

  return [...new Set(all.map(({ region }) => region))].sort().map((name) => {
    const here = all.filter(({ region }) => region === name);
    const [used, total] = here.reduce(([a, b], each) => [a + inUse(each), b + each.slots], [0, 0]);
    return card([`Region ${name}`, h('span.muted.small', `${count(here.length, 'executor')}, ${number(used)} of ${count(total, 'slot')} in use`)], table(columns, here));
  });
}

/** @param {Executor} executor */
function slots(executor) {
  const share = executor.slots ? inUse(executor) / executor.slots : 0;
  return h('div.fleet-gauge', h('span.fleet-meter.wide-only', h('i', { style: { width: `${share * 100}%` } })), `${inUse(executor)} of ${executor.slots}`);
}

/**
 * @param {Executor} executor
 * @param {() => void} changed
 */
function drain({ name, state }, changed) {
  const [verb, done] = ['draining', 'drained', 'offline'].includes(state) ? ['Resume', 'takes jobs again'] : ['Drain', 'takes no new jobs'];
  const onclick = () => post(`/v1/executors/${encodeURIComponent(name)}/${verb.toLowerCase()}`)
    .then(() => toast('good', `${name} ${done}.`), (error) => toast('bad', error.message))
    .then(changed);
  return h('button', { onclick, 'aria-label': `${verb} ${name}`, 'data-key': name }, verb);
}
