// Each official client uses real servers through Gatehouse, which imported them from a Claude Desktop file.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { MCP_TINY_IMAGE } from "@modelcontextprotocol/server-everything/dist/tools/get-tiny-image.js";
import { run, startGateway, startServer } from "../gateway.mjs";
import { clients } from "./clients.js";
import { startModernServer } from "./modern-server.js";

const here = (path) => join(import.meta.dirname, path);
const EVERYTHING = here("node_modules/.bin/mcp-server-everything");
const SLOW = "trigger-long-running-operation";
const ALLOWED = [
  "files/read_text_file",
  "git/git_add",
  "git/git_commit",
  "modern/locate",
  "modern/wait",
  ...["everything", "remote"].flatMap((server) =>
    ["get-tiny-image", "get-structured-content", SLOW].map((tool) => `${server}/${tool}`),
  ),
];

let gateway, remote, modern, work;

describe("through Gatehouse", () => {
  before(async () => {
    gateway = await startGateway();
    modern = await startModernServer();
    remote = await startServer(process.execPath, ["--import", here("loopback.js"), EVERYTHING, "streamableHttp"], {});
    work = join(gateway.folder, "work");
    mkdirSync(join(work, "out"), { recursive: true });
    await git("init");
    await git("commit", "--allow-empty", "--message", "Begin");

    const mcpServers = {
      files: { command: "node", args: [here("node_modules/.bin/mcp-server-filesystem"), work] },
      everything: { command: "node", args: [EVERYTHING, "stdio"] },
      git: { command: here(".venv/bin/mcp-server-git"), args: ["--repository", work] },
    };
    await gateway.cli("import", gateway.save("claude_desktop_config.json", { mcpServers }));

    // Claude Desktop's file has no form for an HTTP server.
    const connections = { remote: { url: `${remote.url}/mcp` }, modern: { url: `${modern.url}/mcp` } };
    const agents = Object.fromEntries(clients.map(({ name }) => [name, {}]));
    const rules = [{ effect: "allow", tool: "files/write_file", args: { path: { under: join(work, "out") } } }];
    const policies = { writers: { agents: Object.keys(agents), allow: ALLOWED, deny: ["git/git_reset"], rules } };
    await gateway.cli("apply", gateway.save("gatehouse.yaml", { connections, agents, policies }));
  });

  after(async () => {
    await gateway?.stop();
    await remote?.stop();
    modern?.stop();
  });

  test("every server is up, in its own revision", async () => {
    const connections = JSON.parse(await gateway.cli("connection", "list", "--json"));
    assert.deepEqual(Object.fromEntries(connections.map((it) => [it.name, it.problem ?? it.protocol])), {
      files: "2025-11-25",
      everything: "2025-11-25",
      remote: "2025-11-25",
      git: "2026-07-28",
      modern: "2026-07-28",
    });
  });

  for (const client of clients) describe(client.name, () => stories(client));

  test("the audit log verifies, also offline against a checkpoint", async () => {
    await gateway.cli("audit", "verify");
    const [chain, checkpoint] = ["chain.jsonl", "checkpoint.json"].map((name) => join(gateway.folder, name));
    writeFileSync(checkpoint, await gateway.cli("audit", "checkpoint"));
    await gateway.cli("audit", "export", "--output", chain);
    await gateway.cli("audit", "verify", chain, "--checkpoint", checkpoint);

    writeFileSync(chain, readFileSync(chain, "utf8").replace("files/write_file", "files/write_fake"));
    await assert.rejects(gateway.cli("audit", "verify", chain, "--checkpoint", checkpoint));
  });
});

function stories({ name: agent, revision, connect }) {
  let client;
  before(async () => (client = await connect(gateway.url, await gateway.cli("agent", "token", agent))));
  after(() => client?.close());

  async function succeed(tool, args) {
    const result = await client.call(tool, args);
    assert.ok(result.content && !result.isError, JSON.stringify(result));
    return result;
  }

  test(`speaks ${revision}`, () => assert.equal(client.revision, revision));

  test("the list holds only what is allowed", async () => {
    const expected = [...ALLOWED, "files/write_file"].map((tool) => tool.replace("/", "__"));
    assert.deepEqual((await client.list()).map((tool) => tool.name).sort(), expected.sort());
  });

  test("a write inside the allowed folder lands on disk", async () => {
    const [path, content] = [join(work, "out", `${agent}.txt`), `Grüße from ${agent} 🏰\n`];
    await succeed("files__write_file", { path, content });
    assert.equal(readFileSync(path, "utf8"), content);
    assert.equal((await succeed("files__read_text_file", { path })).content[0].text, content);
    await audited(agent, "files/write_file", "tool.run.success");
  });

  test("a write to out/../secret does not, and the denial names the rule", async () => {
    const result = await client.call("files__write_file", { path: `${work}/out/../secret`, content: "stolen" });
    assert.equal(result.isError, true, JSON.stringify(result));
    for (const part of ["writers", "files/write_file", join(work, "out")]) {
      assert.ok(result.content[0].text.includes(part), `no ${part} in: ${result.content[0].text}`);
    }
    assert.equal(existsSync(join(work, "secret")), false);
    await audited(agent, "files/write_file", "tool.run.denied");
  });

  test("a tool that is not listed cannot be called", async () => {
    const result = await client.call("files__create_directory", { path: join(work, "out/new") });
    assert.equal(result.isError, true, JSON.stringify(result));
    assert.equal(existsSync(join(work, "out/new")), false);
    assert.equal((await client.call("files__no_such_tool", {})).code, -32602);
  });

  test("a git commit lands", async () => {
    writeFileSync(join(work, `${agent}.md`), agent);
    await succeed("git__git_add", { repo_path: work, files: [`${agent}.md`] });
    await succeed("git__git_commit", { repo_path: work, message: `Add ${agent}` });
    assert.equal(await git("show", "--format=%s", "--name-only"), `Add ${agent}\n\n${agent}.md\n`);
    await audited(agent, "git/git_commit", "tool.run.success");
  });

  for (const server of ["everything", "remote"]) {
    test(`${server}: images and structured content arrive`, async () => {
      const { content } = await succeed(`${server}__get-tiny-image`, {});
      assert.deepEqual(content[1], { type: "image", mimeType: "image/png", data: MCP_TINY_IMAGE });
      const weather = await succeed(`${server}__get-structured-content`, { location: "Chicago" });
      assert.deepEqual(weather.structuredContent, JSON.parse(weather.content[0].text));
    });

    test(`${server}: progress arrives`, async () => {
      const { progress } = await succeed(`${server}__${SLOW}`, { duration: 0.45, steps: 3 });
      // The SDKs drop a frame that they read together with the result, as the last may be.
      assert.deepEqual(progress.slice(0, 2), [1, 2]);
    });

    test(`${server}: a call can be cancelled`, async () => {
      const result = await client.call(`${server}__${SLOW}`, { duration: 20, steps: 200 }, { cancelOnProgress: true });
      assert.deepEqual(result, { cancelled: true });
      await audited(agent, `${server}/${SLOW}`, "tool.run.cancelled");
    });
  }

  test("a 2026-07-28 server gets its x-mcp-header argument as a header, and no token", async () => {
    for (const [zone, header] of [
      ["west", "west"],
      ["Zürich", "=?base64?WsO8cmljaA==?="],
    ]) {
      const { structuredContent } = await succeed("modern__locate", { zone });
      assert.deepEqual(structuredContent, { zone, header, authorization: null });
    }
  });

  test("a cancellation reaches a 2026-07-28 server", async () => {
    await Promise.all([
      once(modern.events, "cancelled", { signal: AbortSignal.timeout(10_000) }),
      client.call("modern__wait", {}, { cancelOnProgress: true }),
    ]);
  });
}

/** Waits for an entry, since a cancelled call's is written after its client has moved on. */
async function audited(agent, target, action) {
  for (const deadline = Date.now() + 10_000; ; await sleep(100)) {
    const entries = JSON.parse(await gateway.cli("audit", "tail", "--json"));
    const seen = entries.filter((it) => it.subject.includes(agent) && it.target === target).map((it) => it.action);
    if (seen.includes(action)) return;
    assert.ok(Date.now() < deadline, `no ${action} of ${target} by ${agent}, only [${seen}]`);
  }
}

async function git(...args) {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"];
  return (await run("git", [...identity, ...args], { cwd: work, env: { PATH: process.env.PATH } })).stdout;
}
