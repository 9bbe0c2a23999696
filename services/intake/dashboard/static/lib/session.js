// Keeps the session's secret. It is no cookie, so the browser never sends it by itself: not for another site, and
// not to another port of this host.

/** @typedef {{name: string, tenant: string, roles: string[], operator: boolean, tenants?: string[], expires_at?: string}} Identity */

const secretKey = 'triplane.session';
const tenantKey = 'triplane.tenant';

export const secret = () => localStorage.getItem(secretKey);

/** @param {string} value */
export const keep = (value) => localStorage.setItem(secretKey, value);

export function forget() {
  localStorage.removeItem(secretKey);
  localStorage.removeItem(tenantKey);
}

/** The tenant that a caller with several has chosen. */
export const tenant = () => localStorage.getItem(tenantKey);

/** @param {string} name */
export const chooseTenant = (name) => localStorage.setItem(tenantKey, name);

/**
 * Calls back when another tab signs in or out, or chooses a tenant.
 * @param {() => void} changed
 */
export function onChange(changed) {
  addEventListener('storage', ({ key }) => [secretKey, tenantKey, null].includes(key) && changed());
}

/**
 * Says whether to offer what needs a role. The server decides whether it is done.
 * @param {Identity} me
 * @param {'submit' | 'review' | 'admin'} role
 */
export const may = (me, role) => me.roles.includes(role) || me.roles.includes('admin');
