//! Publishing.

use super::*;

fn telling(version: &str, text: &str) -> String {
    plan(json!({"version": version}), &[step("tell", &[], &[says(text)])])
}

#[tokio::test]
async fn a_published_version_never_changes() {
    let house = TestHouse::empty().await;
    let admin = house.admin();
    let first = publish(&house, &telling("1.2.0", "Old.")).await;
    let again = publish(&house, &telling("1.2.0", "Old.").replace('\n', "\r\n")).await;
    assert_eq!((&again["id"], &again["is_new"]), (&first["id"], &json!(false)));
    for version in ["1.2.0", "1.2.0+other", "1.1.9"] {
        let refused = admin.post("/plans", json!({"source": telling(version, "New.")})).await.expect(409);
        assert_contains(&string(&refused["error"]), "job 1.2.0 is published");
    }
    let path = format!("/plans/{}", string(&first["id"]));
    admin.patch(&path, json!({"source": ""})).await.expect(405);
    admin.delete(&path).await.expect(405);

    publish(&house, &telling("1.10.0", "New.")).await;
    for (wanted, text) in [("job", "New."), ("job@1.2.0", "Old.")] {
        let id = string(&admin.post("/plan-runs", json!({"plan": wanted})).await.expect(201)["id"]);
        assert_eq!(house.until_run_is(&id, "succeeded").await["outputs"]["tell"], text);
    }
    assert_eq!(house.entries("plan.publish").await.len(), 2);
}

#[tokio::test]
async fn a_run_keeps_to_the_version_that_it_began_with() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let steps = [asking_step("crm/echo"), step("tell", &[], &[says("Old.")])];
    let waiting = run_until(&house, &plan(json!({}), &steps), "awaiting_approval").await;
    publish(&house, &telling("2.0.0", "New.")).await;
    decide(&house.admin(), &waiting, "approve").await.expect(200);
    assert_eq!(house.until_run_is(&string(&waiting["id"]), "succeeded").await["outputs"]["tell"], "Old.");
}

#[tokio::test]
async fn what_gatehouse_cannot_honour_is_refused_by_name() {
    let crm = Fixture::http().await;
    let house =
        TestHouse::builder().upstream("crm", &crm).config("providers: {cloud: {type: simulated}}").start().await;
    for (top, own, complaint) in [
        (json!({"runtime": {"runner": "container"}}), json!({}), "runtime.runner: Gatehouse has no container runner"),
        (
            json!({"triggers": [{"type": "kafka", "topic": "t"}]}),
            json!({}),
            "triggers[0].type: Gatehouse has no kafka trigger",
        ),
        (json!({"mode": "dark-factory"}), json!({}), "mode: Gatehouse has no dark-factory mode"),
        (json!({"colour": "red"}), json!({}), "colour"),
        (json!({}), json!({"credentials": [{"secret": "s"}]}), "agents[0].credentials: "),
        (json!({}), json!({"provider": "bedrock"}), "agents[0].provider: this environment has no provider \"bedrock\""),
        (json!({}), json!({"tools": [grant("crm/absent")]}), "agents[0].tools[0].tool: crm has no tool absent"),
        (json!({}), json!({"tools": [grant("crm/echo")], "access": "read-only"}), "this grants tools that write: echo"),
        (
            json!({"classification": "confidential"}),
            json!({"provider": "cloud"}),
            "cloud is cleared only for internal data",
        ),
    ] {
        let source = plan(top, &[with(step("tell", &[], &[]), own)]);
        let refused = string(&house.admin().post("/plans", json!({"source": source})).await.expect(400)["error"]);
        assert_contains(&refused, complaint);
        assert_contains(&refused, "line ");
    }
    assert!(house.admin().list("/plans").await.is_empty());
}
