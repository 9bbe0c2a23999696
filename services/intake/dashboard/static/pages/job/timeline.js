// The job's life, in a lane for each plane.

import { h } from '../../lib/dom.js';
import { duration, moment, words } from '../../lib/format.js';
import { card, table, toneOf } from '../../lib/parts.js';
import { capital, mark } from './bits.js';

/** @import { Job, Span } from './model.js' */

const planes = ['control', 'execution', 'evidence'];
const mostSpans = 200;

/** @type {Record<string, string>} */
const kinds = { approval: 'review', release: 'teardown', command: 'idle', acquire: 'locks' };

/** @param {Span} span */
export const ran = (span) => span.plane === 'execution' && Boolean(span.name);

/** @param {Span} span */
const label = (span) => (span.name ?? kinds[span.kind] ?? span.kind) + ((span.try ?? 0) > 1 ? ` #${span.try}` : '');

/** @param {Span} span */
const length = (span) => Math.max((span.end ? Date.parse(span.end) : Date.now()) - Date.parse(span.start), 0);

/** @param {Span} span */
const lasting = (span) => h('span', { 'data-since': !span.end && span.start }, duration(length(span)));

/**
 * Keeps the lengths of what still lasts true.
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 */
export function tick(root, signal) {
  const timer = setInterval(() => {
    for (const element of root.querySelectorAll('[data-since]')) element.textContent = duration(Date.now() - Date.parse(element.getAttribute('data-since') ?? ''));
  }, 1000);
  signal.addEventListener('abort', () => clearInterval(timer));
}

/**
 * Describes each executor's hold on the job. Going on after a wait is no new attempt.
 * @param {import('./model.js').Attempt[]} attempts
 */
function holds(attempts) {
  let number = 1;
  return new Map(attempts.map((attempt) => {
    const hold = { ...attempt, number };
    if (attempt.fault) number++;
    return [attempt.epoch, hold];
  }));
}

/**
 * @param {Job} job
 * @param {Span[]} spans
 */
function lanes(job, spans) {
  // Neither a review of hours nor a seal of milliseconds may crowd out the other, so widths go by the logarithm.
  const prominent = (/** @type {Span} */ span) => span.name || !span.end || length(span) > 1000 || ['approval', 'seal', 'receipt'].includes(span.kind);
  const columns = spans.map((span) => `minmax(${prominent(span) ? 'min-content' : '8px'}, ${prominent(span) ? Math.log2(2 + length(span) / 200).toFixed(2) : 0.1}fr)`);
  const blocks = spans.map((span, i) => {
    const title = [`${label(span)}: ${words(span.state)}`, span.end && duration(length(span)), span.detail].filter(Boolean).join(', ');
    const href = ran(span) && job.link({ tab: 'logs', step: span.name ?? '', try: String(span.try) });
    return h(`${href ? 'a' : 'span'}.time-span.${span.plane}`, {
      href, title, 'data-key': `span ${span.start}`, 'data-tone': toneOf(span.state), 'data-open': !span.end,
      style: { 'grid-area': `${planes.indexOf(span.plane) + 2} / ${i + 2}` },
    }, prominent(span) && [h('b', toneOf(span.state) === 'bad' && '✕ ', label(span)), lasting(span)]);
  });
  const brackets = [...holds(job.latest.attempts).values()].map((hold) => {
    const [first, last] = [spans.findIndex(({ epoch }) => epoch === hold.epoch), spans.findLastIndex(({ epoch }) => epoch === hold.epoch)];
    const text = [`Attempt ${hold.number}`, hold.fault && 'lost', hold.driver, hold.region].filter(Boolean).join(' · ');
    return first >= 0 && h('span.time-attempt', { title: hold.fault?.message ?? text, style: { 'grid-area': `1 / ${first + 2} / 2 / ${last + 3}` } }, text);
  });
  return h('div.time-lanes', { style: { 'grid-template-columns': `max-content ${columns.join(' ')}` } },
    planes.map((plane, i) => [
      h('span.time-lane', { style: { 'grid-area': `${i + 2} / 1 / ${i + 3} / -1` } }),
      h(`span.time-plane.${plane}`, { style: { 'grid-area': `${i + 2} / 1` } }, capital(plane)),
    ]), brackets, blocks);
}

/**
 * @param {Job} job
 * @param {Span[]} spans
 */
function list(job, spans) {
  const attempts = holds(job.latest.attempts);
  const begun = Date.parse(job.latest.timeline[0]?.start);
  return table([
    { title: 'At', class: 'number', cell: (span) => h('span.muted', { title: moment(span.start) }, `+${duration(Date.parse(span.start) - begun)}`) },
    { title: 'Phase', cell: (span) => [mark(span.state), ' ', label(span), span.detail && h('div.muted.small.break', span.detail)] },
    { title: 'Plane', class: 'wide-only', cell: (span) => h(`span.time-plane.${span.plane}`, capital(span.plane)) },
    { title: 'Attempt', class: 'number wide-only', cell: (span) => attempts.get(span.epoch ?? 0)?.number },
    { title: 'Took', class: 'number', cell: lasting },
  ], spans);
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function timeline(job, signal) {
  const spans = () => job.latest.timeline.slice(-mostSpans);
  const total = () => {
    const { timeline: all, time } = job.latest;
    const parts = Object.entries({ queued: time.queued_ms, running: time.running_ms, waiting: time.waiting_ms }).filter(([, ms]) => ms);
    return [all.length > mostSpans && `the last ${mostSpans} of ${all.length} phases`, ...parts.map(([what, ms]) => `${duration(ms)} ${what}`)].filter(Boolean).join(' · ');
  };
  return card(['Timeline', job.region(h('span.muted.small'), signal, total, (text) => text)],
    job.region(h('div.scroll.time', { tabindex: 0, role: 'group', 'aria-label': 'Phases by plane' }), signal, spans, (all) => lanes(job, all)),
    h('details.time-list', h('summary', 'Every phase'), job.region(h('div'), signal, spans, (all) => list(job, all))));
}
