// Asks before each request to a job, and sends it.

import { post } from '../../lib/api.js';
import { fill, h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { facts, notice, toast } from '../../lib/parts.js';
import { go } from '../../lib/router.js';
import { capital, lineCounts } from './bits.js';

/** @import { Choice, Job } from './model.js' */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {import('../../lib/dom.js').Child} content
 * @property {string} confirm
 * @property {string} done
 * @property {(fields: Record<string, string>) => object | string | undefined} body
 */

const comment = () => h('label.field', 'Comment, for the record', h('textarea', { name: 'comment', rows: 2, maxlength: 4000, autofocus: true }));

/**
 * Each is called as its dialog opens, so a request names what the dialog showed, whatever the job has done since.
 * @type {Record<string, (job: Job, choice: Choice) => Question>}
 */
const questions = {
  approve({ digest, status: { wait }, sealed: { diff, checks, network, risks, terms } }) {
    const passed = checks.filter(({ state }) => state === 'succeeded').length;
    return {
      title: wait?.hosts ? 'Grant these hosts?' : 'Approve this evidence?', confirm: 'Approve', done: 'Approved.',
      content: [facts([
        ['Asked', wait?.step && `${wait.step}: ${wait.why}`],
        ['Grants', wait?.hosts && h('strong', wait.hosts.join(', '))],
        ['Changes', diff && [count(diff.files, 'file'), ' ', lineCounts(diff)]],
        ['Checks', checks.length > 0 && `${passed} of ${checks.length} passed`],
        ['Noted', `${network.unobserved ? 'Traffic not observed' : count(network.denied, 'denied request')}, ${count(risks.length, 'risk')}`],
        ['Contract', !wait?.hosts && terms.find(({ topic }) => topic === 'Promotion')?.text],
        ['Evidence', h('code', digest)],
      ]), comment()],
      body: (fields) => ({ digest, turn: wait?.turn, ...fields }),
    };
  },
  reject: ({ digest, status: { wait } }) => ({
    title: 'Reject this job?', confirm: 'Reject', done: 'Rejected.',
    content: [h('p', 'It ends, and nothing is promoted. Its evidence is kept.'), comment()],
    body: (fields) => ({ digest, turn: wait?.turn, ...fields }),
  }),
  rerun: (_, { name }) => ({
    title: `Run ${name} again?`, confirm: 'Run again', done: `${name} runs again.`,
    content: h('p', 'It runs in a fresh sandbox, on the same diff. New evidence is sealed, which voids earlier approvals.'),
    body: () => ({ check: name }),
  }),
  signal: (_, { name }) => ({
    title: `Send the signal ${name}?`, confirm: 'Send', done: 'The signal was sent.',
    content: h('label.field', 'Payload, as JSON (optional)', h('textarea.mono', { name: 'payload', rows: 4, spellcheck: 'false', autofocus: true })),
    body({ payload }) {
      if (!payload.trim()) return { name };
      try {
        JSON.parse(payload);
      } catch (error) {
        throw new Error(`the payload is not JSON: ${/** @type {Error} */ (error).message}`);
      }
      // It is sent as it was typed, so that no number is rounded.
      return `{"name": ${JSON.stringify(name)}, "payload": ${payload}}`;
    },
  }),
  resolve({ status: { wait } }) {
    const option = (/** @type {string} */ value, /** @type {string} */ text) =>
      h('label.job-option', h('input', { type: 'radio', name: 'done', value, required: true }), text);
    return {
      title: 'Did the write take place?', confirm: 'Resolve', done: 'Resolved.',
      content: [
        h('p.break', `${capital(wait?.why ?? '')}.`), h('p.muted', 'Look in the other system before you answer.'),
        h('div', { role: 'radiogroup', 'aria-label': 'What you found' }, option('true', 'It is there: go on'), option('false', 'It is not there: send it again')),
        comment(),
      ],
      body: (fields) => ({ ...fields, done: fields.done === 'true', turn: wait?.turn }),
    };
  },
  cancel: () => ({
    title: 'Cancel this job?', confirm: 'Cancel the job', done: 'The job is being cancelled.',
    content: [h('p', 'Its commands are killed and its grants revoked. Its evidence is kept.'), comment()],
    body: (fields) => fields,
  }),
  retry: () => ({
    title: 'Try this job again?', confirm: 'Try again', done: 'This is the new job.',
    content: h('p', 'A new job starts from the same source and inputs.'),
    body: () => undefined,
  }),
};

/**
 * @param {Job} job
 * @param {Choice} choice
 * @param {AbortSignal} signal
 */
function ask(job, choice, signal) {
  const { verb } = choice;
  const question = questions[verb](job, choice);
  // With one id for the dialog, sending again after a lost answer does no harm.
  const headers = { 'Request-Id': crypto.getRandomValues(new Uint32Array(4)).join('-') };
  const problem = h('div.job-slot');
  const confirm = /** @type {HTMLButtonElement} */ (h(['reject', 'cancel'].includes(verb) ? 'button.danger' : 'button.primary', question.confirm));
  const back = h('button', { type: 'button', onclick: () => dialog.close() }, 'Back');
  const form = /** @type {HTMLFormElement} */ (h('form.stack',
    h('h2.break', { id: 'job-question' }, question.title), question.content, problem, h('div.row.job-answers', back, confirm)));
  const dialog = /** @type {HTMLDialogElement} */ (h('dialog.job-dialog', { 'aria-labelledby': 'job-question', onclose: () => dialog.remove() }, form));

  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      const fields = /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));
      const status = await post(`${job.path}/${verb}`, question.body(fields), { headers });
      dialog.close();
      toast('good', question.done);
      if (verb !== 'retry') job.acted(status);
      else if (!signal.aborted) go(`/ui/jobs/${status.id}`);
    } catch (error) {
      const { code, message } = /** @type {import('../../lib/api.js').Problem} */ (error);
      const stale = code === 'stale_evidence';
      const text = stale ? 'Nothing was done: the job’s evidence has changed since you read it. Go back, and read the new evidence.' : capital(message);
      if (!dialog.open) return toast('bad', text);
      fill(problem, notice('bad', text));
      confirm.disabled = stale;
      (stale ? back : confirm).focus();
    }
  });
  signal.addEventListener('abort', () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Makes the button for a choice.
 * @param {Job} job
 * @param {Choice} choice
 * @param {AbortSignal} signal That of the page or the tab, since a dialog outlives its button.
 * @param {string} text
 */
export const chooser = (job, choice, signal, text, kind = 'button') => h(kind, {
  type: 'button', 'data-key': `${choice.verb} ${choice.name ?? ''}`, 'aria-haspopup': 'dialog', onclick: () => ask(job, choice, signal),
  'aria-label': choice.verb === 'rerun' && `${text} ${choice.name}`,
}, text);
