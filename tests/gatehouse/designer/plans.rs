//! A plan on the canvas: a draft of edits, and its publication.

use serde_json::json;

use super::*;

const PLAN: &str = "\
---
# Ann looks after this one.
apiVersion: openagentix.io/v1alpha1
kind: AgentPipeline
name: triage
version: 1.0.0 # raise it
owner: support
agents:
  - id: read
    provider: simulated
    model: small # cheap enough
    tools:
      - server: crm
        tool: echo
        args:
          id: {type: string}

  - id: write
    provider: simulated
    model: small
    input: {from: [read]}
---

# Triage

Ann's *own* words.

## Agent: read

Read it.

## Agent: write

Write it.

## Notes

More of Ann's words.
";

async fn house_with_plan(source: &str) -> (TestHouse, Designer) {
    let (house, mut designer) = house_with("").await;
    let plan = house.admin().post("/plans", json!({"source": source})).await.expect(201);
    designer.address = format!("/designer/plans/{}?org=default", plan["id"].as_str().unwrap());
    (house, designer)
}

impl Designer {
    async fn add_step(&mut self, name: &str, instructions: &str) -> Answer {
        let fields = [("name", name), ("provider", "simulated"), ("model", "small"), ("instructions", instructions)];
        self.post(&[&[("do", "add")], &fields[..]].concat()).await
    }

    async fn set(&mut self, node: &str, provider: &str, model: &str, when: &str) -> Answer {
        self.post(&[("do", "set"), ("node", node), ("provider", provider), ("model", model), ("when", when)]).await
    }

    async fn grant(&mut self, node: &str, tool: &str, approval: &str) -> Answer {
        self.post(&[("do", "grant"), ("node", node), ("tool", tool), ("approval", approval)]).await
    }

    async fn publish(&mut self) -> Answer {
        let review = self.post(&[("do", "publish")]).await;
        self.post(&review.last_form()).await
    }
}

async fn latest(house: &TestHouse) -> String {
    let id = house.admin().list("/plans").await[0]["id"].as_str().unwrap().to_owned();
    house.admin().get(&format!("/plans/{id}")).await.expect(200)["source"].as_str().unwrap().into()
}

#[tokio::test]
async fn publishing_changes_only_what_was_edited_and_can_be_undone() {
    let (house, mut designer) = house_with_plan(PLAN).await;
    let first = designer.address.clone();
    assert_eq!(designer.edges().await, ["follows event > step:read", "handover step:read > step:write"]);

    designer.add_step("check", "Check it.").await;
    designer.join("step:read", "step:check").await;
    designer.join("step:check", "step:write").await;
    designer.part("handover step:read > step:write").await;
    designer.set("step:read", "simulated", "large: 2", "").await;
    designer.set("step:write", "simulated", "small", "steps.check.output == \"ok\"").await;
    designer.grant("step:read", "crm/echo", "required").await;
    designer.grant("step:write", "crm/hold", "none").await;
    designer.grant("step:write", "crm/:read", "required").await;
    assert_eq!(latest(&house).await, PLAN);

    designer.post(&[("do", "publish")]).await.says("+version: 1.1.0 # raise it").says("+## Agent: check");
    designer.publish().await.says("Published triage 1.1.0");
    let expected = [
        ("1.0.0", "1.1.0"),
        ("small # cheap", "\"large: 2\" # cheap"),
        ("{type: string}\n", "{type: string}\n        approval: required\n"),
        (
            "{from: [read]}\n",
            "{from: [check]}
    when: \"steps.check.output == \\\"ok\\\"\"
    tools:
      - {server: crm, tool: hold, allowAdditionalArgs: true}
      - {server: crm, profile: read, approval: required}
  - id: check
    provider: simulated
    model: small
    input: {from: [read]}
pipeline: [read, check, write]
",
        ),
    ];
    let expected = expected.iter().fold(PLAN.to_owned(), |text, (old, new)| text.replace(old, new));
    assert_eq!(latest(&house).await, expected + "\n## Agent: check\n\nCheck it.\n");
    designer.post(&[("do", "publish")]).await.refuses("nothing to publish");

    designer.address = first;
    designer.post(&[("do", "publish")]).await.says("replaces 1.1.0, which runs now");
    designer.publish().await;
    assert_eq!(latest(&house).await, PLAN.replace("1.0.0", "1.2.0"));
    assert_eq!(house.entries("plan.publish").await.len(), 3);
}

#[tokio::test]
async fn a_removed_step_takes_only_its_own_section_along() {
    let (house, mut designer) = house_with_plan(&PLAN.replace('\n', "\r\n")).await;

    designer.remove("grant:read/crm/echo").await;
    designer.remove("step:read").await;
    assert_eq!(designer.edges().await, ["follows event > step:write"]);
    designer.remove("step:write").await.refuses("at least one step");
    designer.publish().await;

    let source = latest(&house).await;
    assert_lacks(&source, "read");
    assert_contains(&source, "# Ann looks after this one.");
    assert!(
        source.ends_with("Ann's *own* words.\n\n## Agent: write\n\nWrite it.\n\n## Notes\n\nMore of Ann's words.\n")
    );
}

#[tokio::test]
async fn an_edit_that_would_break_the_plan_says_why() {
    let (house, mut designer) = house_with_plan(PLAN).await;

    designer.join("step:write", "step:read").await.refuses("would make a loop");
    designer.join("step:read", "event").await.refuses("starts a run");
    designer.join("step:read", "step:write").await.refuses("already");
    designer.part("follows event > step:read").await.refuses("names no input");
    designer.add_step("Not A Slug", "Do.").await.refuses("lowercase letter");
    designer.add_step("late", "Do.\n# Heading\nMore.").await.refuses("would end the instructions");
    designer.add_step("late", &"long ".repeat(2000)).await.refuses("too long");
    designer.set("step:read", "simulated", "small", "steps.write.output == 1").await.refuses("does not run before");
    assert_lacks(&designer.address, "draft");

    designer.set("step:write", "nobody", "small", "steps.read.output == 1").await;
    designer.remove("step:read").await.refuses("condition of write");
    assert_eq!(designer.graph().await["nodes"][2]["flag"], "invalid");
    designer.post(&[("do", "publish")]).await.refuses("no provider \"nobody\"");
    assert_eq!(latest(&house).await, PLAN);
}

#[tokio::test]
async fn what_an_anchor_shares_is_not_changed_for_every_step() {
    let shared = PLAN.replace("small # cheap enough", "&model small").replace("model: small", "model: *model");
    let (_house, mut designer) = house_with_plan(&shared).await;

    designer.set("step:read", "simulated", "large", "").await.refuses("anchor");
}

#[tokio::test]
async fn a_draft_is_not_published_over_a_version_that_its_review_did_not_show() {
    let (house, mut designer) = house_with_plan(PLAN).await;
    designer.set("step:read", "simulated", "large", "").await;
    let review = designer.post(&[("do", "publish")]).await;

    let colleagues = PLAN.replace("1.0.0", "1.0.1").replace("Read it.", "Read it twice.");
    house.admin().post("/plans", json!({"source": colleagues})).await.expect(201);
    designer.post(&review.last_form()).await.says("Something changed").says("-Read it twice.");
    assert_eq!(latest(&house).await, colleagues);
}
