// Two replicas on one PostgreSQL, behind nginx.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { clientOf, plan } from "./support/client.mjs";
import { gateway, startBalancer, startPostgres, until } from "./support/processes.mjs";
import { startUpstream } from "./support/upstream.mjs";
import { startWire } from "./support/wire.mjs";

const times = (count, act) => Promise.all(Array.from({ length: count }, (_, number) => act(number)));
const count = (items, wanted) => items.filter((item) => item === wanted).length;

describe("replicas", () => {
  let postgres, wire, crm, one, two, balancer;
  const arrived = (id) => until(`${id} arrives`, () => crm.received.includes(id));
  const outcomeOf = async (client, ...call) => (await client.call(...call)).outcome;

  /** Added at the first replica, and calling at the second. */
  async function agent(name, limits = {}) {
    await one.admin.post("/apply", { agents: { [name]: limits } });
    return clientOf(two.url, await one.token(name));
  }

  before(async () => {
    [postgres, crm] = await Promise.all([startPostgres(), startUpstream()]);
    wire = await startWire(postgres.url);
    // At the same moment, on an empty database.
    [one, two] = await Promise.all([postgres, wire].map(async ({ url }) => (await gateway({ DATABASE_URL: url })).start()));
    balancer = await startBalancer([one, two]);
    const connections = { crm: { url: crm.url, timeout_seconds: 300 } };
    await one.admin.post("/apply", { connections, policies: { open: { allow: ["*"], approve: ["gated"] } } });
    await one.admin.post("/plans", plan("tick", ["echo"], { triggers: [{ type: "cron", schedule: "* * * * *" }] }));
  });

  after(async () => {
    await Promise.all([one, two, balancer].map((it) => it?.stop()));
    [wire, crm].forEach((it) => it.stop());
    await postgres.stop();
  });

  test("they make one installation, with one chain", async () => {
    const bot = (await agent("many")).at(balancer.url);
    assert.deepEqual(new Set(await times(60, () => outcomeOf(bot, "crm__echo", { id: "many" }))), new Set(["ok"]));
    assert.equal((await two.admin.all("/orgs")).length, 1);
    assert.equal((await two.chain()).filter((entry) => entry.payload?.arguments?.id === "many").length, 60);
  });

  test("a deny, a kill switch and a revocation at one hold for the next call at the other", async () => {
    const bot = await agent("watched");
    const { id } = (await one.admin.all("/agents")).find(({ name }) => name === "watched");
    for (let round = 0; round < 5; round++) {
      await one.admin.post("/apply", { policies: { own: { agents: ["watched"], deny: ["echo"] } } });
      assert.equal(await outcomeOf(bot, "crm__echo"), "policy_denied");
      await one.admin.post("/apply", { policies: { own: { agents: ["watched"], deny: ["die"] } } });
      assert.equal(await outcomeOf(bot, "crm__echo"), "ok");
    }
    await one.cli("halt", "agent", "watched");
    assert.equal(await outcomeOf(bot, "crm__echo"), "halted");
    await one.cli("resume", "agent", "watched");
    assert.equal(await outcomeOf(bot, "crm__echo"), "ok");
    const tokens = await one.admin.get(`/agents/${id}/tokens`);
    await one.admin.post(`/agents/${id}/tokens/${(tokens.results ?? tokens)[0].jti}/revoke`);
    assert.equal(await outcomeOf(bot, "crm__echo"), 401);
  });

  test("an approval at one releases the calls held at both, and runs once", async () => {
    const bot = await agent("asker");
    const held = [bot, bot.at(one.url)].map((client) => outcomeOf(client, "crm__gated", { id: "approved" }));
    const request = await until("it is asked for", async () => (await one.admin.all("/v1/approvals"))[0]);
    await one.admin.post(`/v1/approvals/${request.id}/approve`);
    assert.deepEqual(await Promise.all(held), ["ok", "ok"]);
    assert.equal(count(crm.received, "approved"), 1);
  });

  test("a budget holds across both", async () => {
    await one.admin.post("/pricing", { tool: "crm/priced", cost_per_call: 1 });
    const bot = (await agent("spender", { monthly_budget_usd: 10 })).at(balancer.url);
    const outcomes = await times(40, () => outcomeOf(bot, "crm__priced"));
    assert.deepEqual([count(outcomes, "ok"), count(outcomes, "budget_exceeded")], [10, 30]);
  });

  test("a rate limit holds to within the calls that are in flight", async () => {
    const bot = (await agent("hasty", { calls_per_minute: 30, concurrent_calls: 2 })).at(balancer.url);
    await times(2, async () => {
      for (let call = 0; call < 50; call++) await bot.call("crm__echo", { id: "hasty" });
    });
    const passed = count(crm.received, "hasty");
    assert.ok(passed >= 30 && passed <= 30 + 2 * 2, `${passed} calls passed`);
  });

  test("a call whose commit is not confirmed is not sent, and gets its outcome", async () => {
    const bot = await agent("doubtful");
    await one.admin.post("/pricing", { tool: "crm/echo", cost_per_call: 0.25 });
    await until("the commit that is lost is the call's", async () => {
      wire.losesNextConfirmation = true;
      return (await outcomeOf(bot, "crm__echo", { id: "doubtful" })) === "audit_unavailable";
    });
    const passed = count(crm.received, "doubtful");
    const actions = async () =>
      (await one.chain()).filter((entry) => entry.subject?.startsWith("agent:doubtful")).map((entry) => entry.action);
    await until("the outcome is written", async () => (await actions()).includes("tool.run.failed"));
    const counts = await actions().then((all) => ["tool.run", "tool.run.success"].map((action) => count(all, action)));
    assert.deepEqual(counts, [passed + 1, passed]);
    await until("the budget has its price back", async () => {
      const costs = await one.admin.get("/costs");
      return Number(costs.spent_this_month) === costs.total_cost;
    });
  });

  test("one that has lost the database refuses calls, and comes back by itself", async () => {
    const bot = await agent("cut-off");
    assert.equal(await outcomeOf(bot, "crm__echo"), "ok");
    wire.cut();
    assert.equal(await outcomeOf(bot, "crm__echo", { id: "cut-off" }), "audit_unavailable");
    assert.deepEqual([await one.isReady(), await two.isReady()], [true, false]);
    wire.isCut = false;
    await until("it is ready", two.isReady);
    assert.equal(await outcomeOf(bot, "crm__echo"), "ok");
    assert.equal(count(crm.received, "cut-off"), 0);
  });

  test("one that is stopped finishes its calls, and the balancer loses none", async () => {
    const bot = await agent("drained");
    const slow = outcomeOf(bot, "crm__slow", { id: "drained" });
    await arrived("drained");
    const stopped = two.stop("SIGTERM");
    await until("it takes no connection", () => two.isReady().then(() => false, () => true));
    assert.deepEqual(new Set(await times(6, () => outcomeOf(bot.at(balancer.url), "crm__echo"))), new Set(["ok"]));
    assert.deepEqual([await slow, await stopped], ["ok", 0]);
  });

  test("the run of one that dies is taken over, and its call is not sent again", async () => {
    await one.admin.post("/plans", plan("job", ["echo", "hang", "echo"]));
    const { id } = await one.admin.post("/plan-runs", { plan: "job", input: { id: "job" } });
    await arrived("job-1");
    await two.start();
    await one.stop();
    await until("the run ends", async () => (await two.admin.get(`/plan-runs/${id}`)).status === "succeeded");
    assert.deepEqual(crm.received.filter((id) => id?.startsWith("job")), ["job-0", "job-1", "job-2"]);
    // It looks back for ticks that it has missed.
    await one.start();
  });

  test("each tick of a schedule has run once", async () => {
    const ticks = async () =>
      (await one.chain()).filter((entry) => entry.action === "plan.run" && entry.actor === "cron");
    await until("a tick has run", async () => (await ticks()).length > 0);
    const minutes = (await ticks()).map((entry) => entry.payload.event.data.scheduled_for);
    assert.deepEqual(minutes, [...new Set(minutes)]);
  });
});
