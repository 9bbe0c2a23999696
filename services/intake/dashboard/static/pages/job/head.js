// The top of the page: which job this is, what it needs, and the answers that a reviewer wants first.

import { h } from '../../lib/dom.js';
import { count, duration, money, number, shortDigest, words } from '../../lib/format.js';
import { notice, stateBadge, toneOf, when } from '../../lib/parts.js';
import { capital, lineCounts, slot } from './bits.js';
import { chooser } from './decide.js';

/** @import { Child, Tone } from '../../lib/dom.js' */
/** @import { Job } from './model.js' */

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
function title(job, signal) {
  const { latest, status, choices } = job;
  const label = (/** @type {import('./model.js').Choice} */ { verb, name }) =>
    ({ cancel: 'Cancel job', retry: status.state !== 'succeeded' && 'Try again', signal: status.wait?.for !== 'signal' && `Signal ${name}` })[verb];
  return [
    h('div.job-name',
      h('div.row', h('h1', latest.name || job.id), h('span', { role: 'status' }, stateBadge(status.state))),
      h('div.row.muted.small', latest.name && h('code', job.id), latest.submitted_at && h('span.break', `by ${latest.submitted_by}, `, when(latest.submitted_at)),
        Object.entries(status.labels ?? {}).map(([key, value]) => h('span.tag', `${key}: ${value}`)))),
    h('div.row', choices.map((choice) => label(choice) && chooser(job, choice, signal, label(choice) || ''))),
  ];
}

/** @type {Record<string, string>} */
const waits = {
  approval: 'Waiting for a review', resolution: 'Waiting for a person to settle a write', signal: 'Waiting for a signal',
  sleep: 'Sleeping', lock: 'Waiting for another job', command: 'Waiting for a command',
};

/**
 * @param {Tone} tone
 * @param {string} heading
 * @param {Child} text
 * @param {Child} [buttons]
 */
const banner = (tone, heading, text, buttons) => h(`section.job-banner.${tone}`, h('div', h('h2', heading), text), h('div.row', buttons));

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
function need(job, signal) {
  const { state, reason, message, wait } = job.status;
  if (job.outdated) {
    const onclick = () => {
      job.catchUp();
      job.changed();
    };
    return banner('warn', 'There is newer evidence', h('p', 'This page still shows ', h('code', shortDigest(job.digest)), ', which can no longer be approved.'),
      h('button.primary', { type: 'button', onclick }, 'Show the new evidence'));
  }
  if (!wait) return message && banner(toneOf(state), capital(words(reason || state)), h('p', capital(message)));

  const broken = job.sealed.evidence?.signature.state === 'broken' && 'evidence that does not verify cannot be approved here';
  const offered = job.choices
    .filter(({ verb }) => ({ approve: job.reviewable, reject: job.reviewable, resolve: wait.for === 'resolution', signal: wait.for === 'signal' })[verb])
    .map((choice) => (choice.verb === 'approve' && broken ? { ...choice, barred: broken } : choice));
  const person = ['approval', 'resolution'].includes(wait.for);
  // The wait's own words then say why nothing can be approved.
  const checkFailed = !wait.step && job.checks.some((check) => toneOf(check.state) === 'bad' && !check.optional);
  const promotion = wait.for === 'approval' && !wait.hosts && !checkFailed && job.sealed.terms.find(({ topic }) => topic === 'Promotion');
  return banner(person ? 'warn' : 'neutral', waits[wait.for] ?? 'Waiting', [
    h('p', wait.step && [h('span.tag', wait.step), ' '], capital(wait.why), !/[.?!]$/.test(wait.why) && '.', promotion && h('span.muted', ` ${promotion.text}`)),
    wait.hosts && h('p', 'An approval grants ', h('strong', wait.hosts.join(', ')), ' to that step alone.'),
    wait.until && h('p.muted', wait.for === 'sleep' ? 'It goes on ' : 'The wait ends ', when(wait.until), '.'),
    !checkFailed && offered.map(({ barred }) => barred && h('p.job-barred', `${capital(barred)}.`)),
    person && job.choices.every(({ verb }) => !['reject', 'resolve'].includes(verb)) && h('p.muted', 'That takes the review role.'),
  ], offered.filter(({ barred }) => !barred).map((choice) =>
    chooser(job, choice, signal, `${capital(choice.verb)}${choice.name ? ` ${choice.name}` : ''}…`, choice.verb === 'reject' ? 'button.danger' : 'button.primary')));
}

/** @typedef {[Tone, Child, Child]} Answer */

/** @param {Job} job @returns {Answer} */
function checks({ checks: all }) {
  const failed = all.filter(({ state }) => toneOf(state) === 'bad');
  const passed = all.filter(({ state }) => state === 'succeeded').length;
  if (!all.length) return ['neutral', 'None', 'nothing tests the result'];
  if (failed.length) return [failed.every(({ optional }) => optional) ? 'warn' : 'bad', `${passed} of ${all.length} passed`, `failed: ${failed.map(({ name }) => name).join(', ')}`];
  return passed === all.length ? ['good', `${passed} of ${all.length} passed`, 'in fresh sandboxes'] : ['neutral', `${passed} of ${all.length} passed`, `${all.length - passed} not run`];
}

/** @param {Job} job @returns {Answer} */
function changes({ sealed: { diff, lost }, final, absence }) {
  if (!diff) return ['neutral', '–', final && !lost ? 'no diff was taken' : absence];
  if (!diff.files) return ['neutral', 'None', 'no file changed'];
  const files = count(diff.files, 'file');
  if (diff.breaches) return ['bad', files, 'out of scope'];
  if (diff.withheld) return ['bad', files, 'holds a secret'];
  return [diff.scoped ? 'good' : 'neutral', files, [lineCounts(diff), diff.scoped ? ', in scope' : ', no scope']];
}

/** @param {Job} job @returns {Answer} */
function network({ traffic: { allowed, denied, unobserved }, sealed: { evidence }, absence }) {
  if (unobserved) return ['warn', 'Not observed', 'the driver sees no traffic'];
  const rest = evidence ? `${number(allowed)} allowed` : absence;
  if (denied) return ['warn', `${number(denied)} denied`, rest];
  return evidence ? ['good', 'None denied', rest] : ['neutral', '–', rest];
}

/** @param {Job} job @returns {Answer} */
function risks({ sealed: { risks: all, evidence }, absence }) {
  if (!evidence) return ['neutral', '–', absence];
  const own = all.filter((risk) => risk.self_reported).length;
  return all.length ? ['warn', `${number(all.length)} noted`, own ? `${number(own)} by the job itself` : 'by the platform'] : ['good', 'None', 'noted'];
}

/** @param {Job} job @returns {Answer} */
function signature({ sealed: { evidence }, absence }) {
  if (!evidence) return ['neutral', '–', absence];
  const { state } = evidence.signature;
  return [state === 'verified' ? 'good' : state === 'broken' ? 'bad' : 'warn', capital(state), h('code', shortDigest(evidence.digest))];
}

/** @param {Job} job @returns {Answer} */
function cost({ latest: { cost: paid, time } }) {
  return ['neutral', paid ? money(paid) : 'Not priced', time.running_ms > 0 && `ran for ${duration(time.running_ms)}`];
}

/** @type {[string, string, (job: Job) => Answer][]} */
const tiles = [
  ['Checks', 'overview', checks], ['Changes', 'changes', changes], ['Network', 'network', network],
  ['Risks', 'overview', risks], ['Signature', 'evidence', signature], ['Cost', 'contract', cost],
];

/** @param {Job} job */
const warnings = ({ status, sealed: { evidence, lost }, outdated, expired }) => [
  lost && [lost.code === 'damaged' ? 'bad' : 'neutral', `${capital(lost.message)}. This page is drawn from the job’s log.`],
  evidence?.signature.state === 'broken' && ['bad', `The evidence does not verify: ${evidence.signature.problems?.join('; ')}.`],
  evidence?.missing && ['bad', `The evidence lacks ${evidence.missing.join('; ')}.`],
  evidence?.behind && !outdated && ['neutral', 'The job has done more since its last seal. The changes, the network and the risks are those of that seal.'],
  expired && ['neutral', 'The job’s log is no longer kept. This page is drawn from its evidence.'],
  ...(status.warnings ?? []).map((warning) => ['warn', `${capital(warning)}.`]),
].filter((warning) => Array.isArray(warning));

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export const head = (job, signal) => [
  job.region(h('header.job-title'), signal, () => [job.status.state, job.status.wait?.for, job.choices], () => title(job, signal)),
  job.region(slot(), signal, () => [job.status.state, job.status.message, job.status.wait, job.choices, job.digest, job.reviewable, job.outdated], () => need(job, signal)),
  job.region(slot(), signal, () => warnings(job), (all) => all.map(([tone, text]) => notice(/** @type {Tone} */ (tone), text))),
  job.region(h('div.job-tiles'), signal, () => [job.digest, job.checks, job.traffic.denied, job.final, job.latest.cost, job.latest.time.running_ms], () =>
    tiles.map(([name, tab, answer]) => {
      const [tone, value, detail] = answer(job);
      return h(`a.job-tile.${tone}`, { href: job.link({ tab }), 'data-key': `tile ${name}` }, h('span', name), h('strong', value), h('span', detail));
    })),
];
