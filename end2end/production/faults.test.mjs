// `kill -9` at random moments under calls, approvals, plan runs and changes. ROUNDS=200 makes it the long test.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { run } from "../gateway.mjs";
import { clientOf, plan } from "./support/client.mjs";
import { gateway, startBalancer, startPostgres, until } from "./support/processes.mjs";
import { startUpstream } from "./support/upstream.mjs";

const ROUNDS = Number(process.env.ROUNDS ?? 6);
const OUTCOMES = ["success", "failed", "cancelled", "unknown"].map((ending) => `tool.run.${ending}`);
const SETTINGS = { GATEHOUSE_HOLD_SECONDS: "0" };

async function furnish(house, crm) {
  const [agents, policies] = [{ bot: { calls_per_minute: 1e6 } }, { open: { allow: ["*"], approve: ["gated"] } }];
  await house.admin.post("/apply", { connections: { crm: { url: crm.url } }, agents, policies });
  await house.admin.post("/plans", plan("job", ["echo", "echo"]));
  return clientOf(house.url, await house.token("bot"));
}

/** Works until it is stopped, and gives what the gateway has acknowledged. */
function startLoad(admin, bot) {
  const acknowledged = { calls: [], approvals: [], runs: [], changes: [] };
  let [next, isOver] = [0, false];
  const call = async (id) => (await bot.call("crm__echo", { id })).outcome === "ok" && acknowledged.calls.push(id);
  async function ask(id) {
    const { approval } = await bot.call("crm__gated", { id });
    await admin.post(`/v1/approvals/${approval}/approve`);
    acknowledged.approvals.push(approval);
    // As a client does, through whatever happens meanwhile.
    for (let repeat = 0; repeat < 5; repeat++) {
      if (await bot.call("crm__gated", { id }).then(({ outcome }) => outcome === "ok", () => false)) break;
      await sleep(200);
    }
  }
  const startRun = async (id) => acknowledged.runs.push((await admin.post("/plan-runs", { plan: "job", input: { id } })).id);
  const change = async (id) => acknowledged.changes.push((await admin.post("/keys", { name: id, role: "viewer" })).id);
  const jobs = [...Array(4).fill([call, 20]), [ask, 50], [startRun, 150], [change, 200]];
  const workers = jobs.map(async ([job, pause]) => {
    while (!isOver) await Promise.all([job(`n${next++}`).catch(() => {}), sleep(pause)]);
  });
  return async () => ((isOver = true), await Promise.all(workers), acknowledged);
}

async function killAndStart(house) {
  await house.stop();
  if (Math.random() < 0.2) {
    house.launch();
    await sleep(Math.random() * 150);
    await house.stop();
  }
  await house.start();
}

async function judge(t, house, crm, acknowledged) {
  const isOpen = ({ status }) => ["queued", "running"].includes(status);
  await until("every run has ended", async () => !(await house.admin.all("/plan-runs")).some(isOpen));
  const isRunning = async () => (await house.admin.get("/runs?status=running")).results.length > 0;
  await until("every call has its outcome", async () => !(await isRunning()));

  const calls = new Map();
  for (const { run_id, action, payload } of await house.chain()) {
    if (["tool.run", "approval.request"].includes(action)) calls.set(run_id, { id: payload.arguments.id, sent: 0, outcomes: [] });
    if (["tool.run", "approval.execute"].includes(action)) calls.get(run_id).sent++;
    if (OUTCOMES.includes(action)) calls.get(run_id).outcomes.push(action);
  }
  const recorded = [...calls.values()].filter(({ sent }) => sent > 0);
  const lacking = (ids, among) => ((known) => ids.filter((id) => !known.has(id)))(new Set(among));
  const idsAt = async (path, holds = () => true) => (await house.admin.all(path)).filter(holds).map(({ id }) => id);
  const seen = new Set();
  assert.deepEqual(
    {
      withoutEntry: lacking(crm.received, recorded.map(({ id }) => id)),
      sentTwice: crm.received.filter((id) => seen.has(id) || !seen.add(id)),
      withoutOneOutcome: recorded.filter(({ sent, outcomes }) => sent !== 1 || outcomes.length !== 1),
      neverArrived: lacking(acknowledged.calls, crm.received),
      lostApprovals: lacking(acknowledged.approvals, await idsAt("/v1/approvals", ({ status }) => status !== "pending")),
      lostRuns: lacking(acknowledged.runs, await idsAt("/plan-runs", ({ status }) => status === "succeeded")),
      lostChanges: lacking(acknowledged.changes, await idsAt("/keys")),
    },
    { withoutEntry: [], sentTwice: [], withoutOneOutcome: [], neverArrived: [], lostApprovals: [], lostRuns: [], lostChanges: [] },
  );
  const counts = Object.entries(acknowledged).map(([kind, ids]) => [kind, ids.length]);
  assert.deepEqual(counts.filter(([, count]) => count === 0), []);
  const unknown = recorded.filter(({ outcomes }) => outcomes[0] === "tool.run.unknown").length;
  t.diagnostic(JSON.stringify({ received: crm.received.length, unknown, acknowledged: Object.fromEntries(counts) }));
}

describe("faults", { concurrency: true }, () => {
  async function setUp(t, settings, count = 1) {
    const crm = await startUpstream();
    const houses = await Promise.all(Array.from({ length: count }, async () => (await gateway(settings)).start()));
    t.after(() => (crm.stop(), Promise.all(houses.map((house) => house.stop()))));
    return { crm, houses, bot: await furnish(houses[0], crm) };
  }

  async function inRounds(admin, bot, fault) {
    const stopLoad = startLoad(admin, bot);
    try {
      for (let round = 1; round <= ROUNDS; round++) await sleep(100 + Math.random() * 900).then(() => fault(round));
      await sleep(2000);
    } catch (error) {
      throw (await stopLoad(), error);
    }
    return stopLoad();
  }

  test(`${ROUNDS} kills on SQLite`, async (t) => {
    const { crm, houses: [house], bot } = await setUp(t, SETTINGS);
    await judge(t, house, crm, await inRounds(house.admin, bot, () => killAndStart(house)));
  });

  test(`${ROUNDS} kills among two replicas, and a crash of PostgreSQL at every fifth`, async (t) => {
    const postgres = await startPostgres();
    t.after(postgres.stop);
    const { crm, houses, bot } = await setUp(t, { ...SETTINGS, DATABASE_URL: postgres.url }, 2);
    const balancer = await startBalancer(houses);
    t.after(balancer.stop);
    const acknowledged = await inRounds(houses[0].admin.at(balancer.url), bot.at(balancer.url), async (round) => {
      if (round % 5 === 0) await postgres.crash().then(() => sleep(Math.random() * 1500));
      await killAndStart(houses[Math.floor(Math.random() * 2)]);
    });
    await judge(t, houses[0], crm, acknowledged);
  });

  test("a full disk refuses calls, and they go on once there is room", async (t) => {
    const { crm, houses: [house], bot } = await setUp(t, SETTINGS);
    const limitFiles = (bytes) => run("prlimit", [`--pid=${house.process.pid}`, `--fsize=${bytes}:`]);
    const stopLoad = startLoad(house.admin, bot);
    t.after(stopLoad);
    await until("calls arrive", () => crm.received.length > 20);
    await limitFiles(0);
    assert.equal((await bot.call("crm__echo", { id: "full" })).outcome, "audit_unavailable");
    assert.equal(await house.isReady(), false);
    await sleep(1500);
    await limitFiles("unlimited");
    await until("it is ready", house.isReady);
    assert.equal((await bot.call("crm__echo", { id: "mended" })).outcome, "ok");
    await sleep(2000);
    await judge(t, house, crm, await stopLoad());
    assert.ok(!crm.received.includes("full"));
  });
});
