// Uses the stand-in as a program would use Vercel. The SDK checks the shape of every answer.
import { account } from "./loopback.js";
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { describe, test } from "node:test";
import { Drive, Sandbox, Snapshot } from "@vercel/sandbox";

async function within(options, use) {
  const box = await Sandbox.create({ ...account, persistent: false, ...options });
  await use(box);
  await box.delete({ deleteOrphanSnapshots: true });
}

async function sh(box, script) {
  const done = await box.runCommand("sh", ["-ec", script]);
  assert.equal(done.exitCode, 0, await done.stderr());
  return done.stdout();
}

const refused = (status, code) => (error) => error.response.status === status && error.json.error.code === code;

describe("the SDK", { concurrency: true }, () => {
  test("runs commands", () =>
    within({ env: { A: "a" }, ports: [3000], resources: { vcpus: 1 } }, async (box) => {
      assert.deepEqual([box.status, box.cwd, box.memory, box.routes[0].port], ["running", "/vercel", 2048, 3000]);
      const done = await box.runCommand({ cmd: "sh", args: ["-c", "echo $A$B $PWD; whoami >&2; exit 3"], env: { B: "é" }, cwd: "/tmp", sudo: true });
      assert.deepEqual([done.exitCode, await done.stdout(), await done.stderr()], [3, "aé /tmp\n", "root\n"]);

      const long = await box.runCommand({ cmd: "sh", args: ["-c", "echo up; exec sleep 600"], detached: true });
      for await (const line of long.logs()) {
        assert.equal(line.data, "up\n");
        await long.kill();
      }
      assert.equal((await (await box.getCommand(long.cmdId)).wait()).exitCode, 143);
      assert.equal((await box.runCommand("sleep", ["600"], { timeoutMs: 100 })).exitCode, 137);

      const counter = await box.runCommand({ cmd: "wc", args: ["-c"], detached: true, stdin: true });
      await counter.writeStdin(randomBytes(1_500_000));
      await counter.closeStdin();
      assert.equal(await counter.stdout(), "1500000\n");
    }));

  test("moves files", () =>
    within({}, async (box) => {
      const content = randomBytes(100_000);
      await box.mkDir("a/b");
      await box.writeFiles([{ path: "a/b/noise", content }, { path: "/tmp/tool", content: Buffer.from("#!/bin/sh\necho ran"), mode: 0o755 }]);
      assert.deepEqual(await box.readFileToBuffer({ path: "a/b/noise" }), content);
      assert.equal(await box.readFile({ path: "absent" }), null);
      assert.equal(await sh(box, "/tmp/tool"), "ran\n");
      await box.fs.rename("a/b/noise", "a/moved");
      assert.deepEqual((await box.fs.readdir("a")).sort(), ["b", "moved"]);
      assert.equal((await box.fs.stat("a/moved")).size, content.length);
    }));

  test("adds a user", () =>
    within({}, async (box) => {
      assert.equal(await sh(await box.createUser("job"), "whoami"), "job\n");
    }));

  test("brokers a credential, and changes the policy", () => {
    const rules = [{ match: { path: { exact: "/v1" } }, transform: [{ headers: { Authorization: "secret" } }] }, { response: { statusCode: 403 } }];
    return within({ networkPolicy: { allow: { "api.example.com": rules } } }, async (box) => {
      assert.equal(box.networkPolicy.allow["api.example.com"][0].transform[0].headers.Authorization, "<redacted>");
      assert.equal(await sh(box, "curl -sw ' %{http_code}' https://api.example.com/v1 https://api.example.com/v2"), "secret 200 403");
      await box.update({ networkPolicy: "deny-all", timeout: 600_000 });
      assert.equal(box.currentSession().timeout, 600_000);
      assert.equal((await box.runCommand("curl", ["https://api.example.com/v1"])).exitCode, 6);
    });
  });

  test("keeps, resumes and forks a sandbox", async () => {
    const hooks = [];
    const options = { ...account, name: "kept", tags: { kind: "kept" }, onCreate: () => hooks.push("create"), onResume: () => hooks.push("resume") };
    const box = await Sandbox.getOrCreate(options);
    await assert.rejects(Sandbox.create(options), refused(400, "bad_request"));
    await sh(box, "echo kept >file");
    const stopped = await box.stop();
    assert.equal(await sh(await Sandbox.getOrCreate(options), "cat file"), "kept\n");
    assert.deepEqual(hooks, ["create", "resume"]);
    assert.deepEqual((await (await box.listSessions({ limit: 1 })).toArray()).map((s) => s.status), ["running", "stopped"]);

    const fork = await Sandbox.fork({ ...account, sourceSandbox: "kept", name: "kept-fork", persistent: false });
    await sh(fork, "echo forked >>file");
    assert.deepEqual((await (await Sandbox.list({ ...account, tags: { kind: "kept" }, limit: 1 })).toArray()).map((s) => s.name), ["kept-fork", "kept"]);
    const { snapshotId } = await fork.snapshot({ expiration: 0 });
    assert.deepEqual((await Snapshot.tree({ ...account, snapshotId })).snapshots.map((node) => node.snapshot.id), [stopped.snapshot.id]);
    await within({ source: { type: "snapshot", snapshotId } }, async (warm) => assert.equal(await sh(warm, "cat file"), "kept\nforked\n"));

    await (await Snapshot.get({ ...account, snapshotId })).delete();
    assert.deepEqual((await fork.listSnapshots()).snapshots.map((s) => s.status), ["deleted"]);
    await assert.rejects(sh(fork, "true"), refused(410, "snapshot_not_found"));
    await fork.delete();
    await box.delete({ deleteOrphanSnapshots: true });
  });

  test("mounts drives", async () => {
    const drive = await Drive.getOrCreate({ ...account, name: "cache" });
    await within({ mounts: { "/data": drive } }, (box) => sh(box, "echo cached >/data/file"));
    const copy = await (await Drive.get({ ...account, name: "cache" })).fork({ name: "copy" });
    await within({ mounts: { "/in": copy.snapshot() } }, async (box) => assert.equal(await sh(box, "cat /in/file"), "cached\n"));
    const all = await (await Drive.list({ ...account, limit: 1 })).toArray();
    assert.deepEqual(all.map((d) => d.name), ["copy", "cache"]);
    await Promise.all(all.map((d) => d.delete()));
  });

  // The Go test injects these sandboxes' faults.
  test("gets over a 429, a 5xx and a cut stream", () =>
    within({ name: "faulty" }, async (box) => {
      assert.equal(await sh(box, "seq 3"), "1\n2\n3\n");
    }));

  test("runs a command twice whose answer was dropped", () =>
    within({ name: "dropped" }, async (box) => {
      await box.runCommand({ cmd: "sh", args: ["-c", "echo ran >>file"], detached: true });
      await sh(box, 'timeout 60 sh -c \'until [ "$(grep -c ran file)" = 2 ]; do sleep 0.01; done\'');
    }));

  test("goes on with an empty disk when its VM is replaced", () =>
    within({ name: "replaced" }, async (box) => {
      await sh(box, "touch file");
      assert.equal(await sh(box, "ls"), "");
    }));
});
