// Says whether runs are comparable, and sets what came of them side by side.

import { get, Problem } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, duration, money, number, shortDigest, size, words } from '../lib/format.js';
import { badge, card, empty, notice, stateBadge, toneOf } from '../lib/parts.js';
import { go } from '../lib/router.js';

/** @import { Child, Tone } from '../lib/dom.js' */

/**
 * The answer of /v1/comparison. Each list of values has one for each run.
 * @typedef {object} Comparison
 * @property {boolean} comparable
 * @property {string} verdict
 * @property {{aspect: string, likeness: Likeness}[]} aspects
 * @property {Difference[]} differences
 * @property {string[]} caveats
 * @property {Run[]} runs
 * @property {{name: string, results: {result?: Result}[]}[]} checks
 * @property {{host: string, port: number, why: string, counts: number[]}[]} denials
 */

/** @typedef {'same' | 'differs' | 'unknown'} Likeness */
/** @typedef {{value: string, unset?: boolean, unknown?: boolean}} Given */
/** @typedef {{aspect: string, name: string, values: Given[]}} Difference */
/** @typedef {{state: string, exit_code: number | null, tries: number, elapsed_ms: number, optional?: boolean}} Result */

/**
 * @typedef {object} Run
 * @property {string} label
 * @property {string} id
 * @property {string} [name]
 * @property {string} [model]
 * @property {{state: string, reason?: string, message?: string}} [outcome]
 * @property {string} [waiting_for]
 * @property {string} evidence_digest
 * @property {{state: 'verified' | 'unchecked' | 'broken', problems?: string[]}} signature
 * @property {{files: number, added: number, removed: number}} [diff]
 * @property {boolean} [out_of_scope]
 * @property {{total_ms: number, queued_ms: number, running_ms: number, waiting_ms: number}} time
 * @property {{cpu_ms: number, peak_memory_bytes: number}} usage
 * @property {{amount: number, currency: string}} [cost]
 * @property {number} allowed
 * @property {number} denied
 * @property {number} risks
 * @property {boolean} [unobserved]
 */

/** @param {string[]} ids */
const search = (ids) => new URLSearchParams(ids.map((id) => ['job', id]));

/** @param {string[]} ids */
const address = (ids) => `/ui/compare?${search(ids)}`;

/** @param {import('../lib/router.js').Page} page */
export default async function ({ root, query, signal, title }) {
  title('Compare');
  const ids = query.getAll('job');
  root.append(h('div.row.spread', h('h1', 'Compare runs'), picker(ids, signal)));
  if (ids.length < 2) {
    root.append(chosen(ids, 'Add two jobs or more, or tick them in the list of jobs.'));
    return;
  }
  /** @type {Comparison} */
  let comparison;
  try {
    comparison = await get(`/v1/comparison?${search(ids)}`, signal);
  } catch (error) {
    if (error instanceof Problem) root.append(chosen(ids, ''));
    throw error;
  }
  root.append(verdict(comparison), ...differences(comparison), results(comparison));
}

/**
 * Adds a job by its id, and offers the latest that have evidence.
 * @param {string[]} ids
 * @param {AbortSignal} signal
 */
function picker(ids, signal) {
  const recent = h('datalist', { id: 'compare-recent' });
  const offer = async () => {
    /** @type {{id: string, name?: string, state: string, evidence_digest: string}[]} */
    const jobs = await get('/v1/jobs?limit=50', signal).catch(() => []); // an id can still be pasted
    recent.append(...jobs.filter((job) => job.evidence_digest && !ids.includes(job.id))
      .map((job) => h('option', { value: job.id }, job.name && `${job.name}, `, words(job.state))));
  };
  const field = /** @type {HTMLInputElement} */ (h('input', {
    id: 'compare-job', list: recent.id, required: true, pattern: '\\s*[a-z2-7]{20}\\s*', title: "A job's id has 20 letters and digits",
    placeholder: "A job's id", 'aria-label': "A job's id", autocomplete: 'off', autocapitalize: 'none', spellcheck: 'false',
  }));
  field.addEventListener('focus', offer, { once: true });
  const add = (/** @type {Event} */ event) => {
    event.preventDefault();
    go(address([...ids, field.value.trim()]));
  };
  return h('form.row', { onsubmit: add }, field, recent, h('button', 'Add'));
}

/**
 * @param {string[]} ids
 * @param {number} index
 */
const removal = (ids, index) => h('a.small.muted', { href: address(ids.toSpliced(index, 1)), 'aria-label': `Remove ${ids[index]}` }, 'Remove');

/**
 * Lists jobs that could not be compared, so that one can be taken out.
 * @param {string[]} ids
 * @param {string} hint
 */
function chosen(ids, hint) {
  return card('Jobs', ids.length > 0 && h('div.body', ids.map((id, i) => h('p.row', h('code.break', id), removal(ids, i)))), hint && empty(hint));
}

/** @param {Comparison} comparison */
function verdict({ comparable, verdict, aspects, caveats, runs }) {
  /** @type {Record<Likeness, Tone>} */
  const tones = { same: 'good', differs: 'warn', unknown: 'neutral' };
  const problems = runs.flatMap((run) => (run.signature.problems ?? []).map((problem) => `${run.label}: ${problem}`));
  const tone = problems.length ? 'bad' : comparable ? 'good' : 'warn';
  return h('section.stack.compare-verdict',
    notice(tone, h('strong', verdict), [...problems, ...caveats].map((line) => h('p.small', line))),
    h('div.row', aspects.map(({ aspect, likeness }) => badge(tones[likeness], `${words(aspect)}: ${likeness}`))));
}

/**
 * Draws a table with a column for each run. It may be wider than the page, so the keyboard can reach and scroll it.
 * @param {string} name
 * @param {Run[]} runs
 * @param {(run: Run, index: number) => Child} more What else a column's heading has.
 * @param {Child} rows
 */
function grid(name, runs, more, rows) {
  const heading = (/** @type {Run} */ run, /** @type {number} */ i) => h('th', { scope: 'col' },
    h('span.compare-label', run.label), h('a', { href: `/ui/jobs/${run.id}` }, run.name || run.id), more(run, i));
  return card(name, h('div.scroll', { tabindex: 0, role: 'region', 'aria-label': name },
    h('table.compare-grid', { style: { '--runs': String(runs.length) } }, h('thead', h('tr', h('td'), runs.map(heading))), rows)));
}

/**
 * @param {Child} name
 * @param {Child[]} cells
 */
const row = (name, cells) => h('tr', h('th', { scope: 'row' }, name), cells.map((cell) => h('td', cell)));

/**
 * @param {string} name
 * @param {Run[]} runs
 * @param {Child[]} rows
 */
function group(name, runs, rows) {
  return rows.length > 0 && h('tbody', h('tr.compare-group', h('th', { scope: 'rowgroup' }, name), h('td', { colspan: runs.length })), rows);
}

/** @param {Child} text */
const faint = (text) => h('span.muted', text);

/** @param {Given} given */
function value({ value, unset, unknown }) {
  if (unset) return faint('not set');
  if (unknown || value === '') return faint(value || 'empty');
  return h('code.compare-value', value);
}

/** @param {Comparison} comparison */
function differences({ differences, runs }) {
  if (!differences.length) return [];
  const groups = [...Map.groupBy(differences, (d) => d.aspect)].map(([aspect, list]) =>
    group(aspect === 'other' ? 'other, not counted' : words(aspect), runs, list.map((d) => row(d.name, d.values.map(value)))));
  return [grid('Differences', runs, () => null, groups)];
}

/**
 * Draws amounts with bars, the longest for the largest.
 * @param {(number | undefined)[]} amounts
 * @param {(amount: number, index: number) => string} write
 * @param {boolean} alike Whether they are in one unit.
 */
function measured(amounts, write, alike = true) {
  const most = Math.max(...amounts.map((amount) => amount ?? 0));
  return amounts.map((amount, i) => amount === undefined ? faint('not priced') : h('div.compare-measure',
    h('span', write(amount, i)), alike && most > 0 && h('span.compare-bar', { style: { '--share': String(amount / most) } })));
}

/** @param {Run} run */
function outcome({ outcome, waiting_for }) {
  if (!outcome) return waiting_for ? [stateBadge('waiting'), h('p.small.muted', `for ${waiting_for}`)] : badge('neutral', 'not ended');
  return [stateBadge(outcome.state), h('p.small.muted', outcome.message)];
}

/** @param {Run} run */
function diff({ diff, out_of_scope }) {
  if (!diff) return faint('not taken');
  return h('div.row', count(diff.files, 'file'), h('span.good.toned', `+${number(diff.added)}`), h('span.bad.toned', `−${number(diff.removed)}`),
    out_of_scope && badge('bad', 'out of scope'));
}

/** @param {Run} run */
function evidence({ signature, evidence_digest }) {
  const tone = /** @type {const} */ ({ verified: 'good', unchecked: 'warn', broken: 'bad' })[signature.state];
  return h('div.row', badge(tone, signature.state), h('code.muted', { title: evidence_digest }, shortDigest(evidence_digest)));
}

/** @param {{result?: Result}} cell */
function check({ result }) {
  if (!result) return faint('no such check');
  const { state, exit_code, tries, optional } = result;
  const notes = [exit_code && `exit ${exit_code}`, tries > 1 && `try ${tries}`, optional && 'optional', tries > 0 && duration(result.elapsed_ms)];
  return h('div.row', badge(toneOf(state), state === 'succeeded' ? 'passed' : words(state)), h('span.small.muted', notes.filter(Boolean).join(', ')));
}

/** @param {Comparison} comparison */
function results({ runs, checks, denials }) {
  const ids = runs.map((run) => run.id);
  const time = (/** @type {string} */ name, /** @type {(run: Run) => number} */ of) => row(name, measured(runs.map(of), duration));
  const oneCurrency = new Set(runs.flatMap((run) => run.cost?.currency ?? [])).size < 2;
  return grid('Results', runs, (run, i) => h('div.row', h('code.muted', run.id), removal(ids, i)), [
    group('outcome', runs, [
      row('State', runs.map(outcome)),
      runs.some((run) => run.model) && row('Model', runs.map((run) => run.model ?? faint('not named'))),
      row('Diff', runs.map(diff)),
      row('Risks', runs.map((run) => run.risks)),
      row('Evidence', runs.map(evidence)),
    ]),
    group('checks', runs, checks.map(({ name, results }) => row(name, results.map(check)))),
    group('time and cost', runs, [
      time('In all', (run) => run.time.total_ms),
      time('Queued', (run) => run.time.queued_ms),
      time('Running', (run) => run.time.running_ms),
      runs.some((run) => run.time.waiting_ms) && time('Waiting', (run) => run.time.waiting_ms),
      time('CPU time', (run) => run.usage.cpu_ms),
      row('Peak memory', measured(runs.map((run) => run.usage.peak_memory_bytes), size)),
      row('Cost', measured(runs.map((run) => run.cost?.amount), (amount, i) => money({ amount, currency: runs[i].cost?.currency ?? '' }), oneCurrency)),
    ]),
    group('network', runs, [
      row('Allowed', runs.map((run) => run.allowed ? number(run.allowed) : none(run))),
      row('Denied', runs.map((run) => denied(run, run.denied))),
      denials.map(({ host, port, why, counts }) => row([h('code', destination(host, port)), h('p.small.wide-only', why)], counts.map((times, i) => denied(runs[i], times)))),
    ]),
  ]);
}

/**
 * @param {string} host
 * @param {number} port It is 0 for a lookup.
 */
function destination(host, port) {
  if (port) return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
  return host === '*' ? 'other hosts' : `DNS ${host}`;
}

/** @param {Run} run */
const none = (run) => run.unobserved ? faint('not observed') : '0';

/**
 * @param {Run} run
 * @param {number} times
 */
const denied = (run, times) => times ? h('strong.bad.toned', number(times)) : none(run);
