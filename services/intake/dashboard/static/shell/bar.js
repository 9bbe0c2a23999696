// The bar above every page: where to go, whether the server answers, and who the viewer is.

import { request } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { facts, toast, when } from '../lib/parts.js';
import * as session from '../lib/session.js';

const bar = /** @type {HTMLElement} */ (document.getElementById('bar'));

const themeKey = 'triplane.theme';
const theme = () => localStorage.getItem(themeKey) ?? 'system';
document.documentElement.dataset.theme = theme();

// A page that is not live must not look it. This stays for as long as calls go on failing.
const offline = h('div.notice.warn', 'The server does not answer, so this page may be out of date. Trying again…');
let recovery = 0;
addEventListener('interrupted', (event) => {
  if (!offline.isConnected) document.getElementById('toasts')?.append(offline);
  clearTimeout(recovery);
  recovery = setTimeout(() => offline.remove(), /** @type {CustomEvent<number>} */ (event).detail + 1500);
});

/** @param {number} size */
export const logo = (size) => h('img', { src: '/ui/icon.svg', alt: '', width: size, height: size });

/**
 * @param {session.Identity | undefined} me
 * @param {() => void} changed Is called when the viewer signs out, or chooses a tenant.
 */
export function drawBar(me, changed) {
  if (!me) return fill(bar);
  const inFleet = location.pathname === '/ui/fleet';
  fill(bar,
    h('a.skip.button', { href: '#main', onclick: (event) => { event.preventDefault(); document.getElementById('main')?.focus(); } }, 'Skip to the content'),
    h('a.brand', { href: '/ui/', 'aria-label': 'Triplane' }, logo(22), h('span.wide-only', 'Triplane')),
    h('nav', { 'aria-label': 'Pages' },
      h('a', { href: '/ui/', 'aria-current': !inFleet && 'true' }, 'Jobs'),
      h('a', { href: '/ui/fleet', 'aria-current': inFleet && 'true' }, 'Fleet')),
    h('button.quiet', { id: 'account-button', popovertarget: 'account' }, me.name, (me.tenants || me.tenant !== 'default') && ` · ${me.tenant}`),
    h('div.card', { id: 'account', popover: true }, h('div.stack',
      h('strong.break', me.name),
      facts([
        ['Tenant', me.tenants ? choice('Tenant', me.tenants, me.tenant, (name) => chooseTenant(name, changed)) : me.tenant],
        ['Roles', me.operator ? 'operator' : me.roles.join(', ')],
        ['Session ends', me.expires_at && when(me.expires_at)],
        ['Theme', choice('Theme', ['system', 'light', 'dark'], theme(), chooseTheme)],
      ]),
      h('button', { onclick: () => signOut(changed) }, 'Sign out'))));
}

/**
 * @param {string} name
 * @param {string[]} values
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
function choice(name, values, chosen, choose) {
  return h('select', { 'aria-label': name, onchange: (event) => choose(/** @type {HTMLSelectElement} */ (event.target).value) },
    values.map((value) => h('option', { selected: value === chosen }, value)));
}

/** @param {string} name */
function chooseTheme(name) {
  localStorage.setItem(themeKey, name);
  document.documentElement.dataset.theme = name;
}

/**
 * @param {string} name
 * @param {() => void} changed
 */
function chooseTenant(name, changed) {
  session.chooseTenant(name);
  changed();
}

/** @param {() => void} changed */
async function signOut(changed) {
  const token = session.secret() ?? '';
  session.forget();
  changed();
  await request('/v1/sessions/current', { method: 'DELETE', token, keepalive: true }).catch((error) => {
    if (error.code !== 'unauthorized') toast('warn', `This browser has forgotten the session, but the server could not end it: ${error.message}`);
  });
}
