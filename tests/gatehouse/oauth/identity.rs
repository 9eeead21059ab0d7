//! The identity provider: signing in through it, and its JWTs as credentials.

use super::provider::{CLIENT_ID, CLIENT_SECRET, Provider, jwt, merged, now};
use super::*;

const AUDIENCE: &str = "https://gatehouse.example/mcp";

fn trusting(provider: &Provider) -> Builder {
    TestHouse::builder()
        .env("OIDC_ISSUER", &provider.url)
        .env("OIDC_CLIENT_ID", CLIENT_ID)
        .env("OIDC_CLIENT_SECRET", CLIENT_SECRET)
        .env("OIDC_AUDIENCE", AUDIENCE)
        .env("OIDC_ROLES", "staff=viewer,ops=operator,ops=globex/admin")
}

fn ann(groups: &[&str]) -> Value {
    json!({"sub": "u-1", "email": "Ann@example.test", "email_verified": true, "given_name": "Ann", "groups": groups})
}

async fn sign_in(house: &TestHouse, provider: &Provider, who: Value) -> (Person, Reply) {
    let person = Person::stranger(house);
    let request = person.open("/oidc/sign-in?next=/account").await.onward();
    let reply = person.open(provider.authorize(&request, who).as_str()).await;
    (person, reply)
}

/// In each organization, by name.
async fn roles_of(house: &TestHouse, email: &str) -> Vec<String> {
    let mut roles = Vec::new();
    for organization in house.admin().list("/orgs").await {
        let members = house.admin().list(&format!("/orgs/{}/members", text(&organization["id"]))).await;
        let own = members.iter().filter(|member| member["user"]["email"] == email);
        roles.extend(own.map(|member| format!("{}/{}", text(&organization["name"]), text(&member["role"]))));
    }
    roles
}

#[tokio::test]
async fn each_sign_in_gives_the_roles_of_the_persons_groups() {
    let (crm, provider) = (Fixture::http().await, Provider::start().await);
    let house = trusting(&provider).upstream("crm", &crm).open_to_bot().start().await;
    house.admin().post("/orgs", json!({"name": "globex"})).await.expect(201);
    assert_contains(&Person::stranger(&house).open("/sign-in").await.body, "/oidc/sign-in");

    let (person, arrived) = sign_in(&house, &provider, ann(&["staff", "ops"])).await;
    assert_eq!(arrived.header("location"), Some("/account"));
    assert_contains(&person.open("/account").await.body, "ann@example.test");
    assert_eq!(roles_of(&house, "ann@example.test").await, ["default/operator", "globex/admin"]);
    let password = [("password", PASSWORD), ("password_confirm", PASSWORD)];
    assert_contains(&person.submit("/account/password", &password).await.body, "identity provider");
    let tokens = Client::register(&house).await.tokens(&house, &person).await;
    call_with(&house, &tokens["access_token"]).await.text();

    // The subject is who she is, whatever address comes with it.
    sign_in(&house, &provider, merged(ann(&["staff"]), &json!({"email": "new@example.test"}))).await.1.expect(303);
    assert_eq!(roles_of(&house, "ann@example.test").await, ["default/viewer"]);
    call_with(&house, &tokens["access_token"]).await.expect(401);
    sign_in(&house, &provider, merged(ann(&[]), &json!({"groups": null}))).await;
    assert_eq!(roles_of(&house, "ann@example.test").await, [""; 0]);
    house.assert_chain_verifies().await;
}

#[tokio::test]
async fn a_sign_in_that_proves_too_little_makes_no_account_and_no_session() {
    let provider = Provider::start().await;
    let house = trusting(&provider).start().await;
    let assert_refused = async |(person, reply): (Person, Reply), why: &str| {
        assert_eq!(reply.status, 422, "{why}");
        assert_contains(&reply.body, why);
        assert_eq!(person.open("/account").await.status, 303, "{why}");
    };

    for (claims, why) in [
        (json!({"aud": "another-client"}), "another audience"),
        (json!({"iss": "https://other.example"}), "another issuer"),
        (json!({"exp": now() - 1}), "has expired"),
        (json!({"nonce": "stale"}), "another sign-in"),
        (json!({"azp": "another-client"}), "another sign-in"),
        (json!({"sub": "u-2"}), "did not say who you are"),
    ] {
        provider.records().in_id_token = claims;
        assert_refused(sign_in(&house, &provider, ann(&["ops"])).await, why).await;
    }
    provider.records().in_id_token = Value::Null;
    for (change, why) in [
        (json!({"groups": ["guests"]}), "of your groups"),
        (json!({"email_verified": false}), "no verified email"),
        (json!({"email": "admin@localhost"}), "has an account already"),
    ] {
        assert_refused(sign_in(&house, &provider, merged(ann(&["ops"]), &change)).await, why).await;
    }
    for (from, to, why) in [
        ("state=", "state=x", "another browser"),
        ("iss=", "iss=x", "does not come from"),
        ("iss=", "other=", "does not come from"),
        ("code=", "code=x", "invalid_grant"),
        ("code=", "error=access_denied&code=", "access_denied"),
    ] {
        let person = Person::stranger(&house);
        let back = provider.authorize(&person.open("/oidc/sign-in").await.onward(), ann(&["ops"]));
        let reply = person.open(&back.as_str().replacen(from, to, 1)).await;
        assert_refused((person, reply), why).await;
    }
    let planted = provider.authorize(&Person::stranger(&house).open("/oidc/sign-in").await.onward(), ann(&["ops"]));
    let victim = Person::stranger(&house);
    let reply = victim.open(planted.as_str()).await;
    assert_refused((victim, reply), "another browser").await;
    assert_eq!(house.admin().list("/members").await.len(), 1);
}

#[tokio::test]
async fn an_account_with_a_password_is_linked_only_by_its_holder() {
    let provider = Provider::start().await;
    let house = trusting(&provider).start().await;
    let holder = Person::signed_in(&house, &enrol(&house, "ann@example.test", "viewer").await).await;
    let link = async |who: Value| {
        let request = holder.submit("/linked/provider", &[]).await.onward();
        holder.open(provider.authorize(&request, who).as_str()).await
    };

    assert_contains(&sign_in(&house, &provider, ann(&["ops"])).await.1.body, "has an account already");
    assert_contains(&link(json!({"sub": "u-2", "email": "bob@example.test"})).await.body, "another address");
    link(ann(&["ops"])).await.expect(303);
    assert_contains(&link(merged(ann(&[]), &json!({"sub": "u-3"}))).await.body, "linked to someone else");

    sign_in(&house, &provider, ann(&["ops"])).await.1.expect(303);
    assert_eq!(roles_of(&house, "ann@example.test").await, ["default/operator"]);
    assert_eq!(house.entries("user.link").await.len(), 1);
}

#[tokio::test]
async fn a_jwt_of_a_mapped_subject_acts_as_its_agent_if_every_claim_is_right() {
    let (crm, provider) = (Fixture::http().await, Provider::start().await);
    let builder = trusting(&provider).env("OIDC_AGENTS", "ci=default/dev/bot,lost=nobody");
    let house = builder.upstream("crm", &crm).open_to_bot().start().await;
    let claims = json!({"iss": provider.url, "sub": "ci", "aud": ["other", AUDIENCE], "exp": now() + 600});
    let call = async |jwt: String| call_with(&house, &jwt.into()).await;

    for _ in 0..2 {
        call(provider.sign(&claims)).await.text();
    }
    assert_eq!(last_caller(&house).await, ["agent:bot@default/dev", "jwt:ci"]);
    assert_eq!(provider.records().requests, ["/.well-known/openid-configuration", "/keys"]);
    for (change, why) in [
        (json!({"aud": CLIENT_ID}), "another audience"),
        (json!({"aud": null}), "lacks the claim aud"),
        (json!({"iss": "https://other.example"}), "another issuer"),
        (json!({"exp": now() - 1}), "has expired"),
        (json!({"exp": null}), "lacks the claim exp"),
        (json!({"nbf": now() + 600}), "not valid yet"),
        (json!({"sub": "lost"}), "does not exist"),
        (json!({"sub": "unmapped"}), "none of your groups"),
    ] {
        let signed = jwt(json!({"alg": "EdDSA", "kid": "1"}), &merged(claims.clone(), &change), 1);
        assert_contains(call(signed).await.rpc_error(401, -32600), why);
    }
    for (algorithm, key) in [("EdDSA", 9), ("HS256", 1), ("none", 1), ("RS256", 1)] {
        call(jwt(json!({"alg": algorithm, "kid": "1"}), &claims, key)).await.expect(401);
    }
    assert_eq!(crm.calls().len(), 2);

    let old = provider.sign(&claims);
    provider.change_key();
    until("the new key is fetched", async || call(provider.sign(&claims)).await.status == 200).await;
    call(old).await.expect(401);
    house.apply("agents: {bot: {enabled: false}}").await;
    assert_contains(call(provider.sign(&claims)).await.rpc_error(401, -32600), "disabled");
}

#[tokio::test]
async fn a_subjects_call_runs_after_its_approval() {
    let (crm, provider) = (Fixture::http().await, Provider::start().await);
    let builder = trusting(&provider).env("OIDC_AGENTS", "ci=bot").env("GATEHOUSE_HOLD_SECONDS", "0");
    let rules = "agents: {bot: {}}\npolicies: {rules: {approve: ['*']}}";
    let house = builder.upstream("crm", &crm).config(rules).start().await;
    let token = provider.sign(&json!({"sub": "ci", "aud": AUDIENCE})).into();

    let id = text(&call_with(&house, &token).await.result()["_meta"]["gatehouse/refusal"]["approval_id"]);
    house.admin().post(&format!("//v1/approvals/{id}/approve"), "{}").await.expect(200);
    call_with(&house, &token).await.text();
}

#[tokio::test]
async fn a_persons_jwt_acts_as_them_and_makes_nothing_that_outlasts_it() {
    let provider = Provider::start().await;
    let house = trusting(&provider).env("OIDC_GROUPS_CLAIM", "realm.roles").start().await;
    let with = |groups: &[&str], age: i64| {
        let claims = json!({"aud": AUDIENCE, "iat": now() - age, "realm": {"roles": groups}});
        house.rest(&provider.sign(&merged(ann(&[]), &claims)))
    };

    let as_operator = with(&["ops"], 60);
    assert_eq!(as_operator.get("/auth/me").await.expect(200)["email"], "ann@example.test");
    assert_eq!(as_operator.list("/orgs").await[0]["role"], "operator");
    as_operator.post("/auth/me/keys", json!({"name": "lasting"})).await.expect(403);
    as_operator.post("/auth/login-link", "{}").await.expect(403);

    assert_eq!(with(&["staff"], 30).list("/orgs").await[0]["role"], "viewer");
    assert_eq!(as_operator.list("/orgs").await[0]["role"], "viewer");
}

#[tokio::test]
async fn no_jwt_counts_without_an_audience_and_bad_settings_stop_the_start() {
    let provider = Provider::start().await;
    let mut house = trusting(&provider).env("OIDC_AUDIENCE", "").start().await;
    let id_token = provider.sign(&merged(ann(&["ops"]), &json!({"aud": CLIENT_ID})));
    house.rest(&id_token).get("/auth/me").await.expect(401);
    house.stop().await;

    let good = house.env.clone();
    for (name, value, why) in [
        ("OIDC_ISSUER", "http://provider.example", "must be an https URL"),
        ("OIDC_CLIENT_ID", "", "needs OIDC_CLIENT_ID"),
        ("OIDC_ROLES", "ops=boss", "a role is viewer"),
        ("OIDC_AGENTS", "ci=bot", "needs OIDC_AUDIENCE"),
    ] {
        house.env = good.clone();
        house.env.insert(name.into(), value.into());
        assert_contains(&house.serve().await.error(), why);
    }
}
