// One job: follows it, and keeps what a reviewer reads tied to the digest that an approval would send.

import { get, lines, pause, persist, Problem, request } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { number } from '../lib/format.js';
import { remember } from '../lib/router.js';
import { changesTab } from './job/changes.js';
import { commandList } from './job/commands.js';
import { head } from './job/head.js';
import { logsTab } from './job/logs.js';
import { Job } from './job/model.js';
import { networkTab } from './job/network.js';
import { overviewTab } from './job/overview.js';
import { contractTab, evidenceTab } from './job/record.js';
import { tick } from './job/timeline.js';

/**
 * @typedef {object} Tab
 * @property {string} name
 * @property {string} title
 * @property {(job: Job, signal: AbortSignal, query: URLSearchParams) => import('../lib/dom.js').Child} draw
 * @property {(job: Job) => number | undefined} [count]
 * @property {(job: Job) => boolean} [offered]
 */

/** @type {Tab[]} */
const tabs = [
  { name: 'overview', title: 'Overview', draw: overviewTab },
  { name: 'changes', title: 'Changes', draw: changesTab, count: (job) => job.sealed.diff?.files },
  { name: 'logs', title: 'Logs', draw: logsTab },
  { name: 'commands', title: 'Commands', draw: commandList, count: (job) => job.status.open?.commands, offered: (job) => Boolean(job.status.open) },
  { name: 'network', title: 'Network', draw: networkTab, count: (job) => job.traffic.allowed + job.traffic.denied },
  { name: 'contract', title: 'Contract', draw: contractTab },
  { name: 'evidence', title: 'Evidence', draw: evidenceTab },
];

/**
 * Draws the page around its tabs. A link to a tab does not go through the router, which would load the job again,
 * and so could change the evidence under its reader.
 * @param {Job} job
 * @param {import('../lib/router.js').Page} page
 */
function frame(job, { root, query, signal }) {
  const body = h('div.stack');
  const current = () => tabs.find((tab) => tab.name === query.get('tab')) ?? tabs[0];
  const entries = () => tabs.filter((tab) => tab.offered?.(job) ?? true).map((tab) => ({ tab, count: tab.count?.(job), here: tab === current() }));
  const nav = job.region(h('nav.job-tabs', { 'aria-label': 'Parts of the job' }), signal, entries, (all) => all.map(({ tab, count, here }) =>
    h('a', { href: job.link({ tab: tab.name }), 'aria-current': here && 'page', 'data-key': tab.name }, tab.title, count ? h('span.tag', number(count)) : null)));

  let visit = new AbortController();
  const show = () => {
    visit.abort();
    visit = new AbortController();
    fill(body, current().draw(job, AbortSignal.any([signal, visit.signal]), query));
    job.changed();
  };
  root.addEventListener('click', (event) => {
    const link = event.target instanceof Element && event.target.closest(`a[href^="${job.link()}"]`);
    if (!(link instanceof HTMLAnchorElement) || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    remember(query = new URLSearchParams(link.search));
    const focused = link.getAttribute('data-key');
    show();
    if (root.contains(link)) return nav.scrollIntoView({ block: 'nearest' });
    const next = root.querySelector(`[data-key="${CSS.escape(focused ?? '')}"]`) ?? nav.querySelector('[aria-current]');
    /** @type {HTMLElement | null} */ (next)?.focus();
  });
  root.classList.add('job');
  fill(root, head(job, signal), nav, body);
  show();
  tick(root, signal);
}

/** @param {import('../lib/router.js').Page} page */
export default async function (page) {
  const { params, signal, title } = page;
  const job = new Job(params.id);
  const summary = async () => (await request(`${job.path}/summary`, { signal })).text();
  const draw = () => {
    title(job.latest.name || job.id);
    if (page.root.classList.contains('job')) job.changed();
    else frame(job, page);
  };

  try {
    job.hear(await get(job.path, signal));
  } catch (error) {
    if (!(error instanceof Problem && error.code === 'not_found')) throw error;
    // Evidence outlives a job's log.
    job.take(await summary(), []);
    return draw();
  }

  // Statuses may come faster than summaries, so each round takes the latest.
  let wake = () => {};
  const follow = () => persist(signal, async (attempt) => {
    for await (const status of lines(`${job.path}/watch`, attempt)) {
      job.hear(status);
      wake();
    }
    if (!job.final) throw new Problem('unreachable', 'The connection to the server was cut.');
  });
  const refresh = async () => {
    for (let drawn = 0; !signal.aborted;) {
      const { revision } = job.status;
      if (revision === drawn) {
        if (job.final) return;
        await new Promise((resolve) => { wake = () => resolve(undefined); });
        continue;
      }
      await persist(signal, async () => {
        job.take(...await Promise.all([summary(), get(`${job.path}/choices`, signal)]));
        if (!signal.aborted) draw();
      });
      drawn = revision;
      await pause(150, signal);
    }
  };
  await Promise.all([job.final || follow(), refresh()]);
}
