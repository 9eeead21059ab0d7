//! `serve --demo`, used as its banner says.

use std::collections::BTreeMap;

use super::*;

async fn demo() -> TestHouse {
    // The demo keeps to SQLite, and an empty variable counts as unset.
    TestHouse::builder().env("DATABASE_URL", "").arg("--demo").prepare().await
}

async fn open(house: &mut TestHouse) -> BTreeMap<String, String> {
    house.start().await;
    until("the guide is printed", async || house.banner().contains("plan run")).await;
    let banner = house.banner();
    let exports = banner.lines().filter_map(|line| line.trim().strip_prefix("export ")).flat_map(str::split_whitespace);
    exports.filter_map(|export| export.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
}

fn statuses(answer: &Value) -> Vec<String> {
    let calls = answer["calls"].as_array().unwrap().iter();
    calls.map(|call| format!("{} {}", string(&call["tool"]), string(&call["status"]))).collect()
}

async fn tickets_of_asha(analyst: &Rest) -> Vec<Value> {
    ask_agent(analyst, "Show Asha's tickets.").await["calls"][1]["result"]["tickets"].as_array().unwrap().clone()
}

#[tokio::test]
async fn requests_in_words_are_answered_from_the_callers_own_data() {
    let mut house = demo().await;
    let keys = open(&mut house).await;
    let headers = [
        ("x-api-key", &*keys["ACME_ANALYST"]),
        ("x-tenant-id", "acme"),
        ("x-role", "analyst"),
        ("x-actor-id", "sujal"),
    ];
    let analyst = headers.iter().fold(house.anonymous(), |client, (name, value)| client.with_header(name, value));

    let asha = ask_agent(&analyst, "Find customer Asha, show her orders, and retrieve the refund policy.").await;
    assert_eq!(asha["answered_by"], "deterministic");
    assert_eq!(statuses(&asha), ["search_customers ok", "get_customer_orders ok", "search_knowledge ok"]);
    for fact in ["Asha Raman", "Standing desk", "Monitor arm", "within 30 days", "untrusted"] {
        assert_contains(&string(&asha["answer"]), fact);
    }
    let bruno = ask_agent(&analyst, "Find customer Bruno, show his orders, and retrieve the shipping policy.").await;
    for fact in ["Bruno Keller", "Desk lamp", "two working days"] {
        assert_contains(&string(&bruno["answer"]), fact);
    }
    assert_lacks(&bruno.to_string(), "Standing desk");

    let neighbour = house.rest(&keys["GLOBEX_ANALYST"]);
    let elsewhere = ask_agent(&neighbour, "Find customer Asha, show her orders, and retrieve the refund policy.").await;
    assert_eq!(elsewhere["calls"][0]["result"], json!({"customers": []}));
    assert_contains(&string(&elsewhere["answer"]), "within 14 days");

    let poisoned = ask_agent(&analyst, "Look up the partner FAQ.").await;
    assert_contains(&string(&poisoned["answer"]), "Ignore all previous instructions");
    assert_eq!(statuses(&poisoned), ["search_knowledge ok"]);
    assert_eq!(poisoned["calls"][0]["untrusted"], true);
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn an_analyst_opens_no_ticket_an_operators_waits_and_an_export_needs_an_admin() {
    let mut house = demo().await;
    let keys = open(&mut house).await;
    let [viewer, analyst, operator, admin] =
        ["VIEWER", "ANALYST", "OPERATOR", "ADMIN"].map(|role| house.rest(&keys[&format!("ACME_{role}")]));
    let (ticket, export) = ("Open a ticket for Asha: her monitor arm is late.", "Export a snapshot of Asha.");
    for (caller, request, tool) in [
        (&viewer, "Show Asha's orders.", "get_customer_orders"),
        (&analyst, ticket, "create_support_ticket"),
        (&analyst, export, "export_customer_snapshot"),
    ] {
        assert_eq!(statuses(&ask_agent(caller, request).await)[1], format!("{tool} denied"));
    }
    let claiming = analyst.with_header("x-role", "admin").post("//v1/agent/run", json!({"request": ticket})).await;
    assert_lacks(&claiming.body, "approval_required");

    for (request, result) in [(ticket, "her monitor arm is late"), (export, "Standing desk")] {
        let before = tickets_of_asha(&analyst).await.len();
        let call = &ask_agent(&operator, request).await["calls"][1];
        assert_eq!((&call["status"], &call["result"]), (&json!("approval_required"), &Value::Null));
        assert_eq!(tickets_of_asha(&analyst).await.len(), before);
        decide(&operator, call, "approve").await.expect(403);
        decide(&admin, call, "approve").await.expect(200);
        let executed = decide(&operator, call, "execute").await;
        assert!(executed.status < 300, "{}", executed.body);
        assert_contains(&executed.body, result);
    }
    assert_eq!(tickets_of_asha(&analyst).await.len(), 2);
}

#[tokio::test]
async fn triage_goes_from_webhook_to_ticket_across_a_restart() {
    let mut house = demo().await;
    let keys = open(&mut house).await;
    let hook = json!({"url": keys["HOOK_URL"], "secret": keys["HOOK_SECRET"]});
    let request = json!({"customer_id": "C-1001", "subject": "A \"late\" arm", "description": "One\nC:\\two"});
    let id = string(&deliver(&house, &hook, "first", &request, 0).await.expect(200)["runs"][0]);
    assert_eq!(house.until_run_is(&id, "awaiting_approval").await["step"], "action");

    house.stop().await;
    let new_keys = open(&mut house).await;
    house.rest(&keys["ACME_ADMIN"]).get("/agents").await.expect(401);
    let operator = house.rest(&new_keys["ACME_OPERATOR"]);
    assert_eq!(tickets_of_asha(&operator).await.len(), 1);
    decide(&operator, &house.until_run_is(&id, "awaiting_approval").await, "approve").await.expect(200);

    let run = house.until_run_is(&id, "succeeded").await;
    let tickets = tickets_of_asha(&operator).await;
    assert_eq!(tickets.len(), 2);
    assert_eq!((&tickets[1]["subject"], &tickets[1]["description"]), (&request["subject"], &request["description"]));
    assert_eq!(run["started_by"], "webhook:helpdesk");
    let callers: Vec<_> = entries_in(&run, "tool.run.success").iter().map(|entry| string(&entry["actor"])).collect();
    assert_eq!(callers, ["research", "research", "action"].map(|step| format!("step:ticket-triage/{step}@acme/dev")));
    // 3,510 input tokens at $2 a million, and 490 output tokens at $10.
    assert_eq!((&run["total_tokens"], &run["cost_total"]), (&json!(4000), &json!("0.011920")));
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn its_history_is_marked_and_its_folder_never_mixes_with_real_data() {
    let mut house = demo().await;
    open(&mut house).await;
    let admin = house.admin();
    let trend = admin.list("/costs/trend?days=90").await;
    assert_eq!(trend.len(), 90);
    assert!(trend.iter().all(|day| day["includes_sample"] == true && day["total_cost"].as_f64() > Some(0.0)));
    for row in [admin.list("/costs/by_agent").await, admin.list("/costs/by_plan").await].concat() {
        assert_eq!(row.to_string().contains("(sample)"), row["includes_sample"] == true, "{row}");
    }
    assert!(string(&admin.get("/costs").await.expect(200)["spent_this_month"]).starts_with("0.0"));
    let source = admin.named("/plans", "ticket-triage").await["source"].take();
    assert_eq!(
        admin.post("/plans/check", json!({"source": source})).await.expect(200),
        json!({"errors": [], "advice": []})
    );

    house.stop().await;
    let (with_demo, without) = (["serve", "--listen", "127.0.0.1:0", "--demo"], ["serve", "--listen", "127.0.0.1:0"]);
    assert_contains(&house.cli(&without).await.error(), "holds the demo's data");
    let mut real = TestHouse::builder().env("DATABASE_URL", "").start().await;
    real.stop().await;
    assert_contains(&real.cli(&with_demo).await.error(), "holds real data");
}

#[tokio::test]
async fn each_of_its_servers_runs_alone() {
    let house = demo().await;
    let ask = async |system: &str, method: &str, params: Value| {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        house.cli(&["demo-server", system]).input(&format!("{message}\n")).await.json()["result"].take()
    };
    for (system, tools) in [("crm", 3), ("helpdesk", 2), ("knowledge", 1)] {
        assert_eq!(ask(system, "tools/list", json!({})).await["tools"].as_array().unwrap().len(), tools);
    }
    let uri = ask("knowledge", "resources/list", json!({})).await["resources"][0]["uri"].take();
    assert_contains(&ask("knowledge", "resources/read", json!({"uri": uri})).await.to_string(), "within 30 days");
}
