//! From a refused request to a tool call: discovery, consent and the code.

use super::person::REDIRECT;
use super::*;

#[tokio::test]
async fn a_refused_client_is_led_to_consent_and_its_calls_name_the_person_and_the_agent() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let (ann, client) = (enrol(&house, "ann@example.test", "operator").await, Client::register(&house).await);
    let request = client.request(&[("resource", &format!("{}/mcp", house.url)), ("scope", "mcp offline_access")]);

    let to_sign_in = Person::stranger(&house).open(&request).await;
    assert_eq!(to_sign_in.header("location").unwrap(), format!("/sign-in?{}", encoded(&[("next", &request)])));
    let ann = Person::signed_in(&house, &ann).await;
    let page = ann.open(&request).await;
    for shown in ["Desk", "client.example", "ann@example.test", "bot", "default/dev"] {
        assert_contains(&page.body, shown);
    }
    assert_lacks(&page.body, "checked");
    assert_contains(page.header("content-security-policy").unwrap(), "frame-ancestors 'none'");

    let bot = house.admin().id_of("/agents", "bot").await;
    let back = ann.submit(&request, &[("verdict", "allow"), ("agent", &bot)]).await.onward();
    assert_eq!([param(&back, "state"), param(&back, "iss")], ["a&b", &house.url]);
    let redeemed = client.redeem(&param(&back, "code"), &[("resource", &format!("{}/mcp", house.url))]).await;
    assert_eq!(redeemed.header("cache-control"), Some("no-store"));
    let tokens = redeemed.expect(200);
    assert_eq!([&tokens["token_type"], &tokens["scope"]], ["Bearer", "mcp"]);
    assert_eq!(tokens["expires_in"], 3600);

    for revision in [LEGACY, MODERN] {
        house.mcp(&text(&tokens["access_token"]), revision).await.call("crm__echo", "{}").await.text();
    }
    assert_eq!(last_caller(&house).await, ["agent:bot@default/dev", "user:ann@example.test"]);
    assert_eq!(house.entries("grant.create").await[0]["actor"], "user:ann@example.test");
    assert!(crm.calls().iter().all(|call| !call.headers.contains_key("authorization")));
    house.rest(&text(&tokens["access_token"])).get("/agents").await.expect(403);
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn behind_a_proxy_every_document_and_challenge_uses_the_public_url() {
    const PUBLIC: &str = "https://gatehouse.example";
    let house = TestHouse::builder().open_to_bot().env("GATEHOUSE_PUBLIC_URL", PUBLIC).start().await;
    let (http, organization) = (house.anonymous(), house.admin().id_of("/orgs", "default").await);

    for path in ["/mcp".to_owned(), format!("/mcp/{organization}/dev")] {
        let metadata = format!("/.well-known/oauth-protected-resource{path}");
        let refused = http.post(&format!("/{path}"), "{}").await;
        let challenge = format!(r#"Bearer resource_metadata="{PUBLIC}{metadata}", scope="mcp""#);
        assert_eq!((refused.status, refused.header("www-authenticate")), (401, Some(challenge.as_str())));
        let document = http.get(&format!("/{metadata}")).await.expect(200);
        assert_eq!(document["resource"], format!("{PUBLIC}{path}"));
        assert_eq!(document["authorization_servers"], json!([PUBLIC]));
    }
    let server = http.get("//.well-known/oauth-authorization-server").await;
    assert_lacks(&server.body, "127.0.0.1");
    assert_eq!([&server.json["issuer"], &server.json["token_endpoint"]], [PUBLIC, &format!("{PUBLIC}/oauth/token")]);
    assert_eq!(server.json["code_challenge_methods_supported"], json!(["S256"]));

    let (admin, client) = (Person::signed_in(&house, &house.admin()).await, Client::register(&house).await);
    let by_private_address = admin.open(&client.request(&[("resource", &format!("{}/mcp", house.url))])).await.onward();
    assert_eq!([param(&by_private_address, "error"), param(&by_private_address, "iss")], ["invalid_target", PUBLIC]);
}

#[tokio::test]
async fn a_token_for_one_address_is_refused_at_another() {
    let crm = Fixture::http().await;
    let builder = TestHouse::builder().upstream("crm", &crm).open_to_bot();
    let mut house = builder.env("GATEHOUSE_PUBLIC_URL", "https://one.example").start().await;
    let (admin, mut client) = (Person::signed_in(&house, &house.admin()).await, Client::register(&house).await);
    let tokens = client.tokens(&house, &admin).await;
    house.restart().await;
    call_with(&house, &tokens["access_token"]).await.text();

    house.env.insert("GATEHOUSE_PUBLIC_URL".into(), "https://two.example".into());
    house.restart().await;
    client.http = house.anonymous();
    call_with(&house, &tokens["access_token"]).await.expect(401);
    assert_eq!(client.refresh(&tokens).await.oauth_error(), "invalid_grant");
}

#[tokio::test]
async fn a_faulty_request_goes_back_to_its_client_unless_the_redirect_is_in_doubt() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let (admin, client) = (Person::signed_in(&house, &house.admin()).await, Client::register(&house).await);
    let bot = house.admin().id_of("/agents", "bot").await;
    let allow = [("verdict", "allow"), ("agent", bot.as_str())];

    for (change, error) in [
        (("response_type", "token"), "unsupported_response_type"),
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("resource", &format!("{}/api/v1", house.url)), "invalid_target"),
    ] {
        let request = client.request(&[change]);
        for back in [admin.open(&request).await.onward(), admin.submit(&request, &allow).await.onward()] {
            assert_eq!(
                ["error", "state", "iss", "code"].map(|name| param(&back, name)),
                [error, "a&b", &house.url, ""]
            );
        }
    }
    for change in [
        ("redirect_uri", "https://other.example/callback"),
        ("redirect_uri", &format!("{REDIRECT}/deeper")),
        ("redirect_uri", &format!("{REDIRECT}?more=1")),
        ("redirect_uri", "https://client.example:8443/callback"),
        ("redirect_uri", "http://127.0.0.1:4000/other"),
        ("redirect_uri", ""),
        ("client_id", "nobody"),
        ("client_id", &client.id.replacen("ghc_e", "ghc_f", 1)),
    ] {
        let request = client.request(&[change]);
        for reply in [admin.open(&request).await, admin.submit(&request, &allow).await] {
            assert_eq!((reply.status, reply.header("location")), (400, None), "{change:?}");
        }
    }
    let denied = admin.submit(&client.request(&[]), &[("verdict", "deny"), ("agent", &bot)]).await.onward();
    assert_eq!([param(&denied, "error"), param(&denied, "code")], ["access_denied", ""]);
    admin.submit(&client.request(&[]), &[("verdict", "allow")]).await.expect(400);
    assert!(house.entries("grant.create").await.is_empty());

    assert_ne!(client.code(&admin, &bot, &[("redirect_uri", "http://127.0.0.1:4000/callback")]).await, "");
}

#[tokio::test]
async fn a_code_works_once_for_its_own_client_and_a_second_use_ends_the_grant() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let (admin, client) = (Person::signed_in(&house, &house.admin()).await, Client::register(&house).await);
    let (bot, other) = (house.admin().id_of("/agents", "bot").await, Client::register(&house).await);
    let code = client.code(&admin, &bot, &[]).await;

    for (change, error) in [
        (("code_verifier", "another-verifier-that-is-long-enough-to-be-accepted"), "invalid_grant"),
        (("code_verifier", ""), "invalid_grant"),
        (("redirect_uri", "http://127.0.0.1/callback"), "invalid_grant"),
        (("client_id", &other.id), "invalid_grant"),
        (("client_id", ""), "invalid_client"),
        (("code", &code.replacen(".0.", ".1.", 1)), "invalid_grant"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("grant_type", "password"), "unsupported_grant_type"),
    ] {
        assert_eq!(client.redeem(&code, &[change]).await.oauth_error(), error, "{change:?}");
    }
    assert_eq!(client.refresh(&json!({"refresh_token": code})).await.oauth_error(), "invalid_grant");
    let tokens = client.redeem(&code, &[]).await.expect(200);
    call_with(&house, &tokens["access_token"]).await.text();
    call_with(&house, &tokens["refresh_token"]).await.expect(401);

    assert_eq!(client.redeem(&code, &[]).await.oauth_error(), "invalid_grant");
    call_with(&house, &tokens["access_token"]).await.expect(401);
    assert_eq!(client.refresh(&tokens).await.oauth_error(), "invalid_grant");

    let late = client.code(&admin, &bot, &[]).await;
    house.sql("UPDATE agent_tokens SET created_at = created_at - 301000000").await;
    assert_contains(&client.redeem(&late, &[]).await.body, "expired");
}

#[tokio::test]
async fn a_person_is_offered_only_the_agents_that_they_may_act_as_at_the_resource() {
    let house = TestHouse::builder().open_to_bot().start().await;
    house.apply("environment: prod\nagents: {live: {}, retired: {enabled: false}}").await;
    house.apply("organization: globex\nagents: {foreign: {}}").await;
    let ann = Person::signed_in(&house, &enrol(&house, "ann@example.test", "operator").await).await;
    let (client, home) = (Client::register(&house).await, house.admin().id_of("/orgs", "default").await);
    let in_dev = format!("{}/mcp/{home}/dev", house.url);

    for (resource, offered) in [("", ["bot", "live"].as_slice()), (&in_dev, &["bot"])] {
        let request = client.request(&[("resource", resource)]);
        let page = ann.open(&request).await.body;
        for name in ["bot", "live", "retired", "foreign"] {
            let (id, is_offered) = (house.admin().id_of("/agents", name).await, offered.contains(&name));
            assert_eq!(page.contains(&id), is_offered, "{name}");
            let answered = ann.submit(&request, &[("verdict", "allow"), ("agent", &id)]).await;
            assert_eq!(answered.status, if is_offered { 303 } else { 404 }, "{name}");
        }
    }
}

#[tokio::test]
async fn a_client_that_asks_for_less_gets_less() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    let (admin, client) = (Person::signed_in(&house, &house.admin()).await, Client::register(&house).await);
    let code = client.code(&admin, &house.admin().id_of("/agents", "bot").await, &[("scope", "mcp:tools")]).await;
    let tokens = client.redeem(&code, &[]).await.expect(200);

    assert_eq!(tokens["scope"], "mcp:tools");
    let refused = call_with(&house, &tokens["access_token"]).await;
    assert_eq!(refused.status, 403);
    assert_contains(refused.header("www-authenticate").unwrap(), r#"scope="mcp:run", resource_metadata="#);
}
