//! `plan` on the command line.

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

const CARELESS: &str = "---
apiVersion: openagentix.io/v1alpha1
kind: AgentPipeline
name: careless
version: 1.0.0
owner: tests
triggers: [{type: webhook, source: shop}]
agents:
  - id: everything
    provider: simulated
    model: scripted
    tools:
      - {server: crm, profile: all}
  - {id: tell, provider: simulated, model: scripted, instructions: Tell.}
---
## Agent: everything
Do it all.
";

#[tokio::test]
async fn check_gives_errors_and_advice_with_their_lines_with_or_without_a_server() {
    let crm = Fixture::http().await;
    let mut house = TestHouse::builder().upstream("crm", &crm).prepare().await;
    house.write("careless.md", CARELESS);
    house.write("wrong.md", &CARELESS.replace("1.0.0", "one").replace("    tools:", "    temperature: 9\n    tools:"));
    house.write("elsewhere.md", &CARELESS.replace("server: crm", "server: erp"));

    let advice = house.cli(&["plan", "check", "careless.md"]).await.ok();
    for line in [
        "advice: careless.md: line 9: agents[0]: everything is a god agent",
        "line 9: agents[0]: the handover from everything to tell is untyped",
        "line 13: agents[0].tools[0]: may write with no approval after untrusted input from the shop webhook",
        "No server is running",
    ] {
        assert_contains(&advice, line);
    }
    let wrong = house.cli(&["plan", "check", "wrong.md"]).await;
    assert!(!wrong.is_success);
    assert_contains(&wrong.stdout, "error: wrong.md: line 5: version: ");
    assert_contains(&wrong.stdout, "error: wrong.md: line 12: agents[0].temperature: ");

    house.start().await;
    assert_contains(&house.cli(&["plan", "check", "careless.md"]).await.ok(), "god agent");
    let elsewhere = house.cli(&["plan", "check", "elsewhere.md"]).await;
    assert!(!elsewhere.is_success);
    assert_contains(&elsewhere.stdout, "line 13: agents[0].tools[0].server: there is no connection erp");

    assert_contains(
        &house.cli(&["plan", "publish", "careless.md"]).await.ok(),
        "Its signing secret, shown only now: hook_",
    );
    let again = house.cli(&["plan", "publish", "careless.md"]).await.ok();
    assert_contains(&again, "Already published: careless@1.0.0");
    assert_lacks(&again, "hook_");
    let failed = house.cli(&["plan", "run", "careless"]).await;
    assert!(!failed.is_success);
    assert_contains(&failed.stdout, "it has no response number 1");
}

#[tokio::test]
async fn run_shows_the_steps_as_they_happen() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    house.write(
        "job.md",
        &plan(json!({}), &[step("greet", &[], &[says("Hello, {{input.name}}.")]), asking_step("crm/echo")]),
    );
    assert_contains(&house.cli(&["plan", "publish", "job.md"]).await.ok(), "Published job@1.0.0");
    assert_contains(&house.cli(&["plan", "run", "job", "{"]).await.error(), "is not JSON");
    assert_contains(&house.cli(&["plan", "run", "other"]).await.error(), "there is no plan \"other\"");

    let mut running = house.cli(&["plan", "run", "job", r#"{"name": "Ann"}"#]).spawn();
    let (mut lines, mut shown) = (BufReader::new(running.stdout.take().unwrap()).lines(), String::new());
    while let Some(line) = tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap() {
        if let Some(command) = line.trim().strip_prefix("gatehouse ") {
            assert_contains(&shown, "plan.step.output    job/greet");
            assert!(crm.calls().is_empty());
            house.cli(&command.split(' ').collect::<Vec<_>>()).await.ok();
        }
        shown += &line;
    }
    assert!(running.wait().await.unwrap().success());
    assert_contains(&shown, r#""greet":"Hello, Ann.""#);

    let id = house.cli(&["plan", "run", "job", "-", "--no-wait"]).input(r#"{"name": "Bo"}"#).await.ok();
    assert_eq!(house.cli(&["plan", "cancel", &id]).await.ok(), "cancelled");
    let runs = house.cli(&["plan", "runs", "--json"]).await.json();
    assert_eq!([&runs[0]["status"], &runs[1]["status"]], ["cancelled", "succeeded"]);
    until("no request is left", async || house.admin().list("//v1/approvals?status=pending").await.is_empty()).await;
}
