// The output of each try of each step and check.

import { h } from '../../lib/dom.js';
import { card, empty } from '../../lib/parts.js';
import { howItWent, mark, slot } from './bits.js';
import { commandList } from './commands.js';
import { stepSources } from './sources.js';
import { terminal } from './terminal.js';
import { ran } from './timeline.js';

/** @import { Job } from './model.js' */
/** @typedef {{step: string, try: number}} Run */

/**
 * Lists the tries that have begun, in order.
 * @param {Job} job
 */
export const runsOf = (job) => job.latest.timeline.filter(ran).map((span) => ({ ...span, step: span.name ?? '', try: span.try ?? 1 }));

/** @param {Job} job */
const stepsOf = ({ status }) => [...status.setup ?? [], ...status.steps, ...status.checks];

/**
 * Returns the try that most needs a look: one that runs, or else the last of a command that failed.
 * @param {Job} job
 */
export function pressing(job) {
  const failed = stepsOf(job).filter(({ state, optional }) => ['failed', 'timed_out'].includes(state) && !optional);
  return runsOf(job).findLast((run) => !run.end || failed.some(({ name }) => name === run.step));
}

/**
 * @param {Job} job
 * @param {Run} run
 * @param {AbortSignal} signal
 */
export function logCard(job, run, signal) {
  if (job.status.open?.step === run.step) return commandList(job, signal);
  const span = () => runsOf(job).findLast((each) => each.step === run.step && each.try === run.try);
  const command = () => [...job.sealed.steps, ...job.sealed.checks].find(({ name }) => name === run.step)?.command;
  return card([[run.step, run.try > 1 && ` #${run.try}`].filter(Boolean).join(''),
    job.region(h('span.row.muted.small.break'), signal, span, (now) => now && [mark(now.state), now.detail])],
  job.region(slot(), signal, command, (text) => text && h('pre.job-command', { tabindex: 0 }, text)),
  job.expired ? empty('Its output can be downloaded with the evidence.') : terminal(stepSources(job.path, run.step, run.try, () => !span()?.end), signal));
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 * @param {URLSearchParams} query
 */
export function logsTab(job, signal, query) {
  /** With none chosen, the tab goes along with the job. @returns {Run | undefined} */
  const chosen = () => {
    const runs = runsOf(job);
    const named = runs.filter(({ step }) => step === query.get('step'));
    const run = named.find((each) => String(each.try) === query.get('try')) ?? named.at(-1) ?? pressing(job) ?? runs.at(-1);
    return run && { step: run.step, try: run.try };
  };
  const entries = () => stepsOf(job).map((step) => ({ step, tries: runsOf(job).filter((run) => run.step === step.name).map((run) => ({ try: run.try, state: run.state })) }));
  const list = job.region(h('nav.card.job-steps', { 'aria-label': 'Steps and checks' }), signal, () => ({ all: entries(), here: chosen() }), ({ all, here }) =>
    all.flatMap(({ step, tries }) => {
      if (!tries.length) return h('span.muted', mark(step.state), h('span.break', step.name), h('small', howItWent(step)));
      return tries.map((run, i) => h('a', {
        href: job.link({ tab: 'logs', step: step.name, try: String(run.try) }), 'data-key': `log ${step.name} ${run.try}`,
        'aria-current': here?.step === step.name && here.try === run.try && 'true',
      }, mark(run.state), h('span.break', step.name, tries.length > 1 && ` #${run.try}`), h('small', i === tries.length - 1 && howItWent(step))));
    }));
  return h('div.job-logs', list, job.region(slot(), signal, chosen, (run, drawing) => (run ? logCard(job, run, drawing) : card('Logs', empty('No command has started.')))));
}
