// Load with upstreams that die, hang and never stop, and clients that are too large or too slow.
// SOAK_SECONDS=600 makes it the long test.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { clientOf } from "./support/client.mjs";
import { gateway, until } from "./support/processes.mjs";
import { startUpstream } from "./support/upstream.mjs";

const SECONDS = Number(process.env.SOAK_SECONDS ?? 20);
const MEMORY_CAP_MIB = 512;

function usage(pid) {
  const read = (name) => readFileSync(`/proc/${pid}/${name}`, "utf8");
  const mebibytes = (field) => Math.round(read("status").match(new RegExp(`${field}:\\s*(\\d+)`))[1] / 1024);
  const isChild = (other) => {
    try {
      return readFileSync(`/proc/${other}/stat`, "utf8").split(") ").at(-1).split(" ")[1] === String(pid);
    } catch {
      return false;
    }
  };
  const children = readdirSync("/proc").filter((name) => /^\d+$/.test(name) && isChild(name)).length;
  return { memory: mebibytes("VmRSS"), peak: mebibytes("VmHWM"), files: readdirSync(`/proc/${pid}/fd`).length, children };
}

describe("a bad day", () => {
  let house, crm, token, bot, slowRequests;

  /** Sends `opening`, then `drip` twice a second, and gives the answer once the gateway hangs up. */
  async function overSocket(opening, drip = "") {
    const socket = connect(house.port, "127.0.0.1");
    let answer = "";
    socket.on("data", (text) => (answer += text)).on("error", () => {}).write(opening);
    const dripping = setInterval(() => socket.write(drip), 500);
    await new Promise((resolve) => socket.on("close", resolve));
    clearInterval(dripping);
    return answer;
  }
  const head = (more) => `POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer ${token}\r\n${more}`;

  before(async () => {
    [crm, house] = [await startUpstream(), await (await gateway()).start()];
    const stdio = { command: process.execPath, args: [join(import.meta.dirname, "support/upstream.mjs")] };
    const connections = {
      good: { url: crm.url },
      bad: { url: crm.url, timeout_seconds: 1 },
      child: { ...stdio, timeout_seconds: 1 },
      pipe: stdio,
      river: { url: crm.url, timeout_seconds: 120 },
    };
    const agents = { bot: { calls_per_minute: 1e6, concurrent_calls: 200 } };
    await house.admin.post("/apply", { connections, agents, policies: { open: { allow: ["*"] } } });
    token = await house.token("bot");
    bot = clientOf(house.url, token);
    // Their half minute passes during the tests before theirs.
    const slow = [overSocket(""), overSocket(head("x-slow: "), "x"), overSocket(head("content-length: 9999\r\n\r\n"), " ")];
    slowRequests = Promise.all(slow);
  });

  after(async () => (crm.stop(), house.stop()));

  test("memory, descriptors and children stay flat, and a good upstream's calls all succeed", async (t) => {
    const tools = [...Array(4).fill("good__echo"), "child__echo", ...["bad", "child"].flatMap((it) => [`${it}__hang`, `${it}__die`])];
    const [outcomes, samples, end] = [{}, [], Date.now() + SECONDS * 1000];
    const workers = tools.map(async (tool) => {
      while (Date.now() < end) {
        const pause = sleep(tool === "child__die" ? 3000 : 10);
        const seen = `${tool} ${(await bot.call(tool)).outcome}`;
        outcomes[seen] = (outcomes[seen] ?? 0) + 1;
        await pause;
      }
    });
    while (Date.now() < end) await sleep(500).then(() => samples.push(usage(house.process.pid)));
    await Promise.all(workers);

    const most = (quarter, figure) => {
      const part = samples.slice((samples.length * (quarter - 1)) / 4, (samples.length * quarter) / 4);
      return Math.max(...part.map((sample) => sample[figure]));
    };
    for (const [figure, slack] of Object.entries({ memory: 24, files: 12, children: 2 })) {
      t.diagnostic(`${figure} in each quarter: ${[1, 2, 3, 4].map((quarter) => most(quarter, figure))}`);
      assert.ok(most(4, figure) <= most(2, figure) + slack, `${figure} grows`);
    }
    t.diagnostic(JSON.stringify(outcomes));
    assert.deepEqual(Object.keys(outcomes).filter((seen) => seen.startsWith("good")), ["good__echo ok"]);
    assert.ok(outcomes["bad__hang timeout"] && outcomes["child__die outcome_unknown"] && outcomes["child__echo ok"]);
  });

  test(`endless answers and oversized requests are refused within ${MEMORY_CAP_MIB} MiB`, async (t) => {
    const floods = [...Array(48).fill("river__flood"), ...Array(4).fill("river__flood_events"), "pipe__flood"];
    const outcomes = await Promise.all(floods.map(async (tool) => (await bot.call(tool)).outcome));
    assert.deepEqual(new Set(outcomes), new Set(["outcome_unknown"]));
    t.diagnostic(`peak memory under endless answers: ${usage(house.process.pid).peak} MiB`);

    const chunked = `${head("transfer-encoding: chunked\r\n\r\n")}${(1 << 25).toString(16)}\r\n`;
    const oversized = Buffer.concat([Buffer.from(chunked), Buffer.alloc(1 << 25, "[")]);
    await Promise.all(Array.from({ length: 48 }, () => overSocket(oversized)));
    assert.doesNotMatch(await overSocket(head(`x-large: ${"x".repeat(1 << 20)}\r\n\r\n`)), /^HTTP.... (?!431)/);

    await until("calls pass again", async () => (await bot.call("pipe__echo")).outcome === "ok");
    const { peak } = usage(house.process.pid);
    t.diagnostic(`peak memory: ${peak} MiB`);
    assert.ok(peak < MEMORY_CAP_MIB, `${peak} MiB`);
  });

  test("a request that stalls or drips is ended", { timeout: 60_000 }, async () => {
    const [silent, inTheHead, inTheBody] = await slowRequests;
    assert.deepEqual([silent, inTheHead], ["", ""]);
    assert.match(inTheBody, /^HTTP.... 408/);
  });
});
