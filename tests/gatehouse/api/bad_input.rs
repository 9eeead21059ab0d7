//! Bad input gets an error of the one shape, which names the field, and never a 500.

use reqwest::Method;

use super::routes::{World, cases};
use super::*;

#[tokio::test]
async fn an_error_names_the_field_at_fault() {
    let house = TestHouse::empty().await;
    let admin = house.admin();

    for (path, body, field) in [
        ("/agents", "{}", "name"),
        ("/agents", r#"{"name":"a/b"}"#, "name"),
        ("/agents", r#"{"name":"a","name":"b"}"#, "name"),
        ("/agents", r#"{"name":"a","colour":"red"}"#, "colour"),
        ("/agents", r#"{"name":"a","tags":["x",5]}"#, "tags[1]"),
        ("/agents", r#"{"name":"a","tags":["\u0000"]}"#, "tags"),
        ("/agents", r#"{"name":"a","calls_per_minute":99999999999}"#, "calls_per_minute"),
        ("/agents", r#"{"name":"a","mode":"runner"}"#, "connection_id"),
        ("/agents", r#"{"name":"a","environment_id":"dev"}"#, "environment_id"),
        ("/agents/with-policy", r#"{"name":"a","allow":["x",""]}"#, "allow[1]"),
        ("/keys", r#"{"role":"admin"}"#, "name"),
        ("/keys", r#"{"name":"a","role":"owner"}"#, "role"),
        ("/environments", r#"{"name":"dev"}"#, "name"),
        ("/invitations", r#"{"email":"nobody","role":"admin"}"#, "email"),
        ("/connections", r#"{"name":"a","endpoint":"nowhere"}"#, "endpoint"),
        ("/connections", r#"{"name":"a","transport":"websocket"}"#, "transport"),
        ("/policies", r#"{"name":"a","rules_json":{"deny":[""]}}"#, "rules_json.deny[0]"),
        (
            "/apply",
            r#"{"policies":{"p":{"rules":[{"effect":"deny","tool":"x","when":"1 +"}]}}}"#,
            "policies.p.rules[0].when",
        ),
    ] {
        assert_eq!(admin.post(path, body).await.field_at_fault(), field, "{path} {body}");
    }
    for (path, field) in [
        ("/agents?page=0", "page"),
        ("/agents?page_size=1001", "page_size"),
        ("/agents?name=%00", "name"),
        ("/audit?ts_from=yesterday", "ts_from"),
        ("/audit/export?format=xlsx", "format"),
    ] {
        assert_eq!(admin.get(path).await.field_at_fault(), field);
    }
}

#[tokio::test]
async fn what_no_handler_sees_has_the_same_shape() {
    let house = TestHouse::empty().await;
    let admin = house.admin();

    for body in ["{", "[]", "null", &format!("{{\"name\":{}{}}}", "[".repeat(200), "]".repeat(200))] {
        assert_eq!(admin.post("/agents", body).await.error_code(400), "invalid_json");
    }
    let not_utf8 = admin.request(Method::POST, "/agents").body(vec![b'{', 0xff, b'}']);
    assert_eq!(Reply::to(not_utf8).await.error_code(400), "invalid_json");
    assert_eq!(admin.get("/nothing").await.error_code(404), "not_found");
    assert_eq!(admin.delete("/agents").await.error_code(405), "method_not_allowed");
    let unsigned = house.anonymous().get("/agents").await;
    assert_eq!(unsigned.header("www-authenticate"), Some("Bearer"));
    assert_eq!(unsigned.error_code(401), "missing_token");
}

/// Sent by an admin, who can start no command, and none of the values is a URL.
#[tokio::test]
async fn no_field_parameter_or_id_of_any_route_gives_a_server_error() {
    let world = World::new().await;
    let admin = world.house.member("admin").await;
    let document = admin.get("//openapi.json").await.expect(200);
    let long = json!((0..1000).map(|n| format!("é{n}")).collect::<String>()).to_string();
    let values = [r#""a\u0000""#, r#""\ud800""#, &long, "4294967295", "-1e999", r#"[""]"#, r#"{"":{"\u0000":1}}"#];
    let parameters =
        ["%00", "%ff", "-9223372036854775808", "9223372036854775807", "4294967295", "-009999-12-31T00:00Z"];

    let mut tried = 0;
    // PUT is PATCH, and a route with no organization in its path has the same handler as its twin.
    let has_twin = |path: &str| !document["paths"][path.replacen("/v1/", "/v1/orgs/{org_id}/", 1)].is_null();
    for case in cases().into_iter().filter(|case| case.method != Method::PUT && case.path.contains("/v1/")) {
        if has_twin(&case.path) || case.method == Method::DELETE {
            continue;
        }
        let operation = &document["paths"][&case.path][case.method.as_str().to_lowercase()];
        let schema = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].as_str();
        let fields = schema.and_then(|schema| document.pointer(&schema[1..])?["properties"].as_object());
        let path =
            if case.method == Method::PATCH { world.prepare(&case).await } else { world.aim(&case, &world.home) }.path;
        let mut attempts = Vec::new();
        for (field, value) in fields.into_iter().flat_map(|all| all.keys()).flat_map(|key| values.map(|it| (key, it))) {
            let mut body: Value = serde_json::from_str(&world.aim(&case, &world.home).body).unwrap();
            body[field] = "VALUE".into();
            attempts.push((path.clone(), body.to_string().replace(r#""VALUE""#, value)));
        }
        for parameter in operation["parameters"].as_array().into_iter().flatten().filter(|it| it["in"] == "query") {
            attempts
                .extend(parameters.map(|value| (format!("{path}?{}={value}", text(&parameter["name"])), "".into())));
        }
        for id in path.split('/').filter(|segment| segment.len() == NO_SUCH_ID.len()) {
            for bad in ["%00", "%ff", "1", NO_SUCH_ID] {
                let body = if case.method == Method::GET { String::new() } else { world.aim(&case, &world.home).body };
                let reply = admin.send(case.method.clone(), &format!("/{}", path.replace(id, bad)), body).await;
                assert_eq!(reply.status, 404, "{case} with {bad} for {id}: {}", reply.body);
            }
        }
        for (path, body) in attempts {
            let reply = admin.send(case.method.clone(), &format!("/{path}"), &body).await;
            let is_answer = reply.status < 400 || (reply.status < 500 && reply.json["code"].is_string());
            assert!(is_answer, "{} {path} {body:.300}: {} {:.300}", case.method, reply.status, reply.body);
            tried += 1;
        }
    }
    assert!(tried > 1000, "the document yielded only {tried} attempts");
}
