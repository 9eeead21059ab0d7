//! Registering, signing in, and belonging to organizations.

use super::*;

const ANN: &str = "ann@example.test";

#[tokio::test]
async fn an_invitation_admits_its_addressee_once() {
    let house = TestHouse::empty().await;
    let register = async |form: Value| house.anonymous().post("/auth/register/", form).await;
    let invitation = house.admin().post("/invitations", json!({"email": ANN, "role": "analyst"})).await.expect(201);
    let token = &invitation["token"];
    assert_eq!(invitation["url"], format!("{}/invitations/{}", house.url, text(token)));

    assert_eq!(register(registration(ANN, &Value::Null)).await.error_code(403), "forbidden");
    assert_eq!(register(registration("eve@example.test", token)).await.field_at_fault(), "invitation");
    let ann = register(registration("Ann@Example.test", token)).await.expect(201);
    assert_has_fields(&ann["user"], "id email first_name last_name is_staff is_superuser date_joined");
    assert_eq!((&ann["user"]["email"], &ann["user"]["is_superuser"]), (&json!(ANN), &json!(false)));

    let ann = house.rest(&text(&ann["token"]));
    let mine = ann.get("/auth/me/orgs/").await.expect(200);
    assert_eq!((&mine["count"], &mine["organizations"][0]["role"]), (&json!(1), &json!("analyst")));
    assert_eq!(ann.post("/auth/me/orgs", json!({"invitation": token})).await.field_at_fault(), "invitation");
    house.log_in("eve@example.test", PASSWORD).await.expect(401);
}

#[tokio::test]
async fn a_withdrawn_or_expired_invitation_admits_nobody() {
    let house = TestHouse::empty().await;
    let invite = async || house.admin().post("/invitations", json!({"email": ANN, "role": "admin"})).await.expect(201);
    let register = async |invitation: Value| {
        house.anonymous().post("/auth/register", registration(ANN, &invitation["token"])).await.field_at_fault()
    };

    let withdrawn = invite().await;
    house.admin().delete(&format!("/invitations/{}", text(&withdrawn["id"]))).await.expect(204);
    assert_eq!(register(withdrawn).await, "invitation");

    let expired = invite().await;
    house.sql("UPDATE invitations SET expires_at = 1").await;
    assert_eq!(register(expired).await, "invitation");
}

#[tokio::test]
async fn with_open_registration_anyone_founds_an_organization_but_joins_none_uninvited() {
    let house = TestHouse::builder().arg("--open-registration").start().await;
    let default = house.organization_id("default").await;
    let register = async |field: &str, value: &str| {
        let mut form = registration(ANN, &Value::Null);
        form[field] = value.into();
        house.anonymous().post("/auth/register", form).await
    };

    assert_eq!(register("organization_id", &default).await.field_at_fault(), "organization_id");
    assert_eq!(register("organization_name", "default").await.field_at_fault(), "organization_name");
    assert_eq!(register("password_confirm", "something else").await.field_at_fault(), "password_confirm");
    let ann = house.rest(&text(&register("organization_name", "annco").await.expect(201)["token"]));
    assert_eq!(register("first_name", "Another").await.field_at_fault(), "email");
    assert_eq!(ann.get("/auth/me").await.expect(200)["organization"]["name"], "annco");

    assert_eq!(ann.post("/auth/me/orgs", json!({"organization_id": default})).await.field_at_fault(), "invitation");
    let invitation = house.admin().post("/invitations", json!({"email": ANN, "role": "viewer"})).await.expect(201);
    let joined = ann.post("/auth/me/orgs", json!({"invitation": invitation["token"]})).await.expect(201);
    assert_eq!(joined["membership"], json!({"role": "viewer", "is_active": true}));
    assert_eq!(each(&ann.list("/orgs").await, "name"), ["default", "annco"]);
}

#[tokio::test]
async fn guessing_is_throttled_alike_for_known_and_unknown_addresses() {
    let house = TestHouse::empty().await;
    house.enrol("default", ANN, "viewer").await;
    house.enrol("default", "bob@example.test", "viewer").await;

    let mut answers = Vec::new();
    for email in [ANN, "ghost@example.test"] {
        for _ in 0..5 {
            answers.push(house.log_in(email, "a wrong guess").await.expect(401));
        }
        let throttled = house.log_in(&email.to_uppercase(), PASSWORD).await;
        assert!((1..=61).contains(&throttled.header("retry-after").unwrap().parse().unwrap()));
        assert_eq!(throttled.error_code(429), "throttled");
    }
    answers.dedup();
    assert_eq!(answers.len(), 1);
    house.log_in("bob@example.test", PASSWORD).await.expect(200);
}

#[tokio::test]
async fn a_new_password_ends_the_keys_that_the_old_one_gave() {
    let house = TestHouse::empty().await;
    let signed_in = house.rest(&house.enrol("default", ANN, "viewer").await);
    let script =
        house.rest(&text(&signed_in.post("/auth/me/keys", json!({"name": "script"})).await.expect(201)["key"]));
    let change = async |new: &str, current: &str| {
        script.patch("/auth/me", json!({"password": new, "current_password": current})).await
    };

    assert_eq!(change("a better password", "a guess").await.field_at_fault(), "current_password");
    assert_eq!(change("short", PASSWORD).await.field_at_fault(), "password");
    change("a better password", PASSWORD).await.expect(200);

    signed_in.get("/auth/me").await.expect(401);
    script.get("/auth/me").await.expect(200);
    house.log_in(ANN, PASSWORD).await.expect(401);
    house.log_in(ANN, "a better password").await.expect(200);
    let hashes = house.rows("SELECT password_hash FROM users WHERE password_hash IS NOT NULL").await;
    assert_contains(&hashes[0].try_get_by_index::<String>(0).unwrap(), "$argon2id$");
}

#[tokio::test]
async fn only_the_superuser_clears_a_password_and_that_signs_its_holder_out() {
    let house = TestHouse::empty().await;
    let (ann, admin) = (house.rest(&house.enrol("default", ANN, "viewer").await), house.member("admin").await);

    admin.post("/auth/login-link", json!({"email": ANN})).await.expect(403);
    house.admin().post("/auth/login-link", json!({"email": ANN})).await.expect(201);

    ann.get("/auth/me").await.expect(401);
    house.log_in(ANN, PASSWORD).await.expect(401);
    house.log_in(ANN, "").await.expect(401);
}

#[tokio::test]
async fn a_user_cannot_become_someone_else() {
    let house = TestHouse::empty().await;
    let ann = house.member("admin").await;
    let mut me = ann.get("/auth/me").await.expect(200);

    assert_eq!(ann.patch("/auth/me", json!({"email": "boss@example.test"})).await.field_at_fault(), "email");
    assert_eq!(ann.patch("/auth/me", json!({"is_superuser": true})).await.field_at_fault(), "is_superuser");
    (me["is_superuser"], me["last_name"]) = (true.into(), "Lee".into());
    let saved = ann.put("/auth/me/", me).await.expect(200);
    assert_eq!((&saved["is_superuser"], &saved["last_name"]), (&json!(false), &json!("Lee")));
}

#[tokio::test]
async fn a_change_of_role_holds_at_once_and_an_organization_keeps_an_admin() {
    let house = TestHouse::empty().await;
    let ann = house.member("admin").await;
    let membership =
        async |email| format!("/members/{}", text(&ann.list(&format!("/members?name={email}")).await[0]["id"]));
    let (own, founder) = (membership("admin@example.test").await, membership("admin@localhost").await);

    ann.patch(&own, json!({"role": "viewer"})).await.expect(200);
    ann.post("/agents", json!({"name": "late"})).await.expect(403);
    assert_eq!(house.admin().patch(&founder, json!({"role": "viewer"})).await.error_code(409), "conflict");
    assert_eq!(house.admin().delete(&founder).await.error_code(409), "conflict");

    assert_eq!(house.admin().patch(&own, json!({"is_active": false})).await.field_at_fault(), "is_active");
    house.admin().delete(&own).await.expect(204);
    ann.get(&founder).await.expect(404);
}
