//! Approvers hear of a request. `end2end/clients` checks the signatures' bytes with another implementation.

use serde_json::json;

use super::*;

#[tokio::test]
async fn each_request_is_announced_once_in_either_format_without_its_arguments() {
    let (crm, inbox) = (Fixture::http().await, Inbox::start(0).await);
    crm.offer(&["echo", "<!channel>"]);
    let house = asking(without_holding(), &crm).await;
    let bot = house.agent("bot").await;

    house.apply(&format!("webhook: {{url: '{}', secret: a-shared-secret}}", inbox.url)).await;
    let id = bot.call("crm__echo", r#"{"salary":1}"#).await.request_id();
    assert_eq!(bot.call("crm__echo", r#"{"salary":1}"#).await.request_id(), id);
    let (signatures, plain) = inbox.message(0).await;
    assert_eq!(signatures, ["v1", "v1a"]);
    assert_eq!([&plain["type"], &plain["data"]["id"], &plain["data"]["tool"]], ["approval.requested", &id, "crm/echo"]);
    assert_eq!(plain["data"]["url"], format!("{}/approvals/{id}", house.url));

    house.apply("webhook: {url: '${secret:stored}', format: slack}").await;
    let id = bot.call("crm/<!channel>", r#"{"salary":2}"#).await.request_id();
    let (signatures, slack) = inbox.message(1).await;
    assert_eq!(signatures, ["v1a"]);
    assert_contains(&string(&slack["text"]), "agent:bot@default/dev wants to call crm/&lt;!channel&gt;");
    assert_eq!(slack["blocks"][1]["text"]["text"], format!("<{}/approvals/{id}|Review the call>", house.url));
    assert_lacks(&format!("{plain}{slack}"), "salary");
}

#[tokio::test]
async fn a_failed_delivery_is_tried_again_and_the_log_keeps_the_address_secret() {
    let (crm, inbox) = (Fixture::http().await, Inbox::start(1).await);
    let house = asking(without_holding().config(&format!("webhook: {{url: '{}'}}", inbox.url)), &crm).await;

    let id = house.agent("bot").await.call("crm__echo", "{}").await.request_id();
    assert_eq!(inbox.message(1).await.1["data"]["id"], id);
    assert_contains(&house.log(), "HTTP 502");
    assert_lacks(&house.log(), "private-path");
}

#[tokio::test]
async fn only_a_superusers_webhook_reaches_a_private_address() {
    let (crm, inbox) = (Fixture::http().await, Inbox::start(0).await);
    let house = asking(without_holding(), &crm).await;
    let admin = house.rest(&house.key("admin").await);
    let refusal = admin.post("/apply", json!({"webhook": {"url": "no address"}})).await.expect(400);
    assert_eq!(refusal["field"], "webhook.url");
    admin.post("/apply", json!({"webhook": {"url": inbox.url}})).await.expect(200);

    house.agent("bot").await.call("crm__echo", "{}").await.request_id();
    until("the delivery is refused", async || house.log().contains("is a private address")).await;
    assert_eq!(inbox.count(), 0);
}
