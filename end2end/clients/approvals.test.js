// A plain `agent add` in front of the real filesystem server: reads pass, and writes wait for a person.

import assert from "node:assert/strict";
import { createHmac, createPublicKey, verify } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startGateway } from "../gateway.mjs";
import { clients } from "./clients.js";

const FILESYSTEM = join(import.meta.dirname, "node_modules/.bin/mcp-server-filesystem");

let gateway, work, token;

describe("with a plain `agent add`", () => {
  before(async () => {
    gateway = await startGateway();
    work = join(gateway.folder, "work");
    mkdirSync(work);
    writeFileSync(join(work, "notes.txt"), "Buy milk");
    const mcpServers = { files: { command: "node", args: [FILESYSTEM, work] } };
    await gateway.cli("import", gateway.save("claude_desktop_config.json", { mcpServers }));
    await gateway.cli("agent", "add", "writer");
    token = await gateway.cli("agent", "token", "writer");
  });

  after(() => gateway?.stop());

  for (const { name, connect } of clients) {
    test(`${name}: a read passes, a write waits, the CLI approves, and the same call returns`, async (t) => {
      const client = await connect(gateway.url, token);
      t.after(() => client.close());
      const read = await client.call("files__read_text_file", { path: join(work, "notes.txt") });
      assert.equal(read.content[0].text, "Buy milk");

      const args = { path: join(work, `${name}.txt`), content: "Bought" };
      const writing = client.call("files__write_file", args);
      const request = await pendingRequest();
      assert.deepEqual([request.tool, request.arguments], ["files/write_file", args]);
      assert.equal(existsSync(args.path), false);

      await gateway.cli("approvals", "approve", request.id);
      const result = await writing;
      assert.match(result.content[0].text, /^Successfully wrote/);
      assert.ok(result.progress.length > 0, "the client saw no progress while it waited");
      assert.equal(readFileSync(args.path, "utf8"), "Bought");
      const run = (await json("audit", "tail")).filter((entry) => entry.run_id === request.run_id);
      assert.deepEqual(
        run.sort((one, other) => one.id - other.id).map((entry) => entry.action),
        ["approval.request", "approval.approve", "approval.execute", "tool.run.success"],
      );
    });

    test(`${name}: a write that was cancelled while it waited does not run when approved`, async (t) => {
      const client = await connect(gateway.url, token);
      t.after(() => client.close());
      const args = { path: join(work, `${name}-cancelled.txt`), content: "Later" };
      assert.deepEqual(await client.call("files__write_file", args, { cancelOnProgress: true }), { cancelled: true });
      const { id } = await pendingRequest();
      await gateway.cli("approvals", "approve", id);
      assert.equal((await json("approvals", "list", "--all")).find((it) => it.id === id).status, "approved");
      assert.equal(existsSync(args.path), false);

      // A shared result has a second block, which says so.
      assert.equal((await client.call("files__write_file", args)).content.length, 1);
      assert.equal((await client.call("files__write_file", args)).content.length, 2);
    });
  }

  for (const [format, secret, key] of [
    ["json", "a plain secret", "a plain secret"],
    ["slack", `whsec_${btoa("a Standard Webhooks secret")}`, "a Standard Webhooks secret"],
  ]) {
    test(`the ${format} webhook and the receipt are signed as the manual says`, async (t) => {
      const inbox = createServer(async (request, response) => {
        inbox.emit("message", request.headers, await text(request));
        response.end();
      });
      await once(inbox.listen(0, "127.0.0.1"), "listening");
      t.after(() => inbox.close().closeAllConnections());
      const webhook = { url: `http://127.0.0.1:${inbox.address().port}/`, format, secret };
      await gateway.cli("apply", gateway.save("webhook.yaml", { webhook }));

      const arrival = once(inbox, "message", { signal: AbortSignal.timeout(10_000) });
      const args = JSON.stringify({ path: join(work, format), content: "" });
      await assert.rejects(gateway.cli("call", "files/write_file", args, "--agent", "writer"), /Nothing ran/);
      const [[headers, body], request] = [await arrival, await pendingRequest()];
      assert.equal(headers["webhook-id"], request.id);
      assert.ok(body.includes(request.url), body);
      const signed = `${request.id}.${headers["webhook-timestamp"]}.${body}`;
      const { v1, v1a } = Object.fromEntries(headers["webhook-signature"].split(" ").map((it) => it.split(",")));
      assert.equal(v1, createHmac("sha256", key).update(signed).digest("base64"));
      assert.ok(await isSigned(signed, Buffer.from(v1a, "base64")));

      await gateway.cli("approvals", "reject", request.id, "--comment", 'Not "now", Zoë');
      const { statement, signature } = JSON.parse(await gateway.cli("approvals", "receipt", request.id));
      assert.ok(await isSigned(`gatehouse receipt 1 ${JSON.stringify(statement)}`, Buffer.from(signature, "hex")));
    });
  }
});

async function json(...command) {
  return JSON.parse(await gateway.cli(...command, "--json"));
}

async function pendingRequest() {
  for (const deadline = Date.now() + 10_000; ; await sleep(20)) {
    const [request] = await json("approvals", "list");
    if (request) return request;
    assert.ok(Date.now() < deadline, "no request is pending");
  }
}

/** By the key that also signs checkpoints. */
async function isSigned(message, signature) {
  const x = Buffer.from(JSON.parse(await gateway.cli("audit", "checkpoint")).public_key, "hex").toString("base64url");
  const key = createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x }, format: "jwk" });
  return verify(null, Buffer.from(message), key, signature);
}
