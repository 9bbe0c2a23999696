// The first tab: all that a decision takes, on about one screen.

import { h } from '../../lib/dom.js';
import { count, shortDigest, size, words } from '../../lib/format.js';
import { badge, card, toneOf, when } from '../../lib/parts.js';
import { capital, howItWent, inBatches, mark, oneLine, saver, slot } from './bits.js';
import { firstChanges } from './changes.js';
import { chooser } from './decide.js';
import { indented, members } from './json.js';
import { logCard, pressing, runsOf } from './logs.js';
import { destination } from './network.js';
import { timeline } from './timeline.js';

/** @import { Child, Tone } from '../../lib/dom.js' */
/** @import { Job } from './model.js' */

/**
 * A card of a list, or nothing if the list is empty.
 * @template T
 * @param {string} title
 * @param {T[]} items
 * @param {(item: T) => Child} draw
 */
const listing = (title, items, draw) => items.length > 0 && card(title, inBatches(h('ul.job-list'), items, 20, (item) => h('li', draw(item))));

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
const checks = (job, signal) => listing('Checks', job.checks, (check) => {
  const rerun = !job.outdated && job.choices.find(({ verb, name }) => verb === 'rerun' && name === check.name);
  return [
    mark(check.state, check.optional && toneOf(check.state) === 'bad' ? 'warn' : undefined),
    h('div', check.tries ? h('a', { href: job.link({ tab: 'logs', step: check.name }) }, check.name) : check.name, ' ',
      check.optional && [h('span.tag', 'optional'), ' '], h('small', howItWent(check), (check.tries ?? 0) > 1 && ` · try ${check.tries}`),
      check.command && h('code.job-brief', { title: check.command }, check.command)),
    rerun && chooser(job, rerun, signal, 'Rerun', 'button.quiet'),
  ];
});

/** @param {Job} job */
function denials(job) {
  const most = 3;
  const denied = job.traffic.requests.filter(({ verdict }) => verdict !== 'allow');
  return denied.length > 0 && card('Denied requests',
    h('ul.job-list', denied.slice(0, most).map((row) => h('li', mark('denied', 'warn'), h('div', destination(row), h('div.muted.small', capital(row.why)))))),
    denied.length > most && h('a.job-more', { href: job.link({ tab: 'network' }) }, `Show all ${count(job.traffic.denied, 'denial')}`));
}

/** @param {Job} job */
const risks = (job) => listing('Risks', job.sealed.risks, ({ message, self_reported: own }) => [
  mark('risk', 'warn'), h('div', own ? [badge('neutral', 'self-reported'), ' ', message] : capital(message)),
]);

/** @param {Job} job */
const artifacts = (job) => listing('Artifacts', job.sealed.artifacts, ({ path, size: bytes, withheld }) => [
  h('div', withheld ? h('code', oneLine(path)) : saver(oneLine(path), job.file(`artifacts/${path}`), path.slice(path.lastIndexOf('/') + 1), 'button.job-link.mono')),
  withheld ? badge('bad', 'withheld') : h('small.nowrap', size(bytes)),
]);

/** @type {Record<string, Tone>} */
const outcomeTones = { done: 'good', refused: 'bad' };

/** @param {Job} job */
const writes = (job) => listing('Writes to other systems', job.status.actions ?? [], ({ name, outcome, intent, detail }) => [
  mark(outcome ?? 'running', outcomeTones[outcome ?? ''] ?? 'warn'),
  h('div', h('strong', name), ' ', h('small', words(outcome ?? 'begun')), intent && h('div', h('code', intent.target)),
    h('div.muted.small', capital(detail ?? intent?.branch ?? ''))),
]);

/** @param {Job} job */
const reviews = (job) => listing('Reviews', job.latest.reviews ?? [], ({ approved, by, time, digest, hosts, comment }) => [
  mark(approved ? 'succeeded' : 'rejected'),
  h('div', `${approved ? 'Approved' : 'Rejected'} by ${by} `, h('small', when(time), digest && [' · ', h('code', shortDigest(digest))]),
    hosts && h('div', `Granted ${hosts.join(', ')}`), comment && h('blockquote', comment)),
]);

/**
 * What the job returned, and what it was told. An action may send either.
 * @param {Job} job
 */
function data({ written }) {
  const replies = [...members(written.get('replies') ?? '')].map(([step, text]) => [`Received by ${step}`, text]);
  return [['Output', written.get('output') ?? 'null'], ...replies].filter(([, text]) => text !== 'null')
    .map(([title, text]) => card(title, h('pre.job-data', { tabindex: 0 }, indented(text))));
}

/**
 * Chooses the log to show, if any. Once there is a sealed diff, only a failure's is worth its room.
 * @param {Job} job
 */
function featured(job) {
  const last = runsOf(job).findLast(({ kind }) => job.unsealed || kind !== 'check');
  const run = pressing(job) ?? (job.unsealed || !job.sealed.diff?.files ? last : undefined);
  return run && { step: run.step, try: run.try };
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function overviewTab(job, signal) {
  const part = (/** @type {() => unknown} */ pick, /** @type {(job: Job, signal: AbortSignal) => Child} */ draw) => job.region(slot(), signal, pick, () => draw(job, signal));
  return h('div.job-overview',
    h('div.job-slot',
      timeline(job, signal),
      job.region(slot(), signal, () => featured(job), (run, drawing) => run && logCard(job, run, drawing)),
      job.region(slot(), signal, () => job.patchDigest ?? job.digest, (_, drawing) => firstChanges(job, drawing)),
      part(() => job.digest, data)),
    h('div.job-slot',
      part(() => job.status.actions, writes), part(() => job.latest.reviews, reviews), part(() => [job.checks, job.choices, job.outdated], checks),
      part(() => job.traffic, denials), part(() => job.digest, risks), part(() => job.digest, artifacts)));
}
