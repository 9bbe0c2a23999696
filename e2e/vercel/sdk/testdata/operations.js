// Performs the operations of match_tools_test.go with the SDK, and marks each request with its operation's name.
import { account, marks } from "./loopback.js";
import { Drive, Sandbox } from "@vercel/sandbox";

function operation(name, perform) {
  marks["x-operation"] = name;
  return perform();
}

// Triplane never leaves these to Vercel's defaults.
const explicit = { ...account, persistent: false, networkPolicy: "deny-all", failoverRegions: [] };
const rules = [
  {
    match: {
      path: { regex: "^/v1" },
      method: ["GET"],
      queryString: [{ key: { exact: "q" }, value: { startsWith: "a" } }],
      headers: [{ key: { exact: "accept" }, value: { exact: "text/plain" } }],
    },
    transform: [{ headers: { Authorization: "secret" } }],
  },
  { response: { statusCode: 403, body: "no", contentType: "text/plain" } },
];

const drive = await operation("create drive", () => Drive.getOrCreate({ ...account, name: "cache", region: "fra1", maxSize: 2 ** 30 }));
const box = await operation("create", () =>
  Sandbox.create({
    ...explicit,
    name: "a",
    image: "vercel/sandbox/universal:latest",
    timeout: 60_000,
    resources: { vcpus: 4 },
    persistent: true,
    networkPolicy: { allow: { "a.example.com": rules, "b.example.com": [] }, subnets: { allow: ["192.0.2.0/24"], deny: ["192.0.2.1/32"] } },
    env: { A: "a" },
    tags: { k: "v" },
    region: "fra1",
    failoverRegions: ["dub1"],
    mounts: { "/data": drive },
  }),
);
await operation("get", () => Sandbox.get({ ...account, name: "a", resume: false }));
await operation("list", () => Sandbox.list({ ...account, sortBy: "name", namePrefix: "a", tags: { k: "v" }, limit: 50 }));
await operation("list sessions", () => box.listSessions({ limit: 50 }));

await operation("run", () => box.runCommand("true"));
await operation("run with everything", () => box.runCommand({ cmd: "echo", args: ["<é>"], cwd: "/tmp", env: { B: "b" }, sudo: true, timeoutMs: 60_000 }));
const cat = await operation("start", () => box.runCommand({ cmd: "cat", detached: true, stdin: true }));
await operation("get command", () => box.getCommand(cat.cmdId));
await operation("write input", () => cat.writeStdin("a".repeat(600_000)));
await operation("close input", () => cat.closeStdin());
await operation("follow", () => cat.stdout());

await operation("write", () => box.writeFiles([{ path: "/tmp/a/file", content: Buffer.from("text"), mode: 0o600 }]));
await operation("read", () => box.readFileToBuffer({ path: "/tmp/a/file" }));

await operation("allow all", () => box.updateNetworkPolicy("allow-all"));
await operation("allow domains", () => box.updateNetworkPolicy({ allow: ["*.example.com"] }));
await operation("allow ranges", () => box.updateNetworkPolicy({ subnets: { allow: ["192.0.2.0/24"] } }));
await operation("extend", () => box.extendTimeout(30_000));
await operation("update", () => box.update({ persistent: false }));

const snapshot = await operation("snapshot", () => box.snapshot({ expiration: 86_400_000 }));
await operation("list snapshots", () => box.listSnapshots({ limit: 50 }));
const warm = await operation("warm start", () =>
  Sandbox.create({ ...explicit, name: "b", region: "fra1", source: { type: "snapshot", snapshotId: snapshot.snapshotId }, mounts: { "/in": drive.snapshot() } }),
);
await operation("stop", () => warm.stop());
await operation("delete snapshot", () => snapshot.delete());
await operation("delete", () => box.delete());
