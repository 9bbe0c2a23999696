// Signs the viewer in, and draws the page that the address names.

import { get, persist, Problem } from './lib/api.js';
import { fill, h, visible } from './lib/dom.js';
import { notice } from './lib/parts.js';
import { redraw, start } from './lib/router.js';
import * as session from './lib/session.js';
import { drawBar } from './shell/bar.js';
import { arrive, signInPage } from './shell/sign-in.js';

const pages = [
  { path: /^\/ui\/$/, load: () => import('./pages/jobs.js') },
  { path: /^\/ui\/jobs\/(?<id>[a-z2-7]{20})$/, load: () => import('./pages/job.js') },
  { path: /^\/ui\/compare$/, load: () => import('./pages/compare.js') },
  { path: /^\/ui\/fleet$/, load: () => import('./pages/fleet.js') },
];

const main = /** @type {HTMLElement} */ (document.getElementById('main'));
let visit = new AbortController();
/** @type {session.Identity | undefined} */
let me;
/** Why the viewer has to sign in. */
let reason = '';

/** @param {string} text */
function title(text) {
  document.title = `${visible(text)} · Triplane`;
}

async function draw() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const root = h('div.stack');
  fill(main, root);
  try {
    if (session.secret() && !me) await persist(signal, async (attempt) => { me = await identify(attempt); });
    if (signal.aborted) return;
    drawBar(me, () => restart());
    if (!me) {
      title('Sign in');
      return await signInPage(root, signal, reason, () => restart());
    }
    // A screen reader starts again from here, as it would after loading a document.
    main.focus({ preventScroll: true });
    const page = pages.find(({ path }) => path.test(location.pathname));
    if (!page) {
      title('Not found');
      return fill(root, h('h1', 'There is no such page'), h('p', h('a', { href: '/ui/' }, 'Go to the jobs')));
    }
    const params = { ...page.path.exec(location.pathname)?.groups };
    const { default: show } = await page.load();
    if (!signal.aborted) await show({ root, params, query: new URLSearchParams(location.search), signal, me, title });
  } catch (error) {
    if (signal.aborted) return;
    root.prepend(notice('bad', /** @type {Error} */ (error).message));
    if (!(error instanceof Problem)) reportError(error);
  }
}

/**
 * Falls back to the session's own tenant if the chosen one is gone, and signs out a session that has none left.
 * @param {AbortSignal} signal
 * @returns {Promise<session.Identity | undefined>}
 */
async function identify(signal) {
  try {
    return await get('/v1/whoami', signal);
  } catch (error) {
    if (!(error instanceof Problem) || error.passing || signal.aborted) throw error;
    if (session.tenant()) {
      session.chooseTenant('');
      return identify(signal);
    }
    session.forget();
    reason = error.message;
  }
}

/** Starts again with whichever session there is now. */
function restart(why = '') {
  [me, reason] = [undefined, why];
  redraw();
}

addEventListener('signedout', (event) => {
  session.forget();
  restart(/** @type {CustomEvent<string>} */ (event).detail);
});
// A link that is pasted into an open tab loads nothing.
addEventListener('hashchange', async () => location.hash.startsWith('#link=') && restart(await arrive()));
session.onChange(() => restart());

reason = await arrive();
start(draw);
