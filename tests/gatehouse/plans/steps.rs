//! What a step may see and do, and what it hands on.

use super::vendor::*;
use super::*;

fn typed(step: Value, on_invalid: &str) -> Value {
    let schema = json!({"type": "object", "required": ["days"], "properties": {"days": {"type": "integer"}}});
    with(step, json!({"outputs": [{"format": "json"}], "output": {"schema": schema, "onInvalid": on_invalid}}))
}

fn denials(run: &Value) -> Vec<String> {
    entries_in(run, "tool.run.denied").iter().map(|entry| string(&entry["message"])).collect()
}

#[tokio::test]
async fn a_step_that_reaches_for_another_steps_tool_is_denied_whatever_policy_allows() {
    let crm = Fixture::http().await;
    crm.offer(&["read", "write"]);
    let house = TestHouse::builder().upstream("crm", &crm).config("policies: {open: {allow: ['*']}}").start().await;
    let reader =
        step("reader", &["crm/read"], &[calls("crm/write", json!({"by": "reader"})), says("{{lastToolResult}}")]);
    let writer = step("writer", &["crm/write"], &[calls("crm/write", json!({"by": "writer"})), says("Done.")]);

    let run = run_until(&house, &plan(json!({}), &[reader, writer]), "succeeded").await;
    assert_contains(
        &string(&run["outputs"]["reader"]),
        "The step reader has no grant for crm/write. [tool_not_granted]",
    );
    assert_eq!(entries_in(&run, "tool.run.denied")[0]["actor"], "step:job/reader@default/dev");
    assert_eq!(crm.calls().iter().map(|call| &call.arguments).collect::<Vec<_>>(), [r#"{"by":"writer"}"#]);
    let parents: Vec<_> = house.admin().list("/runs").await.iter().map(|call| call["parent_run_id"].clone()).collect();
    assert_eq!(parents, [run["id"].clone(), run["id"].clone()]);
}

#[tokio::test]
async fn a_grant_bounds_the_arguments_and_the_number_of_calls() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let bounded = json!({"server": "crm", "tool": "echo", "maxCallsPerRun": 1, "args": {"euros": {"maximum": 20}}});
    let [high, fine, again] = [21, 20, 19].map(|euros| calls("crm/echo", json!({"euros": euros})));
    let pay = with(step("pay", &[], &[high, fine, again, says("Done.")]), json!({"tools": [bounded]}));

    let denied = denials(&run_until(&house, &plan(json!({}), &[pay]), "succeeded").await);
    assert_contains(&denied[0], "[arg_range]");
    assert_contains(&denied[1], "[call_limit]");
    assert_eq!(crm.calls().iter().map(|call| &call.arguments).collect::<Vec<_>>(), [r#"{"euros":20}"#]);
}

#[tokio::test]
async fn a_profile_covers_the_tools_of_its_class_that_there_were_at_publishing() {
    let crm = Fixture::http().await;
    let tool =
        |name, reads| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": reads}});
    crm.define([tool("look", true), tool("change", false)]);
    let house = TestHouse::builder().connection("crm", crm.spec_with(json!({"pin": false}))).start().await;
    let [look, change, later] = ["crm/look", "crm/change", "crm/later"].map(|tool| calls(tool, json!({"any": 1})));
    let reader = step("reader", &[], &[change, look, later, says("Done.")]);
    let source = plan(json!({}), &[with(reader, json!({"tools": [{"server": "crm", "profile": "read"}]}))]);
    publish(&house, &source).await;
    crm.define([tool("look", true), tool("change", false), tool("later", true)]);
    let connection = house.admin().id_of("/connections", "crm").await;
    house.admin().post(&format!("/connections/{connection}/sync"), "{}").await.expect(200);

    let denied = denials(&run_until(&house, &source, "succeeded").await);
    assert_contains(&denied[0], "no grant for crm/change");
    assert_contains(&denied[1], "no grant for crm/later");
    assert_eq!(crm.calls().iter().map(|call| &call.tool).collect::<Vec<_>>(), ["look"]);
}

#[tokio::test]
async fn the_organizations_denies_and_approvals_hold_for_a_step() {
    let crm = Fixture::http().await;
    crm.offer(&["erase", "refund"]);
    let rules = r#"organization_policies: {all: {deny: [erase], rules: [{effect: approve, tool: refund, when: "caller.kind == 'step' && caller.name == 'job/work'"}]}}"#;
    let house = TestHouse::builder().upstream("crm", &crm).config(rules).start().await;
    let script = [calls("crm/erase", json!({})), calls("crm/refund", json!({})), says("{{lastToolResult}}")];
    let source = plan(json!({}), &[step("work", &["crm/erase", "crm/refund"], &script)]);

    let waiting = run_until(&house, &source, "awaiting_approval").await;
    assert_eq!(entries_in(&waiting, "tool.run.denied")[0]["target"], "crm/erase");
    decide(&house.rest(&house.key("operator").await), &waiting, "approve").await.expect(403);
    decide(&house.admin(), &waiting, "reject").await.expect(200);
    let run = house.until_run_is(&string(&waiting["id"]), "succeeded").await;
    assert_contains(&string(&run["outputs"]["work"]), "A person rejected the call to crm/refund");
    assert!(crm.calls().is_empty());
}

#[tokio::test]
async fn a_bad_handover_fails_the_run_and_names_the_field() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let (bad, good) = (says(r#"{"days": "four"}"#), says("```json\n{\"days\": 4}\n```"));
    let next = step("pay", &["crm/echo"], &[calls("crm/echo", json!({"days": "{{input.days}}"})), says("Done.")]);
    let source = |name: &str, on_invalid, script: &[Value]| {
        plan(json!({"name": name}), &[typed(step("measure", &[], script), on_invalid), next.clone()])
    };

    for source in [
        source("once", "fail", &[bad.clone(), good.clone()]),
        source("twice", "retry", &[bad.clone(), bad.clone(), good.clone()]),
    ] {
        let run = run_until(&house, &source, "failed").await;
        assert_ended_for(&run, "handover_invalid", r#"The output of the step measure is not valid: "days": "#);
        assert_eq!(run["step"], "measure");
    }
    let choosy = with(next.clone(), json!({"input": {"schema": {"type": "object", "required": ["order"]}}}));
    assert_ended_for(&run_until(&house, &plan(json!({}), &[choosy]), "failed").await, "handover_invalid", "\"order\"");
    assert!(crm.calls().is_empty());

    run_until(&house, &source("mended", "retry", &[bad, good]), "succeeded").await;
    assert_eq!(crm.calls()[0].arguments, r#"{"days":4}"#);
}

#[tokio::test]
async fn a_condition_skips_a_step_and_one_with_no_answer_fails_the_run() {
    let house = TestHouse::empty().await;
    let measure = typed(step("measure", &[], &[says(r#"{"days": {{input.days}} }"#)]), "fail");
    let pay = |when: &str| with(step("pay", &[], &[says("Paid.")]), json!({"when": when}));
    let source = plan(json!({}), &[measure.clone(), pay("steps.measure.output.days > 3")]);
    for (days, paid) in [(3, Value::Null), (4, json!("Paid."))] {
        let run = house.until_run_is(&start(&house, &source, json!({"days": days})).await, "succeeded").await;
        assert_eq!(run["outputs"]["pay"], paid);
    }

    let misspelt = plan(json!({"name": "misspelt"}), &[measure.clone(), pay("steps.measure.output.dayz > 3")]);
    let refusal = house.admin().post("/plans", json!({"source": misspelt})).await.expect(400);
    assert_contains(&string(&refusal["error"]), "the output of measure has no field `dayz`; use days");

    let tell = with(step("tell", &[], &[says("Told.")]), json!({"input": {"from": ["pay"]}}));
    for (name, when, code) in [("a", "event.data.weeks > 3", "condition_error"), ("b", "false", "handover_missing")] {
        let source = plan(json!({"name": name}), &[measure.clone(), pay(when), tell.clone()]);
        let run = house.until_run_is(&start(&house, &source, json!({"days": 1})).await, "failed").await;
        assert_ended_for(&run, code, "pay");
    }
}

#[tokio::test]
async fn a_model_is_shown_only_its_steps_inputs_and_tools() {
    let (crm, vendor) = (Fixture::http().await, Vendor::start(["ALPHA", "BETA", "GAMMA"].map(claude_says)).await);
    let house = vendor.behind("anthropic").upstream("crm", &crm).open_to_bot().start().await;
    let last = with(thinking("c", "m", &["crm/echo"]), json!({"input": {"from": ["b"]}}));
    let source = plan(json!({}), &[thinking("a", "m", &["crm/hold"]), thinking("b", "m", &[]), last]);
    house.until_run_is(&start(&house, &source, json!("EVENT")).await, "succeeded").await;

    let words = ["EVENT", "ALPHA", "BETA", "crm__hold", "crm__echo"];
    let seen =
        |asked: &Asked| words.into_iter().filter(|word| asked.body.to_string().contains(word)).collect::<Vec<_>>();
    let expected = [["EVENT", "crm__hold"], ["EVENT", "ALPHA"], ["BETA", "crm__echo"]];
    assert_eq!(vendor.asked().iter().map(seen).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn what_one_step_has_read_counts_for_the_next_but_not_for_another_run() {
    let office = Fixture::http().await;
    office.offer(&["customers", "page", "mail"]);
    let labels = json!({"customers": {"labels": ["private"]}, "page": {"labels": ["untrusted"]}, "mail": {"labels": ["outbound"]}});
    let house = TestHouse::builder().connection("office", office.spec_with(json!({"tools": labels}))).start().await;
    let using =
        |id: &str| step(id, &[&format!("office/{id}")], &[calls(&format!("office/{id}"), json!({})), says("Done.")]);
    let source = plan(
        json!({}),
        &[using("customers"), with(using("page"), json!({"when": "event.data.browse"})), using("mail")],
    );

    let run = house.until_run_is(&start(&house, &source, json!({"browse": true})).await, "awaiting_approval").await;
    let why = string(&entries_in(&run, "approval.request")[0]["message"]);
    assert_contains(&why, "private data (office/customers) and untrusted content (office/page)");
    assert!(office.calls().iter().all(|call| call.tool != "mail"));
    house.until_run_is(&start(&house, &source, json!({"browse": false})).await, "succeeded").await;
}

#[tokio::test]
async fn a_run_that_loops_is_stopped() {
    let crm = Fixture::http().await;
    crm.offer(&["echo", "broken", "other"]).on("broken", Act::Fail(r#"{"code":1,"message":"no"}"#.into()));
    let house = TestHouse::serving(&crm).await;
    for (name, tool, varies, status, code, sent) in [
        ("same", "crm/echo", 0, "failed", "loop_detected", 2),
        ("failing", "crm/broken", 1, "failed", "too_many_errors", 3),
        ("denied", "crm/other", 1, "blocked_by_policy", "too_many_denials", 0),
        ("endless", "crm/echo", 1, "failed", "budget_exceeded", 100),
    ] {
        let script: Vec<_> = (0..110).map(|turn| calls(tool, json!({"n": turn * varies}))).collect();
        let source = plan(json!({"name": name}), &[step("spin", &["crm/echo", "crm/broken"], &script)]);
        let before = crm.calls().len();
        assert_eq!(run_until(&house, &source, status).await["error_code"], code);
        assert_eq!(crm.calls().len() - before, sent, "{name}");
    }
}

#[tokio::test]
async fn a_kill_switch_blocks_a_run_and_a_viewer_sees_no_content() {
    let house = TestHouse::empty().await;
    let source = plan(json!({}), &[step("tell", &[], &[says("{{input.word}}")])]);
    let id = start(&house, &source, json!({"word": "CONFIDENTIAL"})).await;
    assert_eq!(house.until_run_is(&id, "succeeded").await["outputs"]["tell"], "CONFIDENTIAL");
    let seen = house.rest(&house.key("viewer").await).get(&format!("/plan-runs/{id}")).await.expect(200);
    assert_eq!(seen["status"], "succeeded");
    assert_lacks(&seen.to_string(), "CONFIDENTIAL");

    let organization = house.admin().id_of("/orgs", "default").await;
    house.admin().post(&format!("/orgs/{organization}/halt"), "{}").await.expect(200);
    let run = house.until_run_is(&start(&house, &source, json!({"word": ""})).await, "blocked_by_policy").await;
    assert_ended_for(&run, "halted", "kill switch");
}

#[tokio::test]
async fn no_digit_is_lost_in_an_event_or_a_handover() {
    let house = TestHouse::empty().await;
    let first = step("first", &[], &[says(r#"{"id": "{{input.id}}", "rate": 0.1234567890123456789, "sum": 19.5}"#)]);
    publish(&house, &plan(json!({}), &[with(first, json!({"outputs": [{"format": "json"}]}))])).await;
    let started = house.admin().post("/plan-runs", r#"{"plan": "job", "input": {"id": 123456789012345678901}}"#).await;
    let run = house.until_run_is(&string(&started.expect(201)["id"]), "succeeded").await;
    assert_eq!(
        run["outputs"]["first"],
        json!({"id": "123456789012345678901", "rate": "0.1234567890123456789", "sum": 19.5})
    );
}

#[tokio::test]
async fn a_grant_that_cannot_work_gets_advice_and_a_removed_server_fails_the_run() {
    let crm = Fixture::http().await;
    crm.define(&[
        json!({"name": "save", "inputSchema": {"type": "object", "properties": {"path": {}}, "required": ["path"]}}),
    ]);
    let house = TestHouse::serving(&crm).await;
    let misspelt = json!({"tools": [{"server": "crm", "tool": "save", "args": {"pth": {"type": "string"}}}]});
    let advice =
        publish(&house, &plan(json!({}), &[with(step("keep", &[], &[says("Done.")]), misspelt)])).await["advice"]
            .to_string();
    assert_contains(&advice, "so every call is denied");
    assert_contains(&advice, "save has no argument");

    house.cli(&["connection", "remove", "crm"]).await.ok();
    let id = string(&house.admin().post("/plan-runs", json!({"plan": "job"})).await.expect(201)["id"]);
    assert_ended_for(&house.until_run_is(&id, "failed").await, "server_missing", "crm");
}
