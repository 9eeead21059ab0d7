//! What only the superuser may reach, where a stored secret may go, and what a sync reports.

use super::*;

async fn test(client: &Rest, id: &str) -> Value {
    client.post(&format!("/connections/{id}/test"), "").await.expect(200)
}

#[tokio::test]
async fn a_private_address_is_closed_to_an_admin_until_the_superuser_opens_it() {
    let (house, crm) = (TestHouse::empty().await, Fixture::http().await);
    let admin = house.rest(&house.key("admin").await);
    let organization = format!("/orgs/{}", house.organization_id("default").await);
    let (open, close) = (json!({"private_networks": ["127.0.0.1/32"]}), json!({"private_networks": []}));

    let id = admin.create("/connections", json!({"name": "crm", "endpoint": crm.url()})).await;
    assert_contains(&text(&test(&admin, &id).await["problem"]), "private address");
    assert_eq!(admin.post(&format!("/connections/{id}/sync"), "").await.error_code(400), "upstream_failed");
    admin.patch(&organization, &open).await.expect(403);
    assert_eq!(crm.received().len(), 0);

    house.admin().patch(&organization, open).await.expect(200);
    assert_eq!(test(&admin, &id).await["status"], "ok");
    house.admin().patch(&organization, close).await.expect(200);
    assert_eq!(test(&admin, &id).await["status"], "fail");
}

#[tokio::test]
async fn the_superusers_connection_reaches_a_private_address_until_an_admin_redirects_it() {
    let (crm, other) = (Fixture::http().await, Fixture::http().await);
    let house = TestHouse::serving(&crm).await;
    let admin = house.rest(&house.key("admin").await);
    let id = admin.id_of("/connections", "crm").await;
    let change = async |fields: Value| {
        admin.patch(&format!("/connections/{id}"), fields).await.expect(200);
        test(&admin, &id).await
    };

    assert_eq!(change(json!({"timeout_seconds": 5, "headers": {"X-Team": "sales"}})).await["status"], "ok");
    assert_contains(&text(&change(json!({"egress_allowlist": ["*.test"]})).await["problem"]), "egress_allowlist");
    let redirected = change(json!({"endpoint": other.url(), "headers": {}, "egress_allowlist": []})).await;
    assert_contains(&text(&redirected["problem"]), "private address");
    assert_eq!(other.received().len(), 0);
}

#[tokio::test]
async fn only_the_superuser_decides_what_command_runs() {
    let files = Fixture::stdio().await;
    let house = TestHouse::builder().upstream("files", &files).start().await;
    let admin = house.rest(&house.key("admin").await);
    let path = format!("/connections/{}", admin.id_of("/connections", "files").await);

    admin.post("/connections", files.spec_with(json!({"name": "mine"}))).await.expect(403);
    admin.post("/apply", json!({"connections": {"mine": files.spec()}})).await.expect(403);
    for change in [json!({"args": ["--list"]}), json!({"env": {"A": "b"}}), json!({"cwd": house.home()})] {
        admin.patch(&path, change).await.expect(403);
    }
    admin.patch(&path, json!({"enabled": false})).await.expect(200);
    admin.patch(&path, json!({"enabled": true})).await.expect(403);
    assert_eq!(files.children().len(), 1);
}

#[tokio::test]
async fn an_admin_cannot_have_a_stored_secret_sent_to_a_new_address() {
    const SECRET: &str = "for-the-crm-alone";
    let (crm, other) = (Fixture::http().await, Fixture::http().await);
    let house = TestHouse::empty().await;
    let (superuser, admin) = (house.admin(), house.rest(&house.key("admin").await));
    let organization = format!("/orgs/{}", house.organization_id("default").await);
    superuser.patch(&organization, json!({"private_networks": ["127.0.0.1/32"]})).await.expect(200);
    let headers = json!({"X-Key": "${secret:key}"});
    let guarded = crm.spec_with(json!({"headers": headers, "secrets": {"key": SECRET}}));

    for (name, moved) in [
        ("crm", json!({"url": other.url(), "headers": headers})),
        ("crm", json!({"url": format!("{}?k=${{secret:key}}", other.url())})),
        ("crm", json!({"url": "${secret:to}", "secrets": {"to": other.url()}, "headers": headers})),
        ("copy", json!({"url": other.url(), "headers": headers})),
    ] {
        superuser.post("/apply", json!({"connections": {"crm": guarded}})).await.expect(200);
        assert_eq!(crm.received().pop().unwrap().headers["x-key"], SECRET);
        let applied = admin.post("/apply", json!({"connections": {name: moved}})).await.expect(200);
        assert_eq!(applied["connections"][0]["missing_secrets"], json!(["key"]), "{moved}");
    }
    let id = admin.id_of("/connections", "crm").await;
    admin.patch(&format!("/connections/{id}"), json!({"endpoint": other.url()})).await.expect(200);
    assert_eq!(test(&admin, &id).await["missing_secrets"], json!(["key"]));
    assert_eq!(other.received().len(), 0);
}

#[tokio::test]
async fn a_secret_ref_works_only_in_its_own_environment() {
    let (house, crm) = (TestHouse::empty().await, Fixture::http().await);
    let admin = house.admin();
    let stored =
        admin.post("/connections/store-secret", json!({"key": "login", "value": "ann:sesame"})).await.expect(201);
    let prod = admin.create("/environments", json!({"name": "prod"})).await;
    let mut connection =
        json!({"name": "crm", "endpoint": crm.url(), "auth_method": "basic", "secret_ref": stored["secret_ref"]});

    test(&admin, &admin.create("/connections", &connection).await).await;
    assert_eq!(crm.received()[0].headers["authorization"], "Basic YW5uOnNlc2FtZQ==");
    connection["environment_id"] = prod.into();
    assert_eq!(admin.post("/connections", connection).await.field_at_fault(), "secret_ref");
}

#[tokio::test]
async fn a_connection_cannot_set_the_host_header() {
    let (house, crm) = (TestHouse::empty().await, Fixture::http().await);

    for name in ["Host", "host"] {
        let connection = json!({"name": "crm", "endpoint": crm.url(), "headers": {name: "other.test"}});
        assert_eq!(house.admin().post("/connections", connection).await.field_at_fault(), format!("headers.{name}"));
    }
    assert_eq!(crm.received().len(), 0);
}

#[tokio::test]
async fn a_sync_reports_each_new_tool_once_even_if_it_was_listed_before() {
    let (house, crm) = (TestHouse::empty().await, Fixture::http().await);
    let admin = house.admin();
    let id = admin.create("/connections", json!({"name": "crm", "endpoint": crm.url()})).await;
    assert_eq!(test(&admin, &id).await["status"], "ok");

    for created in [2, 0] {
        let synced = admin.post(&format!("/connections/{id}/sync"), "").await.expect(200);
        assert_eq!([&synced["tools_created"], &synced["tools_updated"]], [created, 0], "{synced}");
        assert_eq!(synced["tool_ids"].as_array().unwrap().len(), 2);
    }
}
