// One gateway whose PostgreSQL goes away.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { clientOf, plan } from "./support/client.mjs";
import { gateway, startPostgres, until } from "./support/processes.mjs";
import { startUpstream } from "./support/upstream.mjs";
import { startWire } from "./support/wire.mjs";

describe("outages", () => {
  let postgres, wire, crm, house, bot;

  before(async () => {
    [postgres, crm] = await Promise.all([startPostgres(), startUpstream()]);
    wire = await startWire(postgres.url);
    house = await (await gateway({ DATABASE_URL: wire.url })).start();
    const policies = { open: { allow: ["*"] } };
    await house.admin.post("/apply", { connections: { crm: { url: crm.url } }, agents: { bot: {} }, policies });
    await house.admin.post("/plans", plan("job", ["echo"]));
    bot = clientOf(house.url, await house.token("bot"));
  });

  after(async () => {
    await house?.stop();
    [wire, crm].forEach((it) => it.stop());
    await postgres.stop();
  });

  test("calls and plan runs go on after connections have gone silent", async () => {
    await bot.call("crm__echo");
    wire.isSilent = true;
    const call = bot.call("crm__echo", { id: "silent" });
    // Long enough for the queue of runs to look.
    await sleep(2000);
    wire.isSilent = false;

    // It goes through late if it only queued behind the commit that hung.
    assert.equal((await call).outcome, crm.received.includes("silent") ? "ok" : "audit_unavailable");
    await until("it is ready", house.isReady);
    await house.admin.post("/plan-runs", { plan: "job", input: { id: "job" } });
    await until("the run makes its call", () => crm.received.includes("job-0"));
  });

  test("a stop waits for the database, so that no outcome is lost", async () => {
    const call = bot.call("crm__slow", { id: "slow" });
    await until("the call arrives", () => crm.received.includes("slow"));
    wire.cut();
    assert.equal((await call).outcome, "ok");
    const stopped = house.stop("SIGTERM");
    await sleep(1000);
    wire.isCut = false;

    assert.equal(await stopped, 0);
    await house.start();
    assert.equal((await house.admin.all("/runs")).find((run) => JSON.stringify(run).includes("slow")).outcome, "succeeded");
  });
});
