// Stands where a coding agent would: it sees a test fail, edits the code, and hands in its work.
// usage: node fix.js FOLDER
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

/** @typedef {{id: string, state: string, waiting_for?: string, next: string}} Job */
/** @typedef {{exit_code?: number, stdout: string}} Command */
/** @typedef {{content: string}} File */
/** @typedef {{verified: boolean, evidence_digest: string, patch: string}} Evidence */

const client = new Client({ name: "fix-rounding", version: "1.0.0" });

/**
 * @template Result
 * @param {string} name
 * @param {Record<string, string>} args
 * @returns {Promise<Result>}
 */
async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  assert(!result.isError, `${name}: ${JSON.stringify(result.content)}`);
  return /** @type {Result} */ (result.structuredContent);
}

/** @param {string} job the text of a job file */
async function fix(job) {
  /** @type {Job} */
  const { id: sandbox } = await call("sandbox_open", { job });

  /** @type {Command} */
  const before = await call("sandbox_run", { sandbox, command: "./test.sh" });
  assert.equal(before.exit_code, 1, "there is nothing to fix");
  console.error(before.stdout);

  /** @type {File} */
  const { content } = await call("sandbox_read", { sandbox, path: "price.sh" });
  const rounded = content.replace("$1 * (100 - $2) /", () => "($1 * (100 - $2) + 50) /");
  await call("sandbox_write", { sandbox, path: "price.sh", content: rounded });

  /** @type {Command} */
  const after = await call("sandbox_run", { sandbox, command: "./test.sh" });
  assert.equal(after.exit_code, 0, after.stdout);

  /** @type {Job} */
  let status = await call("sandbox_close", { sandbox });
  while (["queued", "running", "finishing"].includes(status.state)) {
    status = await call("job_status", { job_id: sandbox });
  }
  /** @type {Evidence} */
  const evidence = await call("job_evidence", { job_id: sandbox });
  assert(evidence.verified);
  console.error(`${evidence.patch}\nsealed as ${evidence.evidence_digest}\n${status.next}`);
  console.log(sandbox);
}

await client.connect(
  new StdioClientTransport({
    command: "triplane",
    args: ["mcp", "--root", process.argv[2] ?? "."],
    env: /** @type {Record<string, string>} */ (process.env),
  }),
);
try {
  // Once it has the list, the client holds each result to its tool's schema.
  const { tools } = await client.listTools();
  console.error(`tools: ${tools.map((tool) => tool.name).join(" ")}\n`);
  await fix(await readFile(new URL("job.yaml", import.meta.url), "utf8"));
} finally {
  await client.close();
}
