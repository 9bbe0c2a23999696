// Signs the viewer in, and draws the page that the address names.

import { get } from './lib/api.js';
import { fill, h, visible } from './lib/dom.js';
import { notice } from './lib/parts.js';
import { redraw, start } from './lib/router.js';
import * as session from './lib/session.js';

const pages = [
  { path: /^\/ui\/$/, load: () => import('./pages/jobs.js') },
  { path: /^\/ui\/jobs\/(?<id>[a-z2-7]{20})$/, load: () => import('./pages/job.js') },
  { path: /^\/ui\/compare$/, load: () => import('./pages/compare.js') },
  { path: /^\/ui\/fleet$/, load: () => import('./pages/fleet.js') },
];

const main = /** @type {HTMLElement} */ (document.getElementById('main'));
let visit = new AbortController();

async function draw() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const root = h('div.stack');
  fill(main, root);
  const title = (/** @type {string} */ text) => { document.title = `${visible(text)} · Triplane`; };
  try {
    if (!session.secret()) {
      const token = h('input', { id: 'token', type: 'password' });
      return fill(root, h('form', { onsubmit: (e) => { e.preventDefault(); session.keep(token.value); redraw(); } }, token, h('button', 'Sign in')));
    }
    const me = await get('/v1/whoami', signal);
    fill(document.getElementById('bar'), h('a.brand', { href: '/ui/' }, h('img', { src: '/ui/icon.svg', alt: '', width: 22 }), 'Triplane'),
      h('nav', h('a', { href: '/ui/' }, 'Jobs'), h('a', { href: '/ui/fleet' }, 'Fleet')), h('span.muted', { id: 'account-button' }, me.name));
    const page = pages.find(({ path }) => path.test(location.pathname));
    if (!page) throw new Error('There is no such page.');
    const params = { ...page.path.exec(location.pathname)?.groups };
    await (await page.load()).default({ root, params, query: new URLSearchParams(location.search), signal, me, title });
  } catch (error) {
    if (!signal.aborted) root.prepend(notice('bad', error.message));
  }
}

start(draw);
