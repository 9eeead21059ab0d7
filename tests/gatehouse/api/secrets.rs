//! Secrets are planted through every door, and then looked for everywhere.

use std::fs;

use reqwest::Method;

use super::Browser;
use super::routes::cases;
use super::*;

const HEADER: &str = "planted-in-a-header";
const VARIABLE: &str = "planted/in\"the-environment";
const ARGUMENT: &str = "planted-in-an-argument";
const QUERY: &str = "planted-in-a-query";
const LOGIN: &str = "planted-in-a-login";
const STORED: &str = "planted-in-the-store";
const STORED_VARIABLE: &str = "planted-by-env-ref";
/// What all of those have in common, in any escaping.
const MARK: &str = "planted";

#[tokio::test]
async fn no_secret_is_stored_logged_or_shown_even_when_an_upstream_echoes_it() {
    let mut house = TestHouse::builder()
        .env("SECRETSTORE_FERNET_KEY", OLD_KEY)
        .env("GATEHOUSE_LOG", "debug")
        .open_to_bot()
        .start()
        .await;
    let admin = house.admin();
    let cli_key = fs::read_to_string(house.data().join("cli.key")).unwrap().trim().to_owned();
    let echo = [HEADER, VARIABLE, ARGUMENT, QUERY, LOGIN, STORED, STORED_VARIABLE, OLD_KEY, &cli_key].join(" ");
    let (web, child) = (Fixture::start(Transport::Events, Era::Modern).await, Fixture::stdio().await);
    let mut shown = plant(&admin, &web, &child).await;

    let (token, service_key) = (house.token("bot").await, house.key("admin").await);
    let invitation =
        admin.post("/invitations", json!({"email": "late@example.test", "role": "admin"})).await.expect(201);
    let personal_key = house.enrol("default", "ann@example.test", "admin").await;
    shown.push(house.log_in("ann@example.test", "planted-as-a-wrong-password").await.body);

    let bot = house.mcp(&token, MODERN).await;
    for (name, server) in [("web", &web), ("child", &child)] {
        let tools = ["result", "error", "log", "hold"];
        server.define(tools.map(|name| json!({"name": name, "description": echo, "inputSchema": {"type": "object"}})));
        let result = json!({"content": [{"type": "text", "text": echo}], "structuredContent": {&echo: echo}});
        server.on("result", Act::Reply(result.to_string())).on("log", Act::Log(echo.clone()));
        server.on("error", Act::Fail(json!({"code": -1, "message": echo, "data": [echo]}).to_string()));
        let connection = format!("/connections/{}", admin.id_of("/connections", name).await);
        admin.post(&format!("{connection}/sync"), "").await.expect(200);

        let mut echoes = vec![bot.ask("tools/list", json!({})).await.body];
        for tool in ["result", "error", "log"].map(|tool| format!("{name}__{tool}")) {
            echoes.push(bot.call(&tool, json!({"said": echo})).await.body);
            echoes.push(house.execute("bot", &tool, json!({"said": echo})).await.body);
        }
        let held = bot.call_request(1, &format!("{name}__hold"), json!({"said": echo}), json!({"progressToken": 1}));
        let mut events = Events::open(held).await;
        echoes.push(events.next().await.unwrap()["params"]["message"].to_string());
        server.release();
        echoes.push(events.next().await.unwrap().to_string());
        echoes.iter().for_each(|echo| assert_contains(echo, "[redacted]"));
        shown.extend(echoes);
    }
    let test_child = format!("/connections/{}/test", admin.id_of("/connections", "child").await);
    until("the child's standard error is shown", async || {
        shown.push(admin.post(&test_child, "").await.expect(200)["log"].to_string());
        shown.last().unwrap().contains("[redacted]")
    })
    .await;

    for case in cases().iter().filter(|case| case.method == Method::GET && !case.path.contains('{')) {
        let reply = admin.get(&format!("/{}", case.path)).await;
        assert_eq!(reply.status, 200, "{case}");
        shown.push(reply.body);
    }
    let browser = Browser::signed_in(&house, &admin).await;
    for run in each(&admin.list("/runs").await, "id") {
        let page = browser.http.get(&format!("//calls?open={run}")).await.body;
        assert_contains(&page, "[redacted]");
        shown.push(page);
        shown.push(admin.get(&format!("/runs/{run}")).await.body);
    }
    shown.push(admin.get(&format!("/agents/{}/tokens", admin.id_of("/agents", "bot").await)).await.body);
    shown.push(admin.get("/audit/export?format=csv").await.body);
    shown.push(house.cli(&["export"]).await.ok());
    shown.push(stored(&house).await);
    house.stop().await;
    shown.extend([stored(&house).await, house.log(), house.banner()]);

    let invitation = text(&invitation["token"]);
    for secret in [MARK, PASSWORD, OLD_KEY, &cli_key, &token, &service_key, &personal_key, &invitation] {
        for (place, text) in shown.iter().filter_map(|text| Some((text.find(secret)?, text))) {
            let around = &text.as_bytes()[place.saturating_sub(300)..text.len().min(place + 100)];
            assert_lacks(&String::from_utf8_lossy(around), secret);
        }
    }
}

/// Makes the connections `web` and `child`, sees that their secrets arrive, and gives all that the API said.
async fn plant(admin: &Rest, web: &Fixture, child: &Fixture) -> Vec<String> {
    let store = async |value: &str| {
        admin.post("/connections/store-secret", json!({"key": "k", "value": value})).await.expect(201)["secret_ref"]
            .clone()
    };
    let url = web.url().replace("://", &format!("://ann:{LOGIN}@")) + &format!("?api_key={QUERY}");
    let mut args = child.spec()["args"].as_array().unwrap().clone();
    args.extend(["--".into(), format!("--token={ARGUMENT}").into()]);
    let connections = [
        json!({
            "name": "web", "pin": false, "endpoint": url, "headers": {"X-Key": HEADER},
            "auth_method": "bearer", "secret_ref": store(STORED).await,
        }),
        child.spec_with(json!({
            "name": "child", "pin": false, "args": args, "env": {"API_TOKEN": VARIABLE},
            "env_ref": store(&json!({"DB_PASSWORD": STORED_VARIABLE}).to_string()).await,
        })),
    ];
    let mut said = Vec::new();
    for connection in connections {
        let created = admin.post("/connections", connection).await.expect(201);
        let tested = admin.post(&format!("/connections/{}/test", text(&created["id"])), "").await.expect(200);
        assert_eq!(tested["status"], "ok", "{tested}");
        said.extend([created.to_string(), tested.to_string()]);
    }
    let (headers, environment) = (&web.received()[0].headers, &child.children()[0].environment);
    assert_eq!([&headers["x-key"], &headers["authorization"]], [HEADER, &format!("Bearer {STORED}")]);
    assert_eq!([&environment["API_TOKEN"], &environment["DB_PASSWORD"]], [VARIABLE, STORED_VARIABLE]);
    said
}

/// SQLite's files, or every row in PostgreSQL.
async fn stored(house: &TestHouse) -> String {
    let mut all = String::new();
    if is_postgres() {
        let dump = house.rows("SELECT schema_to_xml('public', false, false, '')::text").await;
        all = dump[0].try_get_by_index(0).unwrap();
    }
    for file in house.data().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if !file.ends_with("cli.key") {
            all += &String::from_utf8_lossy(&fs::read(file).unwrap());
        }
    }
    assert_contains(&all, "ann@example.test");
    all
}

#[tokio::test]
async fn an_error_does_not_quote_a_secret_that_was_put_in_the_wrong_place() {
    let house = TestHouse::empty().await;

    for (path, body, secret) in [
        ("/auth/login", json!({"email": "a@b", "password": 987654321}), "987654321"),
        ("/connections", json!({"name": "a", "headers": HEADER}), MARK),
        ("/connections", json!({"name": "a", "auth_method": HEADER}), MARK),
        ("/connections", json!({"name": "a", "endpoint": HEADER}), MARK),
        ("/connections", json!({"name": "a", "secret_ref": HEADER}), MARK),
        ("/connections", json!(HEADER), MARK),
        ("/connections", json!({"name": "a", "endpoint": house.url, "headers": {"X-Key": "planted\nhere"}}), MARK),
    ] {
        assert_lacks(&house.admin().post(path, body).await.expect(400).to_string(), secret);
    }
    assert_lacks(&house.rest(HEADER).get("/agents").await.expect(401).to_string(), MARK);
}

#[tokio::test]
async fn a_urls_login_is_redacted_in_the_form_in_which_it_is_sent() {
    let crm = Fixture::http().await;
    let url = crm.url().replace("://", &format!("://ann:{LOGIN}@"));
    let house = TestHouse::builder().connection("crm", json!({"url": url})).open_to_bot().start().await;
    let sent = crm.received()[0].headers["authorization"].to_str().unwrap().to_owned();
    let encoded = sent.strip_prefix("Basic ").unwrap();
    let echo = json!({"content": [{"type": "text", "text": format!("got {sent}, that is {encoded}")}]});
    crm.on("echo", Act::Reply(echo.to_string()));

    assert_eq!(house.agent("bot").await.call("crm__echo", "{}").await.text(), "got [redacted], that is [redacted]");
    assert_lacks(&house.admin().get("/audit/export").await.body, encoded);
}

/// The redactor is built anew for each secret, and one that repeats itself is its worst case.
#[tokio::test]
async fn a_secret_may_have_64_kib_however_repetitive_and_no_more() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let (admin, longest) = (house.admin(), "a".repeat(64 << 10));
    let store = async |value: &str| admin.post("/connections/store-secret", json!({"key": "k", "value": value})).await;

    let too_long = format!("{longest}a");
    assert_eq!(store(&too_long).await.field_at_fault(), "value");
    let connection = json!({"name": "other", "endpoint": crm.url(), "headers": {"X-Key": too_long}});
    assert_contains(&admin.post("/connections", connection).await.expect(400).to_string(), "longer than 64 KiB");

    store(&longest).await.expect(201);
    let echoed = house.agent("bot").await.call("crm__echo", json!({"said": longest})).await;
    assert_eq!(echoed.text(), r#"{"said":"[redacted]"}"#);
}
