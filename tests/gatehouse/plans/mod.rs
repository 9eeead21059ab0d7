//! Plans and their runs, the agent, model providers, costs and the demo.

mod budgets;
mod commands;
mod costs;
mod demo;
mod durability;
mod providers;
mod steps;
mod triggers;
mod vendor;
mod versions;

use serde_json::{Value, json};

use crate::support::*;

/// The text of a plan named `job`, with `more` in its front matter.
fn plan(more: Value, steps: &[Value]) -> String {
    let heading = json!({
        "apiVersion": "openagentix.io/v1alpha1", "kind": "AgentPipeline", "name": "job", "version": "1.0.0",
        "owner": "tests", "agents": steps,
    });
    format!("---\n{:#}\n---\n", with(heading, more))
}

/// A simulated step that is granted these tools with any arguments, and plays these responses.
fn step(id: &str, tools: &[&str], responses: &[Value]) -> Value {
    let tools: Vec<_> = tools.iter().map(|tool| grant(tool)).collect();
    json!({
        "id": id, "provider": "simulated", "model": "scripted", "instructions": "Work.", "tools": tools,
        "simulation": {"responses": responses},
    })
}

fn grant(tool: &str) -> Value {
    let (server, tool) = tool.split_once('/').unwrap();
    json!({"server": server, "tool": tool, "allowAdditionalArgs": true})
}

/// A step whose one call waits for approval.
fn asking_step(tool: &str) -> Value {
    let step = step("ask", &[], &[calls(tool, json!({})), says("{{lastToolResult}}")]);
    with(step, json!({"tools": [with(grant(tool), json!({"approval": "required"}))]}))
}

fn calls(tool: &str, arguments: Value) -> Value {
    let (server, tool) = tool.split_once('/').unwrap();
    json!({"toolCalls": [{"server": server, "tool": tool, "args": arguments}]})
}

fn says(text: &str) -> Value {
    json!({"text": text})
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

#[track_caller]
fn string(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).into()
}

/// A tool's result that reports its usage.
fn reporting(usage: Value) -> Act {
    Act::Reply(json!({"content": [], "structuredContent": {"usage": usage}}).to_string())
}

async fn publish(house: &TestHouse, source: &str) -> Value {
    house.admin().post("/plans", json!({"source": source})).await.expect(201)
}

/// Publishes the plan, and gives the id of a new run.
async fn start(house: &TestHouse, source: &str, input: Value) -> String {
    let version = publish(house, source).await;
    string(&house.admin().post("/plan-runs", json!({"plan": version["id"], "input": input})).await.expect(201)["id"])
}

async fn run_until(house: &TestHouse, source: &str, status: &str) -> Value {
    house.until_run_is(&start(house, source, json!({})).await, status).await
}

/// `approve` or `reject`, for the request that the run waits on.
async fn decide(by: &Rest, run: &Value, verb: &str) -> Reply {
    by.post(&format!("//v1/approvals/{}/{verb}", string(&run["approval_id"])), "{}").await
}

/// The run's entries of this action.
fn entries_in<'a>(run: &'a Value, action: &str) -> Vec<&'a Value> {
    run["steps"].as_array().unwrap().iter().filter(|step| step["action"] == action).collect()
}

#[track_caller]
fn assert_ended_for(run: &Value, code: &str, words: &str) {
    assert_eq!(run["error_code"], code, "{}", run["error"]);
    assert_contains(&string(&run["error"]), words);
}

async fn ask_agent(caller: &Rest, request: &str) -> Value {
    caller.post("//v1/agent/run", json!({"request": request})).await.expect(200)
}

async fn set_price(house: &TestHouse, price: Value) {
    house.admin().post("/pricing", price).await.expect(201);
}

/// Delivers to a hook in the format's own scheme.
async fn deliver(house: &TestHouse, hook: &Value, delivery: &str, body: &Value, seconds_ago: i64) -> Reply {
    let timestamp = jiff::Timestamp::now().as_second() - seconds_ago;
    let signature = hmac_sha256(&string(&hook["secret"]), &format!("{timestamp}.{body}"));
    let sender = house.anonymous().with_header("x-oax-timestamp", &timestamp.to_string());
    let sender = sender.with_header("x-oax-signature", &format!("v1={signature}"));
    sender.with_header("x-oax-delivery", delivery).post(&path_of(hook), body).await
}

/// The port changes with each start.
fn path_of(hook: &Value) -> String {
    format!("//v1/hooks/{}", string(&hook["url"]).rsplit('/').next().unwrap())
}
