// The commands that callers sent to an open step, the newest first.

import { get, persist } from '../../lib/api.js';
import { fill, h } from '../../lib/dom.js';
import { number } from '../../lib/format.js';
import { badge, card, empty, notice, when } from '../../lib/parts.js';
import { howItWent, mark, oneLine, slot } from './bits.js';
import { commandSources } from './sources.js';
import { terminal } from './terminal.js';

/** @import { Command, Job } from './model.js' */

const perPage = 50;

/** @param {Command} command */
function typed({ exec, write, read }) {
  if (!exec) return write ? `write ${oneLine(write.path)}` : `read ${oneLine(read?.path ?? '')}`;
  if (!Array.isArray(exec.run)) return exec.run;
  return exec.run.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
}

/** One command. It stays in the page while others come and go, so that its output keeps its place. */
class Row {
  #line = h('summary');
  #body = h('div');
  #reading = new AbortController();

  /**
   * @param {Job} job
   * @param {Command} command
   * @param {AbortSignal} signal
   */
  constructor(job, command, signal) {
    this.command = command;
    // Rows share a name, so that one is open at a time, and holds the one connection.
    this.element = /** @type {HTMLDetailsElement} */ (h('details.job-sent', { name: 'command' }, this.#line, this.#body));
    this.element.addEventListener('toggle', () => {
      this.#reading.abort();
      this.#reading = new AbortController();
      const now = this.command;
      fill(this.#body, this.element.open && [
        h('pre.job-command', { tabindex: 0 }, typed(now)), now.end?.failure && notice('bad', now.end.failure.message),
        now.exec && terminal(commandSources(job.path, now), AbortSignal.any([signal, this.#reading.signal])),
      ]);
    });
  }

  /** @param {Command} command */
  update(command) {
    const { number: n, state, end, by, sent_at: sent } = (this.command = command);
    fill(this.#line, h('span.muted.number', n), mark(state), h('code', typed(command).slice(0, 300)), command.rolled_back && badge('warn', 'rolled back'),
      h('small', howItWent({ name: '', state, exit_code: end?.exit_code ?? null, elapsed_ms: end?.usage?.elapsed_ms })), h('small.wide-only', `${by}, `, when(sent)));
  }

  remove() {
    this.#reading.abort();
    this.element.remove();
  }
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function commandList(job, signal) {
  /** @type {Map<number, Row>} */
  const rows = new Map();
  const [list, note] = [h('div'), slot()];
  /** The highest number that is shown, or Infinity to go along with the job. */
  let top = Infinity;
  const total = () => job.status.open?.commands ?? 0;
  const page = () => {
    const last = Math.min(top, total());
    return { after: Math.max(last - perPage, 0), last, total: total(), revision: job.status.revision };
  };
  const turn = (/** @type {string} */ text, /** @type {number} */ to, /** @type {boolean} */ possible) => h('button', {
    type: 'button', disabled: !possible, 'data-key': text,
    onclick() {
      top = to >= total() ? Infinity : to;
      job.changed();
    },
  }, text);

  /**
   * @param {number} after
   * @param {number} last
   * @param {AbortSignal} attempt
   */
  async function load(after, last, attempt) {
    /** @type {Command[]} */
    const commands = last ? await get(`${job.path}/commands?after=${after}&limit=${last - after}`, attempt) : [];
    for (const [n, row] of rows) {
      if ((n <= after || n > last) && rows.delete(n)) row.remove();
    }
    for (const command of commands) {
      const row = rows.get(command.number) ?? new Row(job, command, signal);
      if (!rows.has(command.number)) list.insertBefore(row.element, rows.get(command.number - 1)?.element ?? null);
      rows.set(command.number, row);
      row.update(command);
    }
    fill(note, !rows.size && empty('No command has been sent.'));
  }

  const pager = job.region(h('div.row.job-tools'), signal, page, ({ after, last, total: all }, drawing) => {
    persist(drawing, (attempt) => load(after, last, attempt)).catch((error) => fill(note, notice('bad', error.message)));
    return all > perPage && [h('span.muted.small', `${number(after + 1)} to ${number(last)} of ${number(all)}`), turn('Newer', last + perPage, last < all), turn('Older', after, after > 0)];
  });
  return card(['Commands', pager], note, list);
}
