// The three ways in: a link, a token, and OpenID Connect's code flow with PKCE. Each ends in a session.

import { post, request } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { notice } from '../lib/parts.js';
import * as session from '../lib/session.js';
import { logo } from './bar.js';

/** @typedef {{name: string, url: string, authorization_endpoint?: string, client_id: string, scopes: string[]}} Issuer */
/** @typedef {{issuer: Issuer, state: string, verifier: string, page: string}} Departure */

const departureKey = 'triplane.departure';
// Each issuer sends people back to a path of its own, so that none can have another's code sent to it.
const returnPath = '/ui/sign-in/';

/** @param {{token: string} | {link: string} | {oidc: Record<string, string>}} proof */
async function signIn(proof) {
  /** @type {{secret: string}} */
  const { secret } = await post('/v1/sessions', proof, { token: '' });
  session.forget();
  session.keep(secret);
}

/**
 * Signs in with what the address holds, if anything, and takes that out of the address.
 * @returns {Promise<string>} Why that failed, if it did.
 */
export async function arrive() {
  const link = new URLSearchParams(location.hash.slice(1)).get('link');
  try {
    if (link) {
      history.replaceState(null, '', location.pathname + location.search);
      await signIn({ link });
    } else if (location.pathname.startsWith(returnPath)) {
      await comeBack();
    }
    return '';
  } catch (error) {
    return /** @type {Error} */ (error).message;
  }
}

/** @param {Uint8Array} bytes */
const base64url = (bytes) => btoa(String.fromCharCode(...bytes)).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

/** @param {Issuer} issuer */
async function depart(issuer) {
  if (!isSecureContext) throw new Error('Signing in there needs this page to be on https.');
  /** @type {Departure} */
  const departure = { issuer, state: random(), verifier: random(), page: location.pathname + location.search };
  const challenge = base64url(new Uint8Array(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(departure.verifier))));
  const address = new URL(issuer.authorization_endpoint ?? '');
  for (const [name, value] of Object.entries({
    response_type: 'code', client_id: issuer.client_id, scope: issuer.scopes.join(' '), redirect_uri: location.origin + returnPath + issuer.name,
    state: departure.state, nonce: challenge, code_challenge: challenge, code_challenge_method: 'S256',
  })) address.searchParams.set(name, value);
  sessionStorage.setItem(departureKey, JSON.stringify(departure));
  location.assign(address);
}

async function comeBack() {
  const { origin, pathname, searchParams: answer } = new URL(location.href);
  /** @type {Departure | null} */
  const departure = JSON.parse(sessionStorage.getItem(departureKey) ?? 'null');
  sessionStorage.removeItem(departureKey);
  history.replaceState(null, '', departure?.page ?? '/ui/');
  if (!departure || answer.get('state') !== departure.state || pathname !== returnPath + departure.issuer.name ||
    answer.has('iss') && answer.get('iss') !== departure.issuer.url) {
    throw new Error('That sign-in did not begin in this tab. Try again.');
  }
  const { name } = departure.issuer;
  if (answer.has('error')) throw new Error(`${name} did not sign you in: ${answer.get('error_description') ?? answer.get('error')}`);
  await signIn({ oidc: { issuer: name, code: answer.get('code') ?? '', verifier: departure.verifier, redirect_uri: origin + pathname } });
}

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 * @param {string} reason
 * @param {() => void} done
 */
export async function signInPage(root, signal, reason, done) {
  const problem = h('div', { hidden: true });
  const issuers = h('div.stack', { hidden: true });
  const token = /** @type {HTMLInputElement} */ (h('input', { id: 'token', type: 'password', required: true, autocomplete: 'off', placeholder: 'tpl_…' }));
  const complain = (/** @type {{message: string}} */ { message }) => {
    fill(problem, notice('bad', message.charAt(0).toUpperCase() + message.slice(1)));
    problem.hidden = false;
  };
  const submit = h('button.primary', 'Sign in');
  fill(root, h('div.sign-in.stack',
    h('div.brand', logo(30), 'Triplane'),
    h('section.card', h('div.body.stack',
      h('h1', 'Sign in'), problem, issuers,
      h('form.stack', { onsubmit: (event) => { event.preventDefault(); signIn({ token: token.value }).then(done, complain); } },
        h('label.field', 'API token', token), submit))),
    h('p.muted.small.centred', 'In a terminal, ', h('code.nowrap', 'triplane dashboard'), ' prints a link that signs you in.')));
  if (reason) complain({ message: reason });
  token.focus();

  /** @type {Issuer[]} */
  const known = await (await request('/v1/issuers', { signal, token: '' })).json();
  fill(issuers, known.map((issuer) => h('button.primary', { disabled: !issuer.authorization_endpoint, onclick: () => depart(issuer).catch(complain) },
    issuer.authorization_endpoint ? `Continue with ${issuer.name}` : `${issuer.name} does not answer`)), h('div.or', 'or'));
  issuers.hidden = !known.length;
  submit.classList.toggle('primary', !known.length);
}
