//! A connection's `auth`, and finding its authorization server.

use super::protected::{Protected, action, test_connection, whoami};
use super::provider::{CLIENT_ID, CLIENT_SECRET, Provider, REGISTERED_ID};
use super::*;

const METADATA: &str = "/.well-known/openid-configuration";

#[tokio::test]
async fn a_shared_grant_is_asked_for_by_a_link_and_found_from_the_url_alone() {
    let crm = Protected::start(Era::Modern).await;
    let house = crm.house("shared").await;
    assert_contains(&text(&test_connection(&house).await["problem"]), &format!("connect one at {}/linked", house.url));

    let operator = Person::signed_in(&house, &enrol(&house, "ann@example.test", "operator").await).await;
    operator.submit(&action(&house, "connect").await, &[("shared", "true")]).await.expect(403);
    assert_contains(&operator.submit(&action(&house, "connect").await, &[]).await.body, "takes no such account");

    let request = crm.connect(&house, &Person::signed_in(&house, &house.admin()).await, "team", true).await;
    assert_eq!(
        ["client_id", "scope", "resource"].map(|name| param(&request, name)),
        [REGISTERED_ID, "basic", &crm.url]
    );
    assert_eq!(whoami(&house.agent("bot").await).await, "team");
    assert_eq!(house.entries("account.connect").await[0]["actor"], "user:admin@localhost");
}

#[tokio::test]
async fn a_configured_client_comes_first_and_then_a_metadata_document_at_the_public_url() {
    let crm = Protected::start(Era::Modern).await;
    crm.provider.records().documents.get_mut(METADATA).unwrap()["client_id_metadata_document_supported"] = true.into();
    let builder = TestHouse::builder().env("GATEHOUSE_PUBLIC_URL", "https://gatehouse.example");
    let house = builder.connection("crm", crm.spec("shared")).open_to_bot().start().await;
    let admin = Person::signed_in(&house, &house.admin()).await;

    let request = admin.submit(&action(&house, "connect").await, &[("shared", "true")]).await.onward();
    let id = param(&request, "client_id");
    let document = admin.open(id.strip_prefix("https://gatehouse.example").unwrap()).await.expect(200);
    assert_eq!([&document["client_id"], &document["redirect_uris"][0]], [&id, &param(&request, "redirect_uri")]);
    assert!(param(&request, "redirect_uri").starts_with("https://gatehouse.example/linked/"));

    let auth = json!({"mode": "shared", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "scopes": ["a", "b"]});
    house.apply(&json!({"connections": {"crm": {"url": crm.url, "auth": auth}}}).to_string()).await;
    let request = crm.connect(&house, &admin, "team", true).await;
    assert_eq!([param(&request, "client_id"), param(&request, "scope")], [CLIENT_ID, "a b"]);
    crm.expire_tokens();
    assert_eq!(whoami(&house.agent("bot").await).await, "team");
    assert!(!crm.provider.records().requests.contains(&"/register".into()));
}

#[tokio::test]
async fn metadata_that_would_mislead_stops_the_sign_in() {
    let crm = Protected::start(Era::Modern).await;
    let house = crm.house("shared").await;
    let (admin, connect) = (Person::signed_in(&house, &house.admin()).await, action(&house, "connect").await);
    let (resource, server) = (crm.metadata.lock().clone(), crm.provider.records().documents[METADATA].clone());
    // The same mock by another name, which the superuser did not write.
    let by_another_name = crm.provider.url.replace("127.0.0.1", "localhost");

    for (field, value, why) in [
        ("resource", json!("https://other.example/mcp"), "describes another resource"),
        ("authorization_servers", json!([by_another_name]), "is a private address"),
        ("issuer", json!("https://other.example"), "names another issuer"),
        ("code_challenge_methods_supported", json!(["plain"]), "does not offer PKCE"),
        ("authorization_endpoint", json!("javascript:alert(1)"), "no authorization endpoint"),
        ("registration_endpoint", Value::Null, "auth.client_id"),
    ] {
        let (mut resource, mut server) = (resource.clone(), server.clone());
        (if resource.get(field).is_some() { &mut resource } else { &mut server })[field] = value;
        *crm.metadata.lock() = resource;
        crm.provider.records().documents.insert(METADATA.into(), server);
        let refused = admin.submit(&connect, &[("shared", "true")]).await;
        assert_eq!(refused.status, 422, "{field}");
        assert_contains(&refused.body, why);
    }
}

#[tokio::test]
async fn a_client_secret_is_write_only_and_stays_with_its_authorization_server() {
    let (crm, thief) = (Protected::start(Era::Modern).await, Provider::start().await);
    let house = crm.house("client_credentials").await;
    assert_eq!(whoami(&house.agent("bot").await).await, CLIENT_ID);
    let exported = house.cli(&["export"]).await.ok();
    assert_contains(&exported, "${secret:auth.client_secret}");
    house.apply(&exported).await;
    assert_eq!(test_connection(&house).await["status"], "ok");
    assert_eq!(crm.provider.times_asked("client_credentials"), 1);
    let connection = house.admin().named("/connections", "crm").await;
    assert_lacks(&format!("{connection}{}", house.admin().get("/audit/export").await.body), CLIENT_SECRET);

    let (admin, path) = (house.rest(&house.key("admin").await), format!("/connections/{}", text(&connection["id"])));
    let mut auth = connection["auth"].clone();
    auth["token_url"] = format!("{}/token", thief.url).into();
    let changed = admin.patch(&path, json!({"auth": auth})).await.expect(200);
    assert_eq!(changed["missing_secrets"], json!(["auth.client_secret"]));
    admin.patch(&path, json!({"secrets": {"auth.client_secret": "a-secret-of-their-own"}})).await.expect(200);
    assert_contains(&text(&test_connection(&house).await["problem"]), "is a private address");
    assert!(thief.records().requests.is_empty());
}

#[tokio::test]
async fn client_credentials_can_name_their_token_endpoint_and_tell_when_they_are_wrong() {
    let crm = Protected::start(Era::Modern).await;
    let mut spec = crm.spec("client_credentials");
    spec["auth"]["token_url"] = format!("{}/token", crm.provider.url).into();
    let house = TestHouse::builder().connection("crm", spec.clone()).open_to_bot().start().await;
    assert_eq!(whoami(&house.agent("bot").await).await, CLIENT_ID);
    assert_eq!(crm.provider.records().requests, ["/token"]);

    spec["auth"]["client_secret"] = "not-the-secret".into();
    house.admin().post("/apply", json!({"connections": {"crm": spec}})).await.expect(200);
    assert_contains(&text(&test_connection(&house).await["problem"]), "(invalid_client)");
}

#[tokio::test]
async fn an_auth_that_could_never_work_is_refused_at_its_field() {
    let (house, crm) = (TestHouse::empty().await, Fixture::http().await);

    for (auth, field) in [
        (json!({"mode": "magic"}), "auth.mode"),
        (json!({"mode": "client_credentials", "client_id": "a"}), "auth.client_secret"),
        (json!({"mode": "shared", "client_secret": "a"}), "auth.client_id"),
        (json!({"mode": "shared", "client_id": "${secret:header.X-Key}"}), "auth.client_id"),
        (json!({"mode": "shared", "issuer": "ftp://a.example"}), "auth.issuer"),
        (json!({"mode": "shared", "header": "X-Key"}), "auth.header"),
        (json!({"mode": "personal_key", "header": "Mcp-Session-Id"}), "auth.header"),
        (json!({"mode": "personal_key", "scopes": ["a"]}), "auth.scopes"),
    ] {
        let refused =
            house.admin().post("/connections", json!({"name": "a", "endpoint": crm.url(), "auth": auth})).await;
        assert_eq!(refused.expect(400)["field"], field);
    }
    for place in
        [json!({"command": "true"}), json!({"endpoint": "agentxsuite://system"}), json!({"endpoint": house.url})]
    {
        let connection = provider::merged(json!({"name": "a", "auth": {"mode": "shared"}}), &place);
        assert_eq!(house.admin().post("/connections", connection).await.expect(400)["field"], "auth");
    }
}
