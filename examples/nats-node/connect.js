// Joins NATS with the settings that the `nats` command also reads.

import { readFileSync } from "node:fs";
import { connect, nkeyAuthenticator } from "@nats-io/transport-node";

const { NATS_URL, NATS_CA, NATS_NKEY, NATS_TOKEN, TRIPLANE_TENANT } = process.env;

export const tenant = TRIPLANE_TENANT ?? "default";

/** @returns {Promise<import("@nats-io/transport-node").NatsConnection>} */
export function join() {
  return connect({
    servers: NATS_URL?.split(","),
    tls: NATS_CA ? { caFile: NATS_CA } : undefined,
    authenticator: NATS_NKEY ? nkeyAuthenticator(Buffer.from(readFileSync(NATS_NKEY, "utf8").trim())) : undefined,
    token: NATS_TOKEN,
    maxReconnectAttempts: -1,
  });
}
