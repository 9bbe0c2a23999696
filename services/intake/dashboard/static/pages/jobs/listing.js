// One page of GET /v1/jobs, with the changes since.

import { persist, request } from '../../lib/api.js';
import { fill, h } from '../../lib/dom.js';
import { empty, notice } from '../../lib/parts.js';

/**
 * The fields of the status document that the list shows.
 * @typedef {object} Status
 * @property {string} id
 * @property {number} revision
 * @property {string} [name]
 * @property {string} state
 * @property {string} message
 * @property {string} waiting_for
 * @property {Record<string, string> | null} labels
 * @property {string} evidence_digest
 * @property {Step[]} [setup]
 * @property {Step[] | null} steps
 * @property {Step[] | null} checks
 * @property {{files: number, added: number, removed: number}} [diff]
 * @property {string} [submitted_by]
 * @property {string} created_at
 * @property {string} updated_at
 */
/** @typedef {{name: string, state: string, optional?: boolean}} Step */

export const finalStates = ['succeeded', 'failed', 'cancelled', 'timed_out', 'rejected'];
export const states = ['queued', 'running', 'waiting', 'finishing', ...finalStates];

const pageSize = 50;
/** The server bounds each search, so a page may take several. After so many, the viewer says whether to go on. */
const searches = 5;

export class Listing {
  /** @type {Status[]} */
  #jobs = [];
  /** The changes that are still to be shown, by job. @type {Map<string, Status>} */
  #news = new Map();
  /** The cursor of each page down to this one. */
  #trail = [''];
  #next = '';
  #incomplete = false;
  /** @type {AbortController | undefined} */
  #loading;
  #timer = 0;
  #search = '';
  #state = '';
  #table;
  #note = h('div', empty('Loading…'));
  #pager = h('footer.pager');

  /**
   * @param {URLSearchParams} query
   * @param {import('./table.js').JobTable} table
   * @param {AbortSignal} signal
   */
  constructor(query, table, signal) {
    this.#table = table;
    this.signal = signal;
    this.element = h('div', table.element, this.#note, this.#pager);
    this.#choose(query);
  }

  /** @param {URLSearchParams} query */
  #choose(query) {
    [this.#search, this.#state, this.#trail] = [query.get('search') ?? '', query.get('state') ?? '', ['']];
  }

  /** @param {URLSearchParams} query */
  filter(query) {
    this.#choose(query);
    this.load();
  }

  async load() {
    this.#loading?.abort();
    const loading = (this.#loading = new AbortController());
    this.element.ariaBusy = 'true';
    try {
      await persist(AbortSignal.any([this.signal, loading.signal]), async (signal) => {
        await this.#fetch(signal);
        this.#loading = undefined;
        this.#draw();
        this.#catchUp();
      });
    } catch (error) {
      this.#table.show([]);
      fill(this.#note, h('div.jobs-note', notice('bad', /** @type {Error} */ (error).message)));
    }
    if (!loading.signal.aborted) this.element.ariaBusy = null;
  }

  /** @param {AbortSignal} signal */
  async #fetch(signal) {
    const jobs = /** @type {Status[]} */ ([]);
    let [cursor, incomplete] = [this.#trail[this.#trail.length - 1], false];
    for (let n = 0; n === 0 || n < searches && cursor && jobs.length < pageSize; n++) {
      const query = new URLSearchParams({ limit: `${pageSize - jobs.length}`, search: this.#search, state: this.#state, cursor });
      const response = await request(`/v1/jobs?${query}`, { signal });
      jobs.push(...await response.json());
      cursor = /[?&]cursor=(\w+)/.exec(response.headers.get('Link') ?? '')?.[1] ?? '';
      incomplete ||= response.headers.has('Triplane-Incomplete');
    }
    signal.throwIfAborted();
    [this.#jobs, this.#next, this.#incomplete] = [jobs, cursor, incomplete];
  }

  /**
   * Takes a job's new status. However fast they come, the page is drawn a few times a second.
   * @param {Status} job
   */
  notice(job) {
    this.#news.set(job.id, job);
    this.#soon();
  }

  #soon() {
    this.#timer ||= setTimeout(() => { this.#timer = 0; this.#catchUp(); }, 200);
  }

  /** A job that is shown changes where it is. No row comes or goes under the pointer, where a click would miss. */
  #catchUp() {
    if (this.#loading || this.signal.aborted || !this.#news.size) return;
    const pointedAt = matchMedia('(hover: hover)').matches && this.#table.element.matches(':hover');
    for (const job of this.#news.values()) {
      const at = this.#jobs.findIndex(({ id }) => id === job.id);
      const wanted = this.#admits(job) && (at >= 0 || this.#trail.length === 1);
      if (at >= 0 && job.revision < this.#jobs[at].revision) {
        this.#news.delete(job.id);
        continue;
      }
      if (at >= 0) this.#jobs[at] = job;
      if (wanted !== at >= 0) {
        if (pointedAt && this.#news.size < pageSize) continue;
        if (wanted) this.#jobs.unshift(job);
        else this.#jobs.splice(at, 1);
      }
      this.#news.delete(job.id);
    }
    if (this.#news.size) this.#soon();
    // Dropping rows would lose them between this page and its cursor, so a page that has grown is taken again.
    if (this.#jobs.length > 2 * pageSize) this.load();
    else this.#draw();
  }

  /**
   * Is the server's filter, for the statuses of the stream.
   * @param {Status} job
   */
  #admits(job) {
    const text = [job.id, job.name, job.submitted_by, ...Object.entries(job.labels ?? {}).map((label) => label.join('='))].join(' ').toLowerCase();
    return (!this.#state || job.state === this.#state) && this.#search.toLowerCase().split(/\s+/).every((word) => text.includes(word));
  }

  #draw() {
    this.#table.show(this.#jobs);
    fill(this.#note,
      this.#incomplete && h('div.jobs-note', notice('warn', 'Some archived jobs are lost, and may belong on this page.')),
      !this.#jobs.length && this.#nothing());
    const shape = `${this.#trail.length} ${this.#next}`;
    if (this.#pager.dataset.shape === shape) return;
    this.#pager.dataset.shape = shape;
    fill(this.#pager, (this.#next || this.#trail.length > 1) && [
      h('span.muted', `Page ${this.#trail.length}`),
      h('button', { disabled: this.#trail.length === 1, 'data-key': 'newer', onclick: () => this.#turn(this.#trail.slice(0, -1)) }, 'Newer'),
      h('button', { disabled: !this.#next, 'data-key': 'older', onclick: () => this.#turn([...this.#trail, this.#next]) }, 'Older'),
    ]);
  }

  #nothing() {
    if (this.#next) return empty('None of the jobs that were searched matches. There are older ones.');
    if (this.#trail.length > 1) return empty('There are no older jobs.');
    if (this.#search || this.#state) return empty('No job matches.');
    return empty('No jobs yet. Try ', h('code', 'triplane run -- echo hello'), ', and it shows here at once.');
  }

  /** @param {string[]} trail */
  async #turn(trail) {
    if (this.#loading) return;
    this.#trail = trail;
    await this.load();
    this.element.parentElement?.scrollIntoView({ block: 'start' });
  }
}
