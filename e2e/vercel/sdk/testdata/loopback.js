// Leads Vercel's SDK to the stand-in, and lets this process reach nothing else. Import it before the SDK.
import net from "node:net";

const standin = new URL(process.env.STANDIN_URL ?? "");
if (standin.hostname !== "127.0.0.1") throw new Error(`${standin} is not on loopback`);

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const [{ host, port }] = args.flat();
  if (host !== standin.hostname || String(port) !== standin.port) throw new Error(`only the stand-in may be reached, not ${host}:${port}`);
  return connect.apply(this, args);
};

/** Headers that are added to each request. @type {Record<string, string>} */
export const marks = {};

/** What every static call of the SDK takes. It has no setting for the base URL. */
export const account = {
  token: process.env.VERCEL_TOKEN,
  teamId: process.env.VERCEL_TEAM_ID,
  projectId: process.env.VERCEL_PROJECT_ID,
  /** @type {(url: string, init: RequestInit & {dispatcher?: object}) => Promise<Response>} */
  fetch(url, { dispatcher, headers, ...init }) {
    const { pathname, search } = new URL(url);
    return fetch(standin.origin + pathname + search, { ...init, headers: { ...headers, ...marks }, redirect: "error" });
  },
};
