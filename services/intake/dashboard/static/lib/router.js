// Moves between pages without loading the document again.

/**
 * What a page's function is given. It draws into root, which is a .stack. It may go on running for as long as it has
 * something to follow, and whatever it throws is shown.
 * @typedef {object} Page
 * @property {HTMLElement} root
 * @property {Record<string, string>} params The named parts of its path.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Comes when the viewer leaves.
 * @property {import('./session.js').Identity} me
 * @property {(title: string) => void} title Names the tab.
 */

/** @type {() => void} */
let draw = () => {};
let drawn = '';

const here = () => location.pathname + location.search;

/** Draws the current address afresh. */
export function redraw() {
  drawn = here();
  draw();
}

/** @param {string} address */
export function go(address) {
  history.pushState(null, '', address);
  scrollTo(0, 0);
  redraw();
}

/**
 * Puts a page's own state in its address, and draws nothing.
 * @param {URLSearchParams} query
 */
export function remember(query) {
  history.replaceState(null, '', location.pathname + (query.size ? `?${query}` : '') + location.hash);
  drawn = here();
}

/** @param {() => void} drawPage */
export function start(drawPage) {
  draw = drawPage;
  addEventListener('popstate', () => here() !== drawn && redraw());
  addEventListener('click', (event) => {
    const link = event.target instanceof Element && event.target.closest('a[href]');
    const plain = !(event.defaultPrevented || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
    const address = (link && link.getAttribute('href')) || '';
    if (plain && address.startsWith('/ui/')) {
      event.preventDefault();
      go(address);
    }
  });
  redraw();
}
