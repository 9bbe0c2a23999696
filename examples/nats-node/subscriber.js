// Prints the latest status of each of a tenant's jobs, and then every change.
//
//   node subscriber.js          goes on for ever
//   node subscriber.js JOB_ID   follows one job to its end

import { DeliverPolicy, jetstream } from "@nats-io/jetstream";
import { join, tenant } from "./connect.js";

/**
 * The whole of it is in schemas/status.schema.json.
 * @typedef {{id: string, revision: number, state: string, message: string}} Status
 */

const finalStates = ["succeeded", "failed", "cancelled", "timed_out", "rejected"];

const [jobID] = process.argv.slice(2);
const nats = await join();

// A consumer without a name is an ordered one: after a cut, the client goes on where it was.
const consumer = await jetstream(nats).consumers.get("TRIPLANE_STATUS", {
  filter_subjects: `triplane.status.${tenant}.${jobID ?? "*"}`,
  deliver_policy: DeliverPolicy.LastPerSubject,
});

for await (const message of await consumer.consume()) {
  /** @type {Status} */
  const status = message.json();
  console.log(`${status.id} ${status.revision} ${status.state} ${status.message}`.trimEnd());
  if (jobID && finalStates.includes(status.state)) break;
}
await nats.close();
