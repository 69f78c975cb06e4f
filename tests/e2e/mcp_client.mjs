// Drives `scant mcp` with an official client, and prints what it saw as JSON.
// Arguments: the node_modules folder, the client's package, and then the server's command.
import { createRequire } from "node:module";

const [modules, name, command, ...args] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const stateless = name.endsWith("/client");
const { Client } = require(stateless ? name : `${name}/client/index.js`);
const { StdioClientTransport } = require(stateless ? `${name}/stdio` : `${name}/client/stdio.js`);

const client = new Client({ name: "test", version: "1" },
  stateless ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {});
const seen = { errors: [] };
client.onerror = (error) => seen.errors.push(String(error));
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

function call(tool, parameters, options) {
  const request = { name: tool, arguments: parameters };
  const all = { timeout: 300000, ...options };
  return stateless ? client.callTool(request, all) : client.callTool(request, undefined, all);
}

const test = { argv: ["python3", "-B", "-m", "unittest"] };
seen.tools = (await client.listTools()).tools;
seen.reach = await call("reach", {});
seen.shell = await call("run", { argv: ["sh", "-c", "true"] });
seen.failing = await call("run", test);
seen.list = await call("list_files", {});
seen.search = await call("search", { pattern: "def mean", glob: "*.py" });
seen.read = await call("read_file", { path: "stats.py" });
seen.edit = await call("edit_file", { path: "stats.py", old_text: " + 1", new_text: "" });
seen.write = await call("write_file", { path: "notes/fix.txt", content: "off by one\n" });
seen.passing = await call("run", test);
seen.diff = await call("diff", {});

seen.snapshot = await call("snapshot", { name: "fixed" });
const [fork] = (await call("fork", {})).structuredContent.forks;
await call("write_file", { path: "notes/fix.txt", content: "in the fork\n", fork });
seen.forked = await call("diff", { fork });
seen.ended = await call("end_fork", { fork });
await call("write_file", { path: "stats.py", content: "spoiled" });
seen.rollback = await call("rollback", { name: "fixed" });
seen.back = await call("diff", {});

const abort = new AbortController();
seen.cancelled = await call("run", { argv: ["python3", "-c", "import signal; signal.pause()"] },
  { signal: abort.signal, onprogress: (progress) => { seen.progress = progress; abort.abort(); } })
  .then(() => false, () => true);
seen.oversized = await call("write_file", { path: "big", content: "x".repeat(16 << 20) })
  .catch((error) => error.code);

seen.reset = await call("reset", {});
seen.fresh = await call("read_file", { path: "stats.py" });
await client.close();
console.log(JSON.stringify(seen));
