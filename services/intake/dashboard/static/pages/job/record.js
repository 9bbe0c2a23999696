// The two tabs that an auditor reads: the rules and the means of the run, and its evidence.

import { h } from '../../lib/dom.js';
import { duration, moment, money, shortDigest, size } from '../../lib/format.js';
import { badge, card, empty, facts } from '../../lib/parts.js';
import { capital, inBatches, oneLine, saver, slot } from './bits.js';

/** @import { Job } from './model.js' */

/** @param {Job} job */
function contract({ sealed: { terms, basis }, latest: { attempts, usage, cost, time } }) {
  const where = attempts.map(({ driver, isolation, region, pool, host }) =>
    `${driver} (${isolation}) on ${host}${[pool && `pool ${pool}`, region].filter(Boolean).map((part) => `, ${part}`).join('')}`);
  return h('div.job-overview',
    h('div.job-slot',
      card('The contract, in plain words', h('div.body', facts(terms.map(({ topic, text }) => [topic, text])))),
      basis.length > 0 && card('What it was given', h('div.body.job-given', facts(basis.map(({ aspect, name, value }) => [aspect === 'network_policy' ? `network: ${name}` : name, h('code', value)]))))),
    h('div.job-slot', card('What it took', h('div.body', facts([
      ['Cost', cost ? money(cost) : 'Not priced: it has run in no pool that has rates.'],
      ['Running', duration(time.running_ms)],
      ['CPU', usage.cpu_ms > 0 && duration(usage.cpu_ms)],
      ['Peak memory', usage.peak_memory_bytes > 0 && size(usage.peak_memory_bytes)],
      ['Ran in', where.length > 0 && [...new Set(where)].map((line) => h('div', line))],
    ])))));
}

/** @type {Record<string, [import('../../lib/dom.js').Tone, string]>} */
const trust = {
  verified: ['good', 'The server checked the signatures against the deployment’s keys, and checks each file against its digest as it sends it.'],
  unchecked: ['warn', 'The server has no public key to check the signatures with.'],
  broken: ['bad', 'This is not the evidence that was signed.'],
};

/** @param {Job} job */
function evidence(job) {
  const { evidence: seal, cleanup, lost } = job.sealed;
  if (lost) return card('Evidence', empty(`${capital(lost.message)}.`));
  if (!seal) return card('Evidence', empty('Nothing is sealed yet. That comes before any review, and at the end.'));
  const { state, key_id: key, problems = [] } = seal.signature;
  const [tone, meaning] = trust[state] ?? trust.unchecked;
  const verify = [`triplane evidence export ${job.id} bundle`, `triplane verify bundle --key key.pub${job.final ? '' : ' --unfinished'}`];
  return [
    card(['Seal', h('div.row.job-tools', saver('Download the bundle', `${job.path}/evidence`, `${job.id}.tar`), saver('Download the key', '/v1/key?all=true', 'key.pub'))], h('div.body', facts([
      ['Signature', [badge(tone, state), ` ${meaning}`, problems.map((problem) => h('div.bad.toned', capital(problem)))]],
      ['Digest', h('code', seal.digest)],
      ['Key', key && h('code', key)],
      ['Sealed', moment(seal.sealed_at)],
      ['Kept until', seal.retain_until && moment(seal.retain_until)],
      ['Withheld', seal.withheld && oneLine(seal.withheld.join(', '))],
      ['Cleanup', cleanup && `Sandboxes ${cleanup.sandboxes}, grants ${cleanup.grants}, workspace ${cleanup.workspace}.`],
      ['Offline', h('pre.job-data', verify.join('\n'))],
    ]))),
    card('Files', inBatches(h('ul.job-list'), seal.files, 200, ({ name, digest }) => h('li',
      h('div', saver(oneLine(name), job.file(name), name.slice(name.lastIndexOf('/') + 1), 'button.job-link.mono')),
      h('code.muted.nowrap', { title: digest }, shortDigest(digest))))),
  ];
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export const contractTab = (job, signal) => job.region(slot(), signal, () => [job.digest, job.latest.time, job.latest.attempts], () => contract(job));

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export const evidenceTab = (job, signal) => job.region(slot(), signal, () => [job.digest, job.sealed.outcome, job.final], () => evidence(job));
