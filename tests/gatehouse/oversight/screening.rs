//! The four modes of screening, for descriptions, requests and results.

use serde_json::json;

use super::*;

async fn latest_findings(house: &TestHouse, action: &str) -> Value {
    house.admin().list(&format!("/audit?action={action}")).await[0]["details"]["findings"].take()
}

#[tokio::test]
async fn descriptions() {
    let crm = Fixture::http().await;
    crm.define([described("clean", "Adds numbers"), described("sly", PLANTED)]);
    let house = TestHouse::serving(&crm).await;
    let bot = house.agent("bot").await;
    let findings = async || house.admin().named("/tools", "sly").await["findings"].take();
    assert_eq!(findings().await, json!(["injected_instruction"]));
    assert_eq!(bot.tools().await, ["crm__clean", "crm__sly"]);

    house.apply("screening: {descriptions: off}").await;
    assert_eq!(findings().await, json!([]));
    assert_eq!(bot.tools().await, ["crm__clean", "crm__sly"]);

    for (mode, why) in [("block", "screening found"), ("approve", "held until an admin accepts")] {
        house.apply(&format!("screening: {{descriptions: {mode}}}")).await;
        assert_eq!(bot.tools().await, ["crm__clean"]);
        assert_contains(bot.call("crm__sly", "{}").await.refused("tool_unavailable"), why);
    }
    assert!(crm.calls().is_empty());
    let shown = house.cli(&["tool", "diff", "crm/sly"]).await.ok();
    assert_contains(&shown, PLANTED);
    house.cli(&["tool", "accept", "crm/sly", shown.rsplit_once(' ').unwrap().1]).await.ok();
    assert_eq!(bot.call("crm__sly", "{}").await.text(), "{}");
}

#[tokio::test]
async fn requests() {
    let crm = Fixture::http().await;
    let house = without_holding().upstream("crm", &crm).open_to_bot().start().await;
    let bot = house.agent("bot").await;
    let sly = json!({"note": PLANTED, "to": "pay\u{200B}roll"}).to_string();

    assert_eq!(bot.call("crm__echo", &sly).await.text(), sly);
    assert_eq!(latest_findings(&house, "tool.run").await, json!(["injected_instruction", "hidden_characters"]));

    house.apply("screening: {requests: off}").await;
    assert_eq!(bot.call("crm__echo", &sly).await.text(), sly);
    assert_eq!(latest_findings(&house, "tool.run").await, Value::Null);

    house.apply("screening: {requests: block}").await;
    assert_contains(bot.call("crm__echo", &sly).await.refused("screened"), "hidden characters");
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");

    house.apply("screening: {requests: approve}").await;
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");
    let id = bot.call("crm__echo", &sly).await.request_id();
    assert_contains(&string(&house.approval(&id).await["why"]), "Screening found");
    assert_eq!(crm.calls().len(), 4);
    house.approve(&id).await;
    assert_eq!(bot.call("crm__echo", &sly).await.text(), sly);
}

#[tokio::test]
async fn results() {
    let crm = Fixture::http().await;
    let page = json!({"name": "page", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
    crm.define([page, described("echo", "Writes")]).on("page", saying(PLANTED));
    let house = without_holding().upstream("crm", &crm).open_to_bot().start().await;
    let bot = house.agent("bot").await;
    let read_marks = async || {
        let reply = bot.call("crm__page", "{}").await;
        assert_eq!(reply.text(), PLANTED);
        reply.result()["_meta"]["gatehouse/screening"].clone()
    };

    assert_eq!(read_marks().await, json!(["injected_instruction"]));
    assert_eq!(latest_findings(&house, "tool.run.success").await, json!(["injected_instruction"]));

    house.apply("screening: {results: off}").await;
    assert_eq!(read_marks().await, Value::Null);

    house.apply("screening: {results: block}").await;
    let withheld = bot.call("crm__page", "{}").await;
    assert_contains(withheld.refused("result_withheld"), "The call ran");
    assert_lacks(&withheld.body, "customer list");

    house.apply("screening: {results: approve}").await;
    assert_eq!(bot.call("crm__echo", "{}").await.text(), "{}");
    assert_eq!(read_marks().await, json!(["injected_instruction"]));
    assert_contains(bot.call("crm__echo", "{}").await.refused("approval_required"), "screening flagged (crm/page)");
    assert_eq!(bot.call("crm__page", "{}").await.text(), PLANTED);
}
