//! Too much at once, and a stop under load.

use super::*;

async fn add_neighbour(house: &TestHouse, crm: &Fixture) -> Rest {
    let (connections, policies) = (json!({"crm": crm.spec()}), json!({"open": {"allow": ["*"]}}));
    let document = json!({"organization": "globex", "environment": "dev", "connections": connections, "agents": {"bot": {}}, "policies": policies});
    house.apply(&document.to_string()).await;
    house.admin().with_header("x-tenant-id", "globex")
}

#[tokio::test]
async fn a_busy_organization_is_refused_at_once_and_leaves_room_for_another() {
    let crm = Fixture::http().await;
    let house = TestHouse::builder().env("GATEHOUSE_MAX_CALLS", "8").upstream("crm", &crm).open_to_bot().start().await;
    add_neighbour(&house, &crm).await;
    let quiet = house.mcp(&house.cli(&["agent", "token", "bot", "--org", "globex"]).await.ok(), MODERN).await;
    let busy = house.agent("bot").await;
    let held: Vec<_> = (0..4).map(|_| busy.start_call("crm__hold", "{}")).collect();
    crm.until_called(4).await;

    let refused = busy.call("crm__echo", "{}").await;
    assert_eq!((refused.status, refused.header("retry-after")), (429, Some("1")));
    busy.http.post("/runs/execute", json!({"tool": "crm/echo"})).await.expect(429);
    quiet.call("crm__echo", "{}").await.text();
    // A large message takes more than the one place.
    assert_eq!(quiet.call("crm__echo", json!({"text": "x".repeat(4 << 16)})).await.status, 429);

    crm.release();
    for call in held {
        call.await.unwrap().text();
    }
    busy.call("crm__echo", "{}").await.text();
    assert_eq!(crm.calls().len(), 6);
}

#[tokio::test]
async fn one_organizations_runs_do_not_hold_up_anothers() {
    let (slow, fast) = (Fixture::http().await, Fixture::http().await);
    let house = TestHouse::serving(&slow).await;
    let (busy, quiet) = (house.admin(), add_neighbour(&house, &fast).await);
    busy.post("/plans", plan_calling("hold", "none")).await.expect(201);
    quiet.post("/plans", plan_calling("echo", "none")).await.expect(201);
    for _ in 0..70 {
        start_run(&busy).await;
    }
    slow.until_called(32).await;

    let run = format!("/plan-runs/{}", start_run(&quiet).await);
    until("the other's run ends", async || quiet.get(&run).await.expect(200)["status"] == "succeeded").await;

    assert_eq!(slow.calls().len(), 32);
}

#[tokio::test]
async fn a_call_that_outlasts_the_drain_reads_unknown() {
    let crm = Fixture::http().await;
    let mut house =
        TestHouse::builder().env("GATEHOUSE_DRAIN_SECONDS", "0").upstream("crm", &crm).open_to_bot().start().await;
    tokio::spawn(house.agent("bot").await.call_request(1, "crm__hold", "{}", json!({})).send());
    crm.until_called(1).await;

    house.restart().await;

    assert_eq!(house.outcomes().await, ["unknown"]);
}

#[tokio::test]
async fn a_gateway_that_cannot_write_is_alive_but_not_ready() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;
    assert_eq!(house.cli(&["health"]).await.ok(), "Ready.");

    house.break_audit_log().await;
    // A renewal of the lease may come between the two.
    until("it is not ready", async || {
        bot.call("crm__echo", "{}").await.refused("audit_unavailable");
        house.cli(&["health"]).await.stderr.contains("cannot write the audit log")
    })
    .await;
    house.anonymous().get("//health").await.expect(200);

    house.mend_audit_log().await;
    bot.call("crm__echo", "{}").await.text();
    house.anonymous().get("//health/ready").await.expect(200);
}
