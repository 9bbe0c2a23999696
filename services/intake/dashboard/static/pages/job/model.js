// What the page knows of a job. The types name only what it uses of the API's: schemas/openapi.json has them whole.

import { request } from '../../lib/api.js';
import { fill } from '../../lib/dom.js';
import { words } from '../../lib/format.js';
import { members } from './json.js';
import { split } from './patch.js';

/**
 * @typedef {{name: string, state: string, exit_code: number | null, message?: string, command?: string, tries?: number, elapsed_ms?: number, optional?: boolean, cached?: unknown}} Step
 * @typedef {{for: string, turn: number, step?: string, why: string, hosts?: string[], until?: string}} Wait
 * @typedef {{step: string, name: string, try: number, outcome?: string, detail?: string, intent?: {target: string, branch?: string, commit?: string}}} Action
 * @typedef {{verdict: string, step: string, host: string, port?: number, method?: string, path?: string, reason: string, why: string, credential?: string, count: number}} Requests
 * @typedef {{allowed: number, denied: number, requests: Requests[], unlisted?: number, unobserved?: boolean}} Traffic
 * @typedef {{path: string, from?: string, kind: string, added?: number, removed?: number, binary?: boolean, symlink?: boolean, out_of_scope?: boolean}} Change
 * @typedef {{files: number, added: number, removed: number, size: number, withheld?: boolean, scoped: boolean, breaches?: string[], changes: Change[]}} Diff
 * @typedef {{plane: string, kind: string, name?: string, epoch?: number, try?: number, start: string, end?: string, state: string, detail?: string}} Span
 * @typedef {{epoch: number, host: string, region: string, pool?: string, driver: string, isolation: string, runtime: string, image_version: string, fault?: {message: string}}} Attempt
 * @typedef {{state: string, key_id?: string, problems?: string[]}} Signature
 * @typedef {{digest: string, sealed_at: string, behind?: boolean, signature: Signature, missing?: string[], withheld?: string[], retain_until?: string, files: {name: string, digest: string}[]}} Evidence
 * @typedef {{verb: string, name?: string, barred?: string}} Choice
 * @typedef {{blob: {size: number}}} Log
 */
/**
 * @typedef {object} Command
 * @property {number} number
 * @property {string} by
 * @property {string} sent_at
 * @property {string} state
 * @property {{run: string | string[]}} [exec]
 * @property {{path: string}} [write]
 * @property {{path: string}} [read]
 * @property {{exit_code?: number, failure?: {message: string}, usage?: {elapsed_ms: number}, stdout?: Log, stderr?: Log}} [end]
 * @property {boolean} [rolled_back]
 */
/**
 * @typedef {object} Status
 * @property {number} revision
 * @property {string} state
 * @property {string} [reason]
 * @property {string} [message]
 * @property {Wait} [wait]
 * @property {string} [evidence_digest]
 * @property {Step[]} [setup]
 * @property {Step[]} steps
 * @property {Step[]} checks
 * @property {Record<string, string>} [labels]
 * @property {Action[]} [actions]
 * @property {(Requests & {more?: number})[]} [blocked]
 * @property {string[]} [warnings]
 * @property {{step: string, commands: number, unfinished?: number[]}} [open]
 */
/**
 * @typedef {object} Summary
 * @property {string} [name]
 * @property {{state: string, reason?: string, message?: string}} [outcome]
 * @property {string} [submitted_by]
 * @property {string} [submitted_at]
 * @property {Record<string, string>} [labels]
 * @property {Evidence} [evidence]
 * @property {{code: string, message: string}} [lost]
 * @property {{topic: string, text: string}[]} terms
 * @property {Span[]} timeline
 * @property {Attempt[]} attempts
 * @property {Step[]} steps
 * @property {Step[]} checks
 * @property {Diff} [diff]
 * @property {{path: string, size: number, withheld?: boolean}[]} artifacts
 * @property {unknown} [output]
 * @property {unknown} [replies]
 * @property {Traffic} network
 * @property {{code: string, message: string, self_reported?: boolean}[]} risks
 * @property {{total_ms: number, queued_ms: number, running_ms: number, waiting_ms: number}} time
 * @property {{cpu_ms: number, peak_memory_bytes: number}} usage
 * @property {{amount: number, currency: string}} [cost]
 * @property {{approved: boolean, by: string, time: string, digest: string, step?: string, hosts?: string[], comment?: string}[]} [reviews]
 * @property {Action[]} [actions]
 * @property {{sandboxes: string, grants: string, workspace: string}} [cleanup]
 * @property {{aspect: string, name: string, value: string}[]} basis
 */

export class Job extends EventTarget {
  /** @type {Status} */
  status = { revision: 0, state: '', steps: [], checks: [] };
  /** @type {Choice[]} */
  choices = [];
  /** The newest summary. */
  latest = /** @type {Summary} */ ({});
  /** The summary whose evidence is shown. Once a review is asked for, only its reader's own act replaces it. */
  sealed = this.latest;
  /** @type {Map<string, string>} The members of `sealed`, as they were written. */
  written = new Map();

  #latestText = '';
  #underReview = '';
  /** @type {{digest?: string, parts?: Promise<Uint8Array[]>}} */
  #patch = {};

  /** @param {string} id */
  constructor(id) {
    super();
    this.id = id;
    this.path = `/v1/jobs/${id}`;
  }

  /** @param {Status} status */
  hear(status) {
    if (status.revision > this.status.revision) this.status = status;
  }

  /**
   * @param {string} text A summary.
   * @param {Choice[]} choices
   */
  take(text, choices) {
    [this.latest, this.#latestText, this.choices] = [JSON.parse(text), text, choices];
    const { outcome, steps, checks, labels, actions } = this.latest;
    if (this.expired) this.status = { revision: 0, state: '', ...outcome, steps, checks, labels, actions };
    if (!this.#underReview || this.final || this.latest.lost || this.latest.evidence?.digest === this.#underReview) this.catchUp();
  }

  /** Takes the newest evidence as that which is shown. */
  catchUp() {
    this.sealed = this.latest;
    this.written = 'output' in this.sealed || 'replies' in this.sealed ? members(this.#latestText) : new Map();
    if (this.#underReview !== this.digest) this.#underReview = '';
    if (this.reviewable && this.choices.some(({ verb }) => verb === 'approve')) this.#underReview = this.digest;
  }

  /**
   * Notes that the viewer has moved the job on, and so expects new evidence.
   * @param {Status} status
   */
  acted(status) {
    this.hear(status);
    this.#underReview = '';
  }

  changed() {
    this.dispatchEvent(new Event('change'));
  }

  get digest() { return this.sealed.evidence?.digest ?? ''; }

  /** Whether only the evidence is left of the job. */
  get expired() { return this.status.revision === 0; }

  get final() { return !['queued', 'running', 'waiting', 'finishing'].includes(this.status.state); }

  /** Whether there is newer evidence than that which is shown. */
  get outdated() { return this.sealed !== this.latest; }

  /** Whether the job waits for a review of exactly what is shown. */
  get reviewable() { return this.status.wait?.for === 'approval' && this.status.evidence_digest === this.digest; }

  /** Whether the job has done things that no seal covers yet, so that only its status tells of them. */
  get unsealed() { return !this.outdated && (!this.sealed.evidence || Boolean(this.sealed.evidence.behind)); }

  /** Why there is no evidence to show, in a few words. */
  get absence() { return this.sealed.lost ? 'the evidence is gone' : 'not sealed yet'; }

  get checks() { return this.unsealed ? this.status.checks : this.sealed.checks; }

  /** @returns {Traffic} */
  get traffic() {
    if (this.sealed.evidence) return this.sealed.network;
    const requests = (this.status.blocked ?? []).map((blocked) => ({ ...blocked, verdict: 'deny', why: words(blocked.reason) }));
    const unlisted = requests.at(-1)?.more ?? 0;
    return { allowed: 0, denied: requests.reduce((sum, { count }) => sum + count, unlisted), requests, unlisted };
  }

  /** @param {Record<string, string>} [query] */
  link(query) { return `/ui/jobs/${this.id}${query ? `?${new URLSearchParams(query)}` : ''}`; }

  /** @param {string} name That of a file in the bundle. */
  file(name) { return `${this.path}/evidence/${name.split('/').map(encodeURIComponent).join('/')}`; }

  get patchDigest() { return this.sealed.evidence?.files.find(({ name }) => name === 'patch.diff')?.digest; }

  /** Returns the patch of each of the sealed diff's changes. */
  patch() {
    const { patchDigest: digest, sealed: { diff } } = this;
    if (this.#patch.digest !== digest || !this.#patch.parts) {
      const load = async () => {
        // The route sends the newest patch, which need not be this seal's. Without TLS a browser has no hashes, and
        // only the size is compared; an approval of an older seal is refused in any case.
        const bytes = new Uint8Array(await (await request(this.file('patch.diff'))).arrayBuffer());
        const hash = crypto.subtle && new Uint8Array(await crypto.subtle.digest('SHA-256', bytes));
        const same = hash ? digest === `sha256:${[...hash].map((byte) => byte.toString(16).padStart(2, '0')).join('')}` : bytes.length === diff?.size;
        if (!same) throw new Error('The job has a newer diff than the evidence on this page.');
        const parts = split(bytes);
        if (parts.length !== diff?.changes.length) throw new Error('The patch does not match its list of files. Download it, and read it there.');
        return parts;
      };
      const loading = { digest, parts: /** @type {Promise<Uint8Array[]> | undefined} */ (load()) };
      loading.parts?.catch(() => { loading.parts = undefined; });
      this.#patch = loading;
    }
    return /** @type {Promise<Uint8Array[]>} */ (this.#patch.parts);
  }

  /**
   * Keeps an element up to date. It is drawn again only when what it picks has changed, so that a reader keeps their
   * place and their selection.
   * @template T
   * @param {HTMLElement} element
   * @param {AbortSignal} signal
   * @param {() => T} pick
   * @param {(picked: T, drawing: AbortSignal) => import('../../lib/dom.js').Child} draw Its signal comes when the drawing is replaced.
   */
  region(element, signal, pick, draw) {
    let [drawn, drawing] = ['', new AbortController()];
    const update = () => {
      const picked = pick();
      const key = JSON.stringify([picked]);
      if (key === drawn) return;
      drawing.abort();
      [drawn, drawing] = [key, new AbortController()];
      fill(element, draw(picked, AbortSignal.any([signal, drawing.signal])));
    };
    this.addEventListener('change', update, { signal });
    update();
    return element;
  }
}
