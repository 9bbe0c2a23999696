// Calls the public API.

import * as session from './session.js';

/** A refusal by the server, or with the code `unreachable` the lack of an answer. */
export class Problem extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message, retryAfter = 0) {
    super(message);
    this.code = code;
    this.retryAfter = retryAfter;
  }

  /** Whether asking again may help. */
  get passing() {
    return ['unreachable', 'unavailable', 'rate_limited'].includes(this.code);
  }
}

/**
 * @typedef {object} Options
 * @property {AbortSignal} [signal]
 * @property {string} [method]
 * @property {object | string} [body] Is sent as JSON. A string is JSON already.
 * @property {Record<string, string>} [headers]
 * @property {string} [token] Is presented in place of the session.
 * @property {boolean} [keepalive] Lets the request outlive its tab.
 */

/**
 * Returns a good answer, and throws a Problem for any other.
 * @param {string} path
 * @param {Options} options
 */
export async function request(path, { signal, method, body, headers, token, keepalive } = {}) {
  const bearer = token ?? session.secret();
  const tenant = token === undefined && session.tenant();
  let response;
  try {
    response = await fetch(path, {
      method, signal, keepalive, cache: 'no-store', body: typeof body === 'object' ? JSON.stringify(body) : body,
      headers: { ...bearer && { Authorization: `Bearer ${bearer}` }, ...tenant && { 'Triplane-Tenant': tenant }, ...headers },
    });
  } catch {
    signal?.throwIfAborted();
    throw new Problem('unreachable', 'The server does not answer.');
  }
  if (response.ok) return response;
  // A proxy's answer is no problem document.
  const { code, message, retry_after } = await response.json().catch(() => ({}));
  if (code === 'unauthorized' && token === undefined && bearer === session.secret()) dispatchEvent(new CustomEvent('signedout', { detail: message }));
  throw new Problem(code ?? 'unavailable', message ?? `The server answered ${response.status}.`, retry_after);
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export const get = async (path, signal) => (await request(path, { signal })).json();

/**
 * @template T
 * @param {string} path
 * @param {object | string} [body]
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export const post = async (path, body, options) => (await request(path, { method: 'POST', body, ...options })).json();

/**
 * Yields an answer's bytes as they come.
 * @param {Response} response
 * @returns {AsyncGenerator<Uint8Array>}
 */
export async function* chunks(response) {
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
  try {
    for (;;) {
      const { done, value } = await reader.read().catch((error) => {
        throw error.name === 'AbortError' ? error : new Problem('unreachable', 'The connection to the server was cut.');
      });
      if (done) return;
      yield value;
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/**
 * Yields each document of a stream of JSON lines.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<T>}
 */
export async function* lines(path, signal) {
  const decoder = new TextDecoder();
  let rest = '';
  for await (const chunk of chunks(await request(path, { signal }))) {
    const whole = (rest + decoder.decode(chunk, { stream: true })).split('\n');
    rest = whole.pop() ?? '';
    for (const line of whole) if (line) yield JSON.parse(line);
  }
}

/**
 * Waits, unless the signal comes first.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function pause(ms, signal) {
  return new Promise((resolve) => {
    const end = () => { clearTimeout(timer); signal.removeEventListener('abort', end); resolve(); };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    signal.addEventListener('abort', end);
  });
}

/**
 * Runs a task to its end, and again after each passing failure, so it must go on from where it was. It is for streams.
 * A browser has six connections to a server for all its tabs, so the task is also stopped while its tab is out of sight.
 * It returns quietly once the signal comes.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<void>} task
 */
export async function persist(signal, task) {
  for (let wait = 250; !signal.aborted;) {
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
      continue;
    }
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    document.addEventListener('visibilitychange', () => attempt.abort(), { signal: either });
    const began = Date.now();
    try {
      return await task(either);
    } catch (error) {
      if (either.aborted) continue;
      if (!(error instanceof Problem && error.passing)) throw error;
      wait = Date.now() - began > 5000 ? 250 : Math.min(wait * 2, 5000);
      const delay = Math.max(wait, error.retryAfter * 1000);
      dispatchEvent(new CustomEvent('interrupted', { detail: delay }));
      await pause(delay, signal);
    } finally {
      attempt.abort();
    }
  }
}

/**
 * Saves an answer as a file. Whatever it holds, the browser is told that it is bytes, and so renders none of it.
 * @param {string} path
 * @param {string} name
 */
export async function download(path, name) {
  const content = await (await request(path)).blob();
  const link = document.createElement('a');
  link.href = URL.createObjectURL(content.slice(0, content.size, 'application/octet-stream'));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
