// The list of jobs. It holds one page, and one stream keeps that up to date.

import { get, lines, pause, persist } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { count, words } from '../lib/format.js';
import { card, notice } from '../lib/parts.js';
import { remember } from '../lib/router.js';
import { may } from '../lib/session.js';
import { Listing, states } from './jobs/listing.js';
import { JobTable } from './jobs/table.js';

/** @import { Status } from './jobs/listing.js' */

/** @param {import('../lib/router.js').Page} page */
export default async function jobs({ root, query, signal, me, title }) {
  title('Jobs');
  const picks = picker();
  const reviews = may(me, 'review') ? inbox(picks, signal, title) : undefined;
  const list = new Listing(query, new JobTable(picks), signal);
  fill(root, h('h1', 'Jobs'), reviews?.element, h('section.card', { id: 'jobs' }, h('header', h('h2', 'All jobs'), filters(query, list)), list.element), picks.element);

  await persist(signal, async (attempt) => {
    let begun = false;
    for await (const { status } of /** @type {AsyncGenerator<{status?: Status}>} */ (lines('/v1/changes?follow=true', attempt))) {
      // Both lists are taken after the stream has begun, so no change falls between.
      if (!begun) {
        list.load();
        reviews?.refresh();
      }
      begun = true;
      if (!status) continue;
      list.notice(status);
      reviews?.notice(status);
    }
  });
}

/**
 * @param {URLSearchParams} query
 * @param {Listing} list
 */
function filters(query, list) {
  let typing = 0;
  const search = /** @type {HTMLInputElement} */ (h('input', {
    id: 'search', type: 'search', value: query.get('search'), 'aria-label': 'Search', 'aria-keyshortcuts': '/', placeholder: 'Name, id, label or submitter',
    autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false',
    oninput: () => { clearTimeout(typing); typing = setTimeout(apply, 250); },
  }));
  const state = /** @type {HTMLSelectElement} */ (h('select', { id: 'state', 'aria-label': 'State', onchange: () => apply() },
    h('option', { value: '' }, 'Any state'), states.map((value) => h('option', { value, selected: value === query.get('state') }, words(value)))));
  function apply() {
    clearTimeout(typing);
    if (list.signal.aborted) return;
    const chosen = new URLSearchParams([['search', search.value.trim()], ['state', state.value]].filter(([, value]) => value));
    remember(chosen);
    list.filter(chosen);
  }
  addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target === search) return;
    event.preventDefault();
    search.select();
  }, { signal: list.signal });
  return h('form.jobs-filters', { role: 'search', onsubmit: (event) => { event.preventDefault(); apply(); } }, search, state);
}

/** @typedef {{element: HTMLElement, box: (job: Status) => HTMLElement}} Picker */

/**
 * Keeps the jobs that are ticked for a comparison, across pages and filters.
 * @returns {Picker}
 */
function picker() {
  const picked = /** @type {Set<string>} */ (new Set());
  const element = h('div.jobs-picked.card.row', { hidden: true });
  function show() {
    for (const box of /** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll('input[name=job]'))) box.checked = picked.has(box.value);
    element.hidden = !picked.size;
    fill(element, h('span', `${count(picked.size, 'job')} ticked`),
      picked.size > 1 ? h('a.button.primary', { href: `/ui/compare?${new URLSearchParams([...picked].map((id) => ['job', id]))}` }, 'Compare') : h('span.muted', 'Tick another to compare'),
      h('button.quiet', { onclick: () => { picked.clear(); show(); } }, 'Clear'));
  }
  return {
    element,
    // Only evidence is compared, so a job that has none yet cannot be ticked.
    box: ({ id, name, evidence_digest }) => h('input', {
      type: 'checkbox', name: 'job', value: id, checked: picked.has(id), disabled: !evidence_digest, 'aria-label': `Compare ${name ?? id}`, 'data-key': `tick-${id}`,
      onchange: () => { if (!picked.delete(id)) picked.add(id); show(); },
    }),
  };
}

/**
 * The jobs that wait for the viewer. The server chooses them, since it alone knows whose own work each is.
 * @param {Picker} picks
 * @param {AbortSignal} signal
 * @param {(text: string) => void} title
 */
function inbox(picks, signal, title) {
  const most = 999;
  const [table, tally, footer] = [new JobTable(picks), h('span.badge.warn'), h('div')];
  const element = card(['Waiting for you', tally, h('span.muted.small', 'Longest wait first')], table.element, footer);
  Object.assign(element, { id: 'reviews', hidden: true });
  let [limit, stale, busy] = [10, false, false];
  /** The jobs that changed while a list was on its way, in which they may be out of date. */
  const changed = /** @type {Set<string>} */ (new Set());

  /** @param {Status[]} waiting */
  function show(waiting) {
    const more = waiting.length > limit;
    const number = more ? `${limit}+` : waiting.length;
    stale ||= waiting.some(({ id }) => changed.has(id));
    table.show(waiting.slice(0, limit));
    fill(tally, number);
    fill(footer, more && limit < most && h('footer.pager', h('button', { 'data-key': 'more', onclick: () => { limit = Math.min(limit + 50, most); refresh(); } }, 'Show more')));
    element.hidden = !waiting.length;
    title(waiting.length ? `(${number}) Jobs` : 'Jobs');
  }

  async function refresh() {
    stale = true;
    if (busy) return;
    for (busy = true; stale && !signal.aborted; await pause(500, signal)) {
      stale = false;
      changed.clear();
      await persist(signal, async (attempt) => show(await get(`/v1/reviews?limit=${limit + 1}`, attempt))).catch((error) => {
        fill(footer, notice('bad', error.message));
        element.hidden = false;
      });
    }
    busy = false;
  }

  /** @param {Status} job */
  function take(job) {
    if (busy) changed.add(job.id);
    if (table.has(job.id) || ['approval', 'resolution'].includes(job.waiting_for)) refresh();
  }

  return { element, refresh, notice: take };
}
