// Makes each call of the official E2B client, and fails at the first that is not as documented.
// Arguments: the node_modules folder, and "kvm" if the engine saves memory.
import assert from "node:assert/strict";
import http from "node:http";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const e2b = createRequire(`${process.argv[2]}/`)("e2b");
const { Sandbox } = e2b;
const slow = { requestTimeoutMs: 900000 };
const run = async (box, line, options) =>
  (await box.commands.run(line, { timeoutMs: 0, ...options })).stdout;
const rejects = (promise, type, text = /./) =>
  assert.rejects(promise, (error) => (error instanceof type && text.test(error.message))
    || assert.fail(error));
async function until(condition) {
  while (!(await condition())) await sleep(50);
}

const box = await Sandbox.create({ ...slow, timeoutMs: 1800000, envs: { A: "1", B: "1" },
  metadata: { "team name": "a&b=c %é" } });

async function commands() {
  assert.equal(await run(box, "echo $A$B; pwd", { envs: { B: "2" }, cwd: "/tmp" }), "12\n/tmp\n");
  assert.equal(await run(box, "id -u", { user: "user" }) + await run(box, "id -u", { user: "root" }),
    "1000\n0\n");
  await assert.rejects(run(box, "echo out; echo é >&2; exit 3"),
    { exitCode: 3, stdout: "out\n", stderr: "é\n", name: "CommandExitError" });
  assert.equal((await run(box, "head -c 1000000 /dev/zero")).length, 1000000);
  await rejects(run(box, "sleep 99", { timeoutMs: 1500 }), e2b.TimeoutError);
  await rejects(run(box, "true", { cwd: "/missing" }), e2b.InvalidArgumentError);
  await rejects(run(box, "true", { user: "other" }), e2b.InvalidArgumentError);

  let heard = "";
  const listen = { timeoutMs: 0, onStdout: (text) => { heard += text; } };
  const first = await box.commands.run("cat", { ...listen, background: true, stdin: true });
  await box.commands.sendStdin(first.pid, "one\n");
  await until(() => heard === "one\n");
  await first.disconnect();
  assert.deepEqual((await box.commands.list()).find((item) => item.pid === first.pid).args,
    ["-l", "-c", "cat"]);
  const second = await box.commands.connect(first.pid, listen);
  if (box.commands.streamInput) {
    const input = box.commands.streamInput(first.pid);
    await input.send("two\n");
    await input.close();
    await box.commands.closeStdin(first.pid);
    assert.equal((await second.wait()).stdout, "two\n");
  }
  const sleeper = await box.commands.run("sleep 999", { background: true, timeoutMs: 0 });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), { exitCode: 137 });
  assert.equal(await box.commands.kill(sleeper.pid), false);
  await rejects(box.commands.connect(sleeper.pid), e2b.NotFoundError);

  let screen = "";
  const terminal = await box.pty.create({ cols: 80, rows: 24, timeoutMs: 0,
    onData: (data) => { screen += Buffer.from(data); } });
  await box.pty.resize(terminal.pid, { cols: 111, rows: 33 });
  await box.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(screen, /33 111/);
}

async function files() {
  assert.equal((await box.files.write("a/é b.txt", "text")).path, "/home/guest/a/é b.txt");
  assert.equal(await box.files.read("/home/user/a/é b.txt"), "text");
  const bytes = new Uint8Array(3000000).map((_, index) => [13, 10, 45, 45, index][index % 5]);
  const written = await box.files.write([{ path: "~/a/b/bytes", data: bytes.buffer },
    { path: "a/empty", data: "" }, { path: "a/last", data: "last" }]);
  assert.deepEqual(written.map((item) => item.name), ["bytes", "empty", "last"]);
  assert.equal(await box.files.read("a/empty"), "");
  await box.files.write("streamed", new Blob([bytes]).stream(), { gzip: true });
  for (const path of ["a/b/bytes", "streamed"]) {
    const stream = await box.files.read(path, { format: "stream" });
    assert.ok(Buffer.from(await new Response(stream).arrayBuffer()).equals(bytes));
  }
  assert.deepEqual((await box.files.list("a", { depth: 2 })).map((item) => item.name + item.type),
    ["bdir", "bytesfile", "emptyfile", "lastfile", "é b.txtfile"]);
  const { size, mode, permissions, owner, modifiedTime } = await box.files.getInfo("a/last");
  assert.deepEqual([size, mode, permissions, owner], [4, 0o644, "-rw-r--r--", "user"]);
  assert.ok(Math.abs(modifiedTime - Date.now()) < 3600000);
  assert.deepEqual([await box.files.makeDir("c/d"), await box.files.makeDir("c/d")], [true, false]);

  const events = [];
  const watcher = await box.files.watchDir("c", (event) => events.push(`${event.type} ${event.name}`),
    { recursive: true, timeoutMs: 0 });
  assert.equal((await box.files.rename("a/last", "c/d/moved")).name, "moved");
  await box.files.write("c/d/moved", "again");
  await box.files.remove("c/d");
  await until(() => events.includes("remove d"));
  assert.deepEqual([...new Set(events)],
    ["create d/moved", "write d/moved", "remove d/moved", "remove d"]);
  await watcher.stop();
  assert.equal(await box.files.exists("c/d"), false);
  for (const call of ["read", "list", "getInfo"])
    await rejects(box.files[call]("missing"), e2b.FileNotFoundError ?? e2b.NotFoundError);
  await rejects(box.files.read("a"), e2b.InvalidArgumentError, /folder/);
  await rejects(box.files.write("/etc/file", bytes.buffer), e2b.SandboxError, /Permission denied/);
  await box.files.write("/etc/file", "", { user: "root" });
}

async function port() {
  await box.commands.run("busybox httpd -p 8000 -h a", { timeoutMs: 0 });
  const ask = (number, headers) => new Promise((resolve) => http.get(
    `${process.env.E2B_API_URL}/b/bytes`, { headers: { host: box.getHost(number), ...headers } },
    async (reply) => resolve([reply.statusCode, Buffer.concat(await reply.toArray()).length])));
  const token = { "e2b-traffic-access-token": box.trafficAccessToken ?? "" };
  assert.equal((await ask(8000))[0], 401);
  if (!box.trafficAccessToken) return;
  assert.deepEqual(await ask(8000, token), [200, 3000000]);
  assert.equal((await ask(8001, token))[0], 403);
}

async function sandboxes() {
  const other = await Sandbox.create({ ...slow, timeoutMs: 1800000 });
  const pages = Sandbox.list({ limit: 1 }), ids = [];
  while (pages.hasNext) ids.push((await pages.nextItems()).map((item) => item.sandboxId));
  assert.deepEqual(ids, [[other.sandboxId], [box.sandboxId]]);
  const found = await Sandbox.list({ query: { metadata: { "team name": "a&b=c %é" } } }).nextItems();
  assert.deepEqual(found.map((item) => item.sandboxId), [box.sandboxId]);
  const info = await box.getInfo(), [metrics] = await box.getMetrics();
  assert.deepEqual([info.state, info.templateId, info.memoryMB], ["running", "base", 256]);
  assert.ok(metrics.memUsed > 0 && metrics.memUsed < metrics.memTotal && metrics.diskUsed > 0);
  await other.setTimeout(1000);
  await until(async () => !(await other.isRunning()));
  await rejects(run(other, "true"), e2b.SandboxNotRunningError ?? e2b.NotFoundError);
  await rejects(Sandbox.connect(other.sandboxId), e2b.NotFoundError);
  await rejects(Sandbox.create("missing"), e2b.SandboxError, /no template/);
  await rejects(Sandbox.create({ apiKey: "e2b_" + "0".repeat(40) }), e2b.AuthenticationError);

  await run(box, "echo memory >/dev/shm/file");
  assert.deepEqual([await box.betaPause(slow), await box.betaPause()], [true, false]);
  assert.equal((await Sandbox.list({ query: { state: ["paused"] } }).nextItems()).length, 1);
  const resumed = await Sandbox.connect(box.sandboxId, { ...slow, timeoutMs: 1800000 });
  assert.equal(await run(resumed, "echo $A; cat a/é*; ls /dev/shm"),
    process.argv[3] === "kvm" ? "1\ntextfile\n" : "1\ntext");
}

async function snapshots() {
  const { snapshotId } = await box.createSnapshot({ ...slow, name: "ready" });
  assert.deepEqual(await box.listSnapshots().nextItems(), [{ snapshotId, names: ["ready"] }]);
  const [fork] = await box.fork({ ...slow, timeoutMs: 900000 });
  await fork.files.remove("streamed");
  for (const copy of [await Sandbox.create("ready", slow), fork]) {
    assert.equal(await copy.files.exists("streamed"), copy !== fork);
    assert.equal(await run(copy, "echo $A; cat a/é*"), "1\ntext");
    await copy.kill();
  }
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot("ready")],
    [true, false]);
  await rejects(Sandbox.create({ lifecycle: { onTimeout: "pause" } }), e2b.SandboxError, /autoPause/);
  await rejects(box.updateNetwork({}), e2b.SandboxError, /does not support/);
}

for (const part of [commands, files, port, sandboxes, ...(box.fork ? [snapshots] : [])]) {
  await part();
  console.log(part.name);
}
const waiting = await box.commands.run("sleep 999", { background: true, timeoutMs: 0 });
await box.kill();
await rejects(waiting.wait(), e2b.TimeoutError);
assert.equal(await Sandbox.kill(box.sandboxId), false);
process.exit(); // an old client leaves its timers running
