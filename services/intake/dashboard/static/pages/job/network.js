// What the gateway let through, and what it denied and why.

import { h } from '../../lib/dom.js';
import { count, number } from '../../lib/format.js';
import { badge, card, empty, table } from '../../lib/parts.js';
import { capital, oneLine, saver, slot } from './bits.js';

/** @import { Job, Requests } from './model.js' */

/** @param {Requests} requests */
export const destination = ({ method, host, port, path }) =>
  h('code.break', method && h('span.muted', `${oneLine(method)} `), h('strong', oneLine(host)), port ? `:${port}` : h('span.muted', ' (lookup)'), oneLine(path ?? ''));

/**
 * @param {import('./model.js').Traffic} traffic
 * @param {boolean} sealed
 */
function tally({ allowed, denied, unobserved }, sealed) {
  if (!sealed) return 'Without a seal, only the denials of finished commands';
  return !unobserved && `${number(denied)} denied, ${number(allowed)} allowed`;
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export const networkTab = (job, signal) => job.region(slot(), signal, () => ({ traffic: job.traffic, sealed: Boolean(job.digest) }), ({ traffic, sealed }) => card(
  ['Requests', h('span.muted.small', tally(traffic, sealed)),
    sealed && traffic.requests.length > 0 && h('div.job-tools', saver('Download every decision', job.file('network.jsonl'), `${job.id}-network.jsonl`))],
  traffic.requests.length ? table([
    { title: 'Verdict', cell: ({ verdict }) => (verdict === 'allow' ? badge('good', 'allowed') : badge('bad', 'denied')) },
    { title: 'Request', cell: (row) => [destination(row), h('div.muted.small.break', capital(row.why), row.credential && `; credential: ${row.credential}`)] },
    { title: 'Step', class: 'wide-only', cell: ({ step }) => step },
    { title: 'Reason', class: 'wide-only', cell: ({ reason }) => h('code.muted', reason) },
    { title: 'Times', class: 'number', cell: (row) => number(row.count) },
  ], traffic.requests) : !traffic.unobserved && empty(sealed ? 'The job made no request.' : job.sealed.lost ? 'The job’s log has none.' : 'None so far.'),
  traffic.unobserved && empty('Not observed: the job ran on a driver that sees no traffic.'),
  traffic.unlisted ? empty(`The list leaves out ${count(traffic.unlisted, 'more decision')}.`) : null,
));
