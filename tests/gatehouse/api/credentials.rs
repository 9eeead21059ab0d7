//! Keys, tokens, the headers that go with them, and requests from browsers.

use reqwest::Method;

use super::*;

#[tokio::test]
async fn each_credential_works_under_all_three_headers_until_it_is_revoked() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let (admin, personal) = (house.admin(), house.enrol("default", "ann@example.test", "viewer").await);
    let service = admin.post("/keys", json!({"name": "ci", "role": "viewer"})).await.expect(201);
    let tokens = format!("/agents/{}/tokens", admin.id_of("/agents", "bot").await);
    let token = admin.post(&tokens, "{}").await.expect(201);
    let assert_all_get = async |status| {
        for credential in [&personal, &text(&service["key"]), &text(&token["token"])] {
            for (header, scheme) in [("authorization", "Bearer "), ("authorization", "Token "), ("x-api-key", "")] {
                let client = house.anonymous().with_header(header, &format!("{scheme}{credential}"));
                client.get("//.well-known/mcp/tools").await.expect(status);
            }
        }
    };
    assert_all_get(200).await;

    assert_has_fields(&house.rest(&personal).post("/auth/logout/", "").await.expect(200), "message");
    admin.delete(&format!("/keys/{}", text(&service["id"]))).await.expect(204);
    admin.delete(&format!("{tokens}/{}", text(&token["token_info"]["jti"]))).await.expect(204);
    assert_all_get(401).await;
}

#[tokio::test]
async fn a_token_has_its_scopes_and_ends_with_its_agent_or_its_revocation() {
    let house = TestHouse::serving(&Fixture::http().await).await;
    let admin = house.admin();
    let agent = format!("/agents/{}", admin.id_of("/agents", "bot").await);
    let wanted =
        json!({"name": "ci", "purpose": "ci-cd", "ttl_minutes": 30, "scopes": ["mcp:tools"], "metadata": {"a": 1}});
    let issued = admin.post(&format!("{agent}/tokens/"), wanted).await.expect(201);
    let bot = house.rest(&text(&issued["token"]));
    let list_tools = async || bot.get("//.well-known/mcp/tools").await.status;
    assert_has_fields(
        &issued["token_info"],
        "name purpose jti scopes issued_to issued_to_email expires_at revoked_at revoked_by status is_revoked \
         is_expired last_used_at use_count",
    );

    assert_eq!(list_tools().await, 200);
    assert_eq!(bot.get("//.well-known/mcp/manifest.json").await.error_code(403), "insufficient_scope");
    assert_eq!(bot.post("/runs/execute", json!({"tool": "echo"})).await.error_code(403), "insufficient_scope");
    assert_eq!(admin.get(&format!("{agent}/tokens/")).await.expect(200)[0]["use_count"], 3);

    for (enabled, status) in [(false, 401), (true, 200)] {
        admin.patch(&agent, json!({"enabled": enabled})).await.expect(200);
        assert_eq!(list_tools().await, status);
    }
    let revoke = format!("{agent}/tokens/{}/revoke/", text(&issued["token_info"]["jti"]));
    assert_eq!(admin.post(&revoke, "").await.expect(200)["status"], "revoked");
    assert_eq!(list_tools().await, 401);
}

#[tokio::test]
async fn a_token_counts_only_with_its_own_signature() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let (one, other) = (house.token("bot").await, house.token("bot").await);
    let (signed, signature) = (one.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
    let alg_none = format!("eyJhbGciOiJub25lIn0.{}.", signed.split_once('.').unwrap().1);

    for token in [format!("{signed}.{signature}"), alg_none] {
        assert_eq!(house.rest(&token).get("//.well-known/mcp/tools").await.error_code(401), "invalid_token");
    }
}

#[tokio::test]
async fn nobody_revokes_a_credential_through_what_is_their_own() {
    let house = TestHouse::builder().open_to_bot().start().await;
    house.apply("{organization: globex, agents: {spy: {}}}").await;
    let (admin, stranger) = (house.admin(), house.rest(&house.enrol("globex", "eve@globex.test", "admin").await));
    let key = admin.id_of("/auth/me/keys", "command line").await;
    let tokens = format!("/agents/{}/tokens", admin.id_of("/agents", "bot").await);
    let jti = text(&admin.post(&tokens, "{}").await.expect(201)["token_info"]["jti"]);

    stranger.delete(&format!("/auth/me/keys/{key}")).await.expect(404);
    stranger.delete(&format!("/agents/{}/tokens/{jti}", stranger.id_of("/agents", "spy").await)).await.expect(404);
    assert_eq!(each(&admin.list(&tokens).await, "status"), ["active"]);
}

#[tokio::test]
async fn the_tenant_header_must_match_and_then_chooses() {
    let house = TestHouse::builder().open_to_bot().start().await;
    house.apply("{organization: globex, agents: {spy: {}}}").await;
    let (default, globex) = (house.organization_id("default").await, house.organization_id("globex").await);

    for credential in [house.key("admin").await, house.token("bot").await] {
        for (tenant, status) in [("default", 200), (&default, 200), ("globex", 403), (&globex, 403), ("none", 403)] {
            house
                .rest(&credential)
                .with_header("x-tenant-id", tenant)
                .get("//.well-known/mcp/tools")
                .await
                .expect(status);
        }
    }
    let in_globex = house.admin().with_header("x-tenant-id", "globex");
    assert_eq!(each(&in_globex.list("/agents").await, "name"), ["spy"]);
    in_globex.get(&format!("/orgs/{default}/agents")).await.expect(404);
}

#[tokio::test]
async fn the_role_header_only_narrows() {
    let house = TestHouse::builder()
        .upstream("crm", &Fixture::http().await)
        .config("policies: {viewers: {roles: [viewer], allow: [echo]}}")
        .start()
        .await;
    let (viewer, narrowed) = (house.rest(&house.key("viewer").await), house.admin().with_header("x-role", "viewer"));

    viewer.with_header("x-role", "admin").post("/agents", json!({"name": "a"})).await.expect(403);
    narrowed.get("/agents").await.expect(200);
    for path in ["/agents", "/auth/me/keys", "/orgs"] {
        narrowed.post(path, json!({"name": "a"})).await.expect(403);
    }
    viewer.post("//.well-known/mcp/run", json!({"name": "echo"})).await.expect(200);
    narrowed.post("//.well-known/mcp/run", json!({"name": "echo"})).await.expect(403);

    assert_eq!(viewer.with_header("x-role", "root").get("/agents").await.field_at_fault(), "X-Role");
    let twice = house.admin().request(Method::GET, "/keys").header("x-role", "admin").header("x-role", "viewer");
    assert_eq!(Reply::to(twice).await.field_at_fault(), "x-role");
}

#[tokio::test]
async fn the_actor_header_is_recorded_as_a_claim() {
    let house = TestHouse::empty().await;
    let key = house.rest(&house.key("admin").await).with_header("x-actor-id", "user:admin@localhost");

    key.create("/agents", json!({"name": "a"})).await;
    key.post("/master-key/rotate", "").await.expect(403);

    let entry = &key.list("/audit?action=agent.create").await[0];
    assert_eq!(entry["subject"], "key:admin");
    assert_eq!(entry["actor"], "key:admin (claims to be user:admin@localhost)");
}

#[tokio::test]
async fn only_the_listed_origins_may_call_from_a_browser() {
    let house = TestHouse::builder().env("CORS_ALLOWED_ORIGINS", "https://a.test, https://b.test/").start().await;
    let preflight = async |origin| {
        let asking = house.anonymous().request(Method::OPTIONS, "/agents/").header("origin", origin);
        let asking = asking.header("access-control-request-headers", "authorization");
        Reply::to(asking.header("access-control-request-method", "POST")).await
    };

    let allowed = preflight("https://b.test").await;
    assert_eq!(allowed.header("access-control-allow-origin"), Some("https://b.test"));
    assert_eq!(allowed.header("access-control-allow-headers"), Some("authorization"));
    assert_eq!(allowed.header("access-control-allow-credentials"), None);
    let listed = house.admin().with_header("origin", "https://a.test").get("/environments").await;
    assert_eq!(listed.header("access-control-allow-origin"), Some("https://a.test"));
    assert_contains(listed.header("access-control-expose-headers").unwrap(), "x-total-count");

    for origin in ["https://c.test", "http://a.test", "null"] {
        assert_eq!(preflight(origin).await.header("access-control-allow-origin"), None);
        assert_eq!(house.admin().with_header("origin", origin).get("/agents").await.error_code(403), "foreign_origin");
    }
    assert_eq!(house.admin().with_header("host", "c.test").get("/agents").await.error_code(403), "foreign_host");
}
