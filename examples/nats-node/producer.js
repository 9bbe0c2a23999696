// Submits a job over NATS, and prints the answer.
//
//   node producer.js REQUEST_ID JOB.yaml   sends the job, and waits for the answer
//   node producer.js REQUEST_ID            only waits, for a request that was sent earlier

import { readFile } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { join, tenant } from "./connect.js";

/**
 * The whole of it is in schemas/reply.schema.json.
 * @typedef {{request_id: string, job_id?: string, error?: {code: string, message: string}}} Reply
 */

const [requestID, jobFile] = process.argv.slice(2);
if (!requestID) {
  console.error("usage: node producer.js REQUEST_ID [JOB.yaml]");
  process.exit(2);
}
const nats = await join();
const subject = `triplane.reply.${tenant}.${requestID}`;
// A tenant's own account has its answers under one name. On a server without accounts, that is the default tenant's.
const replies = process.env.NATS_NKEY || tenant === "default" ? "TRIPLANE_REPLIES" : `TRIPLANE_REPLIES_${tenant}`;

// Listening starts before the request is sent, so that even a prompt answer is heard.
const answers = nats.subscribe(subject, { max: 1 })[Symbol.asyncIterator]();

/** @returns {Promise<Reply>} */
async function heard() {
  const { value: message } = await answers.next();
  return message?.json();
}

/**
 * An answer is also stored, for a producer that was away when it came.
 * @param {number} delay is how many milliseconds to leave to the subscription first.
 * @returns {Promise<Reply>}
 */
async function stored(delay) {
  const { streams } = await jetstreamManager(nats, { checkAPI: false });
  for (; ; delay = 5000) {
    await setTimeout(delay, undefined, { ref: false });
    const message = await streams.getMessage(replies, { last_by_subj: subject }).catch((error) => {
      console.error(`will look for the answer again: ${error}`);
    });
    if (message) return message.json();
  }
}

if (jobFile) {
  // The job may as well be an object: {contract: "repository_fix", input: {issue_id: "4312"}}.
  const request = { request_id: requestID, job: await readFile(jobFile, "utf8") };
  await jetstream(nats).publish(`triplane.submit.${tenant}`, JSON.stringify(request));
  console.error("the request is stored, and will be answered even if this program ends");
}

const reply = await Promise.race([heard(), stored(jobFile ? 30_000 : 0)]);
console.log(JSON.stringify(reply));
process.exitCode = reply.error ? 1 : 0;
await nats.close();
