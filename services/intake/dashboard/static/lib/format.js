// Turns values into words. It touches no page.

/** @param {string} code A stable code, such as timed_out. */
export const words = (code) => code.replaceAll('_', ' ');

/** @param {number} n */
export const number = (n) => n.toLocaleString('en');

/**
 * @param {number} n
 * @param {string} one
 */
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/** @param {number} bytes */
export function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const amount = bytes / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${units[power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 999.5) return `${Math.round(Math.max(ms, 0))}ms`;
  if (ms < 9950) return `${Number((ms / 1000).toFixed(1))}s`;
  const s = Math.round(ms / 1000);
  const parts = [[Math.floor(s / 86400), 'd'], [Math.floor(s / 3600) % 24, 'h'], [Math.floor(s / 60) % 60, 'm'], [s % 60, 's']];
  const first = parts.findIndex(([n]) => n);
  return parts.slice(first, first + 2).filter(([n]) => n).map((part) => part.join('')).join(' ');
}

/** @param {string} time */
export function relative(time) {
  const ago = Date.now() - Date.parse(time);
  if (Math.abs(ago) < 10_000) return 'just now';
  const unit = [86_400_000, 3_600_000, 60_000].find((each) => Math.abs(ago) >= each) ?? 1000;
  const span = duration(Math.round(Math.abs(ago) / unit) * unit);
  return ago > 0 ? `${span} ago` : `in ${span}`;
}

const moments = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long' });

/** @param {string} time */
export const moment = (time) => moments.format(new Date(time));

/** @param {{amount: number, currency: string}} cost */
export function money({ amount, currency }) {
  const digits = amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return `${amount.toLocaleString('en', digits)} ${currency}`;
}

/** @param {string} digest */
export const shortDigest = (digest) => digest.replace(/^sha256:/, '').slice(0, 12);
