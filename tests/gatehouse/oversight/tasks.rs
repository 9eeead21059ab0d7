//! A client that declares the tasks extension gets a task in place of a held call.

use reqwest::Method;
use serde_json::json;

use super::*;

const EXTENSION: &str = "io.modelcontextprotocol/tasks";

async fn ask(client: &Mcp, method: &str, name: &str, params: Value) -> Reply {
    let mut message = client.message(1, method, params);
    message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"extensions": {EXTENSION: {}}});
    let request = client.http.request(Method::POST, "//mcp").header("mcp-method", method).header("mcp-name", name);
    Reply::to(request.json(&message)).await
}

async fn start_task(client: &Mcp, tool: &str, arguments: Value) -> String {
    let reply = ask(client, "tools/call", tool, json!({"name": tool, "arguments": arguments})).await;
    assert_eq!([&reply.result()["resultType"], &reply.result()["status"]], ["task", "working"]);
    string(&reply.result()["taskId"])
}

async fn poll(client: &Mcp, id: &str) -> Value {
    ask(client, "tasks/get", id, json!({"taskId": id})).await.result().clone()
}

async fn until_completed(client: &Mcp, id: &str) -> Value {
    until("the task is over", async || poll(client, id).await["status"] != "working").await;
    let mut task = poll(client, id).await;
    assert_eq!(task["status"], "completed", "{task}");
    task["result"].take()
}

#[tokio::test]
async fn a_task_survives_a_restart_and_runs_once_when_polled_after_approval() {
    let crm = Fixture::http().await;
    let mut house = asking(TestHouse::builder(), &crm).await;
    let token = house.token("bot").await;
    let bot = house.mcp(&token, MODERN).await;
    assert!(bot.ask("server/discover", json!({})).await.result()["capabilities"]["extensions"][EXTENSION].is_object());

    let id = start_task(&bot, "crm__echo", json!({"n": 1})).await;
    assert_eq!(start_task(&bot, "crm__echo", json!({"n": 1})).await, id);
    assert_contains(&string(&poll(&bot, &id).await["statusMessage"]), &format!("/approvals/{id}"));
    house.approve(&id).await;
    house.restart().await;
    assert!(crm.calls().is_empty());

    let bot = house.mcp(&token, MODERN).await;
    for result in futures_util::future::join_all((0..10).map(|_| until_completed(&bot, &id))).await {
        assert_eq!(result["content"], json!([{"type": "text", "text": r#"{"n":1}"#}]));
    }
    house.turn_back("approvals", "delivered_at", 600).await;
    assert_eq!(until_completed(&bot, &id).await["content"][0]["text"], r#"{"n":1}"#);
    assert_eq!(crm.calls().len(), 1);
}

#[tokio::test]
async fn a_cancelled_rejected_or_denied_task_sends_nothing() {
    let crm = Fixture::http().await;
    let house = asking(TestHouse::builder(), &crm).await;
    let bot = house.agent("bot").await;

    let id = start_task(&bot, "crm__echo", json!({"n": 1})).await;
    house.approve(&id).await;
    ask(&bot, "tasks/cancel", &id, json!({"taskId": id})).await.result();
    assert_eq!(poll(&bot, &id).await["status"], "cancelled");
    house.admin().act_on(&id, "execute").await.expect(409);

    let id = start_task(&bot, "crm__echo", json!({"n": 2})).await;
    house.admin().act_on(&id, "reject").await.expect(200);
    assert_eq!(until_completed(&bot, &id).await["_meta"]["gatehouse/refusal"]["code"], "approval_rejected");

    let id = start_task(&bot, "crm__echo", json!({"n": 3})).await;
    house.approve(&id).await;
    house.apply(BOT_IS_DENIED).await;
    assert_eq!(until_completed(&bot, &id).await["_meta"]["gatehouse/refusal"]["code"], "policy_denied");
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_task_is_only_its_callers() {
    let crm = Fixture::http().await;
    let house = asking(TestHouse::builder(), &crm).await;
    house.apply("agents: {other: {}}").await;
    let id = start_task(&house.agent("bot").await, "crm__echo", json!({})).await;
    house.approve(&id).await;

    let other = house.agent("other").await;
    for method in ["tasks/get", "tasks/cancel"] {
        assert_eq!(
            ask(&other, method, &id, json!({"taskId": id})).await.rpc_error(200, -32602),
            "there is no such task"
        );
    }
    assert_eq!(house.approval(&id).await["status"], "approved");
}
