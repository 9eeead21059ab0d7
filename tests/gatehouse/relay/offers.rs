//! Resources, templates, prompts and completion.

use super::*;

fn completing(reference: Value) -> Value {
    json!({"ref": reference, "argument": {"name": "id", "value": ""}})
}

#[tokio::test]
async fn namesakes_on_upstreams_of_every_kind_all_stay_reachable_from_either_era() {
    let upstreams = every_upstream().await;
    let house = TestHouse::builder().upstreams(&upstreams).config(ALL_MAY_HAVE_ALL).start().await;

    for revision in ERAS {
        let client = house.mcp(&house.token("bot").await, revision).await;
        let (prompts, resources) = (client.listed("prompts").await, client.listed("resources").await);
        let templates = client.listed("resources/templates").await;
        assert_contains(client.read(OPEN).await.json["error"]["message"].as_str().unwrap(), "gatehouse://sse/file:");
        for (name, upstream) in &upstreams {
            let (prompt, uri) = (format!("{name}__help"), format!("gatehouse://{name}/{OPEN}"));
            let template = format!("gatehouse://{name}/crm://people/{{id}}");
            assert!(prompts.contains(&prompt) && resources.contains(&uri) && templates.contains(&template), "{name}");

            let got = client.ask("prompts/get", json!({"name": prompt, "arguments": {"topic": name}})).await;
            assert_eq!(got.result()["messages"][0]["content"]["text"], json!({"topic": name}).to_string());
            let read = client.read(&uri).await;
            assert_eq!(read.result()["contents"][0]["uri"], uri);
            assert_eq!(read.result()["cacheScope"].as_str(), (revision == MODERN).then_some("private"));
            client.read(&template.replace("{id}", "7")).await.result();
            let suggested =
                client.ask("completion/complete", completing(json!({"type": "ref/resource", "uri": template})));
            assert_eq!(suggested.await.result()["completion"]["values"], json!(["ann", "boss"]));

            assert_eq!(upstream.asked("prompts/get").last().unwrap()["name"], "help");
            assert_eq!(upstream.asked("completion/complete").last().unwrap()["ref"]["uri"], "crm://people/{id}");
        }
    }
    for (_, upstream) in &upstreams {
        let read: Vec<_> = upstream.asked("resources/read").iter().map(|params| params["uri"].clone()).collect();
        assert_eq!(read, [OPEN, "crm://people/7", OPEN, "crm://people/7"]);
    }
}

#[tokio::test]
async fn rules_for_tools_grant_no_resource_or_prompt_and_each_refusal_is_recorded() {
    let crm = upstream(Transport::Json, Era::Modern).await;
    let house = TestHouse::serving(&crm).await;
    let (bot, before) = (house.agent("bot").await, crm.received().len());

    for list in ["prompts", "resources", "resources/templates"] {
        assert_eq!(bot.listed(list).await, [""; 0]);
    }
    for (method, params) in [
        ("resources/read", json!({"uri": OPEN})),
        ("prompts/get", json!({"name": "crm__help", "arguments": {"topic": "x"}})),
        ("completion/complete", completing(json!({"type": "ref/prompt", "name": "crm__help"}))),
    ] {
        let refused = bot.ask(method, params).await;
        assert_contains(refused.rpc_error(200, REFUSED), "No rule allows");
        assert_eq!(refused.json["error"]["data"]["gatehouse/refusal"]["code"], "policy_denied");
    }

    assert!(crm.received()[before..].iter().all(|message| message.method.ends_with("/list")));
    let targets: Vec<_> = house.entries("tool.run.denied").await.iter().map(|it| it["target"].clone()).collect();
    assert_eq!(targets, ["resource:crm/file:///open/a", "prompt:crm/help", "prompt:crm/help"]);
}

#[tokio::test]
async fn no_spelling_of_a_uri_escapes_a_rule() {
    let crm = upstream(Transport::Json, Era::Modern).await;
    let rules = "
        agents: {narrow: {}, wide: {}}
        policies:
          narrow: {agents: [narrow], allow_resources: ['file:///open/*']}
          wide: {agents: [wide], allow_resources: [crm/*], deny_resources: ['file:///secret/*', 'crm/crm://people/boss']}";
    let house = TestHouse::builder().upstream("crm", &crm).config(rules).start().await;

    for agent in ["narrow", "wide"] {
        let client = house.agent(agent).await;
        assert_eq!(client.listed("resources").await, [OPEN]);
        for uri in ["file:///open/../secret/b", "file:///open/%2E%2e/secret/b", "file:///./secret/b"] {
            client.read(uri).await.rpc_error(200, -32602);
        }
        let spellings = ["FILE:///secret/b", "file:///%73ecret/b", "file:////secret/b", "file://localhost/secret/b"];
        let others = [SECRET, "gatehouse://crm/file:///secret/b", "crm/file:///secret/b", "b", "crm://people/boss?x"];
        for uri in spellings.into_iter().chain(others) {
            client.read(uri).await.rpc_error(200, REFUSED);
        }
        assert_eq!(crm.asked("resources/read"), [Value::Null; 0]);
    }
    let wide = house.agent("wide").await;
    let suggested =
        wide.ask("completion/complete", completing(json!({"type": "ref/resource", "uri": "crm://people/{id}"})));
    assert_eq!(suggested.await.result()["completion"], json!({"values": ["ann"]}));
    // A tool may link to one that no list has.
    assert_eq!(
        house.agent("narrow").await.read("file:///open/new").await.result()["contents"][0]["uri"],
        "file:///open/new"
    );
}

#[tokio::test]
async fn a_uri_is_plain_for_a_caller_who_may_have_it_from_one_server() {
    let (first, second) = (upstream(Transport::Json, Era::Modern).await, upstream(Transport::Json, Era::Legacy).await);
    let rules = "agents: {bot: {}}\npolicies: {rules: {allow_resources: [second/*]}}";
    let house = TestHouse::builder().upstream("first", &first).upstream("second", &second).config(rules).start().await;
    let bot = house.agent("bot").await;

    assert_eq!(bot.listed("resources").await, [OPEN, SECRET]);
    bot.read(OPEN).await.result();
    bot.read(&format!("gatehouse://first/{OPEN}")).await.rpc_error(200, REFUSED);

    assert_eq!((first.asked("resources/read").len(), second.asked("resources/read").len()), (0, 1));
}

#[tokio::test]
async fn a_tools_link_leads_back_to_its_own_server() {
    let (first, second) = (upstream(Transport::Json, Era::Modern).await, upstream(Transport::Json, Era::Modern).await);
    let links =
        [OPEN, "https://example.test/page"].map(|uri| json!({"type": "resource_link", "uri": uri, "name": "it"}));
    second.on("echo", Act::Reply(json!({"content": links}).to_string()));
    let house = TestHouse::builder().upstream("b", &second).config(ALL_MAY_HAVE_ALL).start().await;
    let bot = house.agent("bot").await;
    assert_eq!(bot.call("b__echo", "{}").await.result()["content"], json!(links));

    house.apply(&json!({"connections": {"a": first.spec()}}).to_string()).await;

    let content = bot.call("b__echo", "{}").await.result()["content"].clone();
    bot.read(content[0]["uri"].as_str().unwrap()).await.result();
    assert_eq!((first.asked("resources/read").len(), second.asked("resources/read").len()), (0, 1));
    assert_eq!(content[1], links[1]);
}

#[tokio::test]
async fn an_unknown_resource_has_the_code_of_each_era() {
    let house = open_house(&Fixture::http().await).await;
    let token = house.token("bot").await;

    for (revision, code) in [(LEGACY, -32002), (MODERN, -32602)] {
        let reply = house.mcp(&token, revision).await.read(OPEN).await;
        reply.rpc_error(200, code);
        assert_eq!(reply.json["error"]["data"]["uri"], OPEN);
    }
}

#[tokio::test]
async fn a_new_or_changed_prompt_is_held_until_it_is_accepted() {
    let crm = upstream(Transport::Json, Era::Modern).await;
    let house = open_house(&crm).await;
    let (bot, admin) = (house.agent("bot").await, house.admin());
    assert_eq!(admin.list("/tools").await.len(), 3);
    assert_contains(bot.ask("prompts/get", json!({"name": "crm__help"})).await.rpc_error(200, -32602), "topic");

    crm.offer_prompts([json!({"name": "help", "description": PLANTED}), json!({"name": "echo"})]);
    admin.post(&format!("/connections/{}/sync", admin.id_of("/connections", "crm").await), "{}").await.expect(200);

    assert_eq!(bot.listed("prompts").await, [""; 0]);
    assert_contains(bot.ask("prompts/get", json!({"name": "crm__echo"})).await.rpc_error(200, REFUSED), "held");
    assert_eq!(admin.named("/connections", "crm").await["held_tool_count"], 2);
    let diffs = house.cli(&["tool", "diff"]).await.ok();
    assert_contains(&diffs, PLANTED);
    for command in diffs.lines().filter_map(|line| line.strip_prefix("To accept this version: gatehouse ")) {
        assert_contains(&house.cli(&Vec::from_iter(command.split(' '))).await.ok(), "read prompt");
    }
    assert_eq!(bot.listed("prompts").await, ["crm__echo", "crm__help"]);
    assert_eq!(bot.tools().await, ["crm__ask", "crm__echo", "crm__hold"]);
}

#[tokio::test]
async fn what_a_server_lists_and_sends_is_redacted_and_screened() {
    const KEY: &str = "a-key-of-the-upstream";
    let crm = upstream(Transport::Json, Era::Modern).await;
    let contents = |text| Act::Reply(json!({"contents": [{"uri": OPEN, "text": text}]}).to_string());
    crm.on(OPEN, contents(KEY)).on(SECRET, contents(PLANTED));
    crm.offer_prompts([json!({"name": "help", "description": KEY})]);
    crm.offer_resources(&[OPEN, SECRET, &format!("x://{KEY}"), &format!("x://{PLANTED}")]);
    let builder = TestHouse::builder().connection("crm", crm.spec_with(json!({"headers": {"X-Key": KEY}})));
    let house =
        builder.config(ALL_MAY_HAVE_ALL).config("screening: {descriptions: block, results: block}").start().await;
    let bot = house.agent("bot").await;

    assert_eq!(bot.listed("resources").await, [OPEN, SECRET, "x://[redacted]"]);
    for reply in
        [bot.ask("resources/list", json!({})).await, bot.ask("prompts/list", json!({})).await, bot.read(OPEN).await]
    {
        assert_contains(&reply.body, "[redacted]");
        assert_lacks(&reply.body, KEY);
    }
    assert_contains(bot.read(SECRET).await.rpc_error(200, REFUSED), "withheld");
    bot.read(&format!("x://{KEY}")).await.result();
    assert_lacks(&house.admin().get("/audit?page_size=1000").await.body, KEY);
}

#[tokio::test]
async fn a_read_counts_for_flow_control_and_stops_at_a_kill_switch() {
    let (crm, mail) = (upstream(Transport::Json, Era::Modern).await, Fixture::http().await);
    let builder = TestHouse::builder().env("GATEHOUSE_HOLD_SECONDS", "0").config(ALL_MAY_HAVE_ALL);
    let builder = builder.connection("crm", crm.spec_with(json!({"labels": ["private", "untrusted"]})));
    let house = builder.connection("mail", mail.spec_with(json!({"labels": ["outbound"]}))).start().await;
    let bot = house.agent("bot").await;
    bot.call("mail__echo", "{}").await.text();

    assert_eq!(bot.read(OPEN).await.result()["_meta"]["gatehouse/labels"], json!(["untrusted"]));

    assert_contains(bot.call("mail__echo", "{}").await.refused("approval_required"), "resource:crm/*");
    house.cli(&["halt", "connection", "crm"]).await.ok();
    assert_contains(bot.read(OPEN).await.rpc_error(200, REFUSED), "kill switch");
}

#[tokio::test]
async fn a_read_or_a_prompt_can_wait_for_approval() {
    let crm = upstream(Transport::Json, Era::Modern).await;
    let rules = "agents: {bot: {}}\npolicies: {rules: {approve_resources: ['*'], approve_prompts: [help]}}";
    let house =
        TestHouse::builder().env("GATEHOUSE_HOLD_SECONDS", "0").upstream("crm", &crm).config(rules).start().await;
    let bot = house.agent("bot").await;

    let prompt = json!({"name": "crm__help", "arguments": {"topic": "x"}});
    for (method, params) in [("resources/read", json!({"uri": OPEN})), ("prompts/get", prompt)] {
        let refused = bot.ask(method, params.clone()).await;
        let id = refused.json["error"]["data"]["gatehouse/refusal"]["approval_id"].as_str().unwrap();
        assert!(crm.asked(method).is_empty());
        house.admin().post(&format!("//v1/approvals/{id}/approve"), "{}").await.expect(200);
        assert!(house.admin().post(&format!("//v1/approvals/{id}/execute"), "{}").await.status < 300);
        assert_eq!(bot.ask(method, params).await.result()["_meta"]["gatehouse/shared"], true);
        assert_eq!(crm.asked(method).len(), 1);
    }
    let suggested = bot.ask("completion/complete", completing(json!({"type": "ref/prompt", "name": "crm__help"})));
    assert_contains(suggested.await.rpc_error(200, REFUSED), "cannot be approved");
}

#[tokio::test]
async fn rules_for_resources_and_prompts_are_exported_explained_evaluated_and_replayed() {
    let crm = upstream(Transport::Json, Era::Modern).await;
    let rules = "
        agents: {bot: {}}
        policies:
          rules:
            allow_resources: [crm/*]
            rules: [{effect: allow, tool: 'prompt:help', args: {topic: {const: refunds}}}]";
    let house = TestHouse::builder().upstream("crm", &crm).config(rules).start().await;
    let bot = house.agent("bot").await;
    let help = async |topic| bot.ask("prompts/get", json!({"name": "crm__help", "arguments": {"topic": topic}})).await;
    help("refunds").await.result();
    help("salaries").await.rpc_error(200, REFUSED);
    bot.read(SECRET).await.result();

    let exported = house.admin().get("/export").await.expect(200);
    assert_eq!(exported["policies"]["rules"]["allow_resources"], json!(["crm/*"]));
    assert_eq!(exported["policies"]["rules"]["rules"][0]["tool"], "prompt:help");
    assert_eq!(house.admin().post("/apply", exported).await.expect(200)["changes"], json!([]));
    let explained = house.cli(&["explain", &format!("resource:{OPEN}"), "--agent", "bot"]).await.ok();
    assert_contains(&explained, "rules: allow resource:crm/*");
    for (target, decision) in [(OPEN, "allow"), ("elsewhere/x://y", "deny")] {
        let question =
            json!({"action": "resource.read", "target": format!("resource:{target}"), "subject": "agent:bot"});
        assert_eq!(house.admin().post("/policies/evaluate", question).await.expect(200)["decision"], decision);
    }
    house.write("draft.yaml", "policies: {more: {deny_resources: ['*secret*']}}");
    assert_contains(&house.cli(&["policy", "replay", "draft.yaml"]).await.ok(), "1 of 3 decisions would change");
}
