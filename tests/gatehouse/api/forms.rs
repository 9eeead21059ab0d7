//! What single pages and forms of the dashboard do.

use reqwest::Method;

use super::browser::{leads_to_sign_in, with_cookies};
use super::routes::World;
use super::*;

#[tokio::test]
async fn a_requests_link_leads_to_its_arguments_and_to_the_form_that_decides_it() {
    let world = World::new().await;
    let (admin, id) = (world.house.admin(), &world.ids["approvals"]);
    let request = async || admin.get(&format!("//v1/approvals/{id}")).await.expect(200);
    let (browser, asked) = (Browser::signed_in(&world.house, &admin).await, request().await);
    let link = format!("/approvals/{id}");
    assert!(text(&asked["url"]).ends_with(&link), "{asked}");

    let followed = browser.send(Method::GET, &link, "").await;
    let link = followed.header("location").unwrap().to_owned();
    let page = browser.send(Method::GET, &link, "").await.body;
    assert_contains(&page, &text(&asked["arguments"]["order"]));
    assert_contains(&page, r#"value="approve""#);

    let form = |verdict: &str| {
        format!("do=request.decide&button={verdict}&comment=Too+much&form_token={}", browser.form_token)
    };
    browser.send(Method::POST, &link, &form("reject")).await.expect(303);
    assert_contains(&browser.send(Method::POST, &link, &form("approve")).await.body, "rejected already");
    let decided = request().await;
    assert_eq!([&decided["status"], &decided["reason"]], ["rejected", "Too much"]);
}

#[tokio::test]
async fn a_sign_in_link_survives_a_preview_and_its_button_works_once() {
    let house = TestHouse::empty().await;
    let link = house.cli(&["login-link"]).await.ok().replacen(&house.url, "", 1);

    let preview = Browser::arriving(&house.anonymous(), &link).await;
    assert!(leads_to_sign_in(&preview.http.get("//account").await));

    let pressed = Browser::arriving(&house.anonymous(), &link).await.press(&link).await;
    with_cookies(&house.anonymous(), &pressed).get("//account").await.expect(200);
    assert_contains(&preview.press(&link).await.body, "used or expired");
    assert_contains(&house.anonymous().get(&format!("/{link}")).await.body, "used or expired");
}

#[tokio::test]
async fn a_session_is_no_credential_for_the_api_and_ends_with_the_password() {
    let house = TestHouse::empty().await;
    let ann = house.member("admin").await;
    let browser = Browser::signed_in(&house, &ann).await;

    browser.http.get("//account").await.expect(200);
    assert_eq!(browser.http.get("/agents").await.error_code(401), "missing_token");
    ann.patch("/auth/me", json!({"password": "a better password", "current_password": PASSWORD})).await.expect(200);
    assert!(leads_to_sign_in(&browser.http.get("//account").await));
}

#[tokio::test]
async fn an_agents_panel_shows_a_working_token_however_many_have_ended_since() {
    let house = TestHouse::builder().open_to_bot().start().await;
    let admin = house.admin();
    let bot = admin.id_of("/agents", "bot").await;
    let tokens = format!("/agents/{bot}/tokens");
    admin.post(&tokens, json!({"name": "the first laptop"})).await.expect(201);
    for _ in 0..101 {
        let id = text(&admin.post(&tokens, "{}").await.expect(201)["token_info"]["jti"]);
        admin.post(&format!("{tokens}/{id}/revoke"), "{}").await.expect(200);
    }

    let browser = Browser::signed_in(&house, &admin).await;
    let page = browser.send(Method::GET, &format!("/agents?open={bot}"), "").await.body;

    assert_contains(&page, "the first laptop");
    assert_contains(&page, "And 1 older.");
}

#[tokio::test]
async fn saving_a_connection_keeps_an_argument_of_several_lines() {
    let house = TestHouse::empty().await;
    let (admin, args) = (house.admin(), json!(["-c", "cd /srv\nexec server"]));
    let id =
        admin.create("/connections", json!({"name": "old", "command": "sh", "args": args, "enabled": false})).await;
    let browser = Browser::signed_in(&house, &admin).await;
    let save = async |typed: &str| {
        let form = format!("do=connection.save&name=new&command=sh&args={typed}&form_token={}", browser.form_token);
        browser.send(Method::POST, &format!("/connections?open={id}"), &form).await.expect(303);
        admin.get(&format!("/connections/{id}")).await.expect(200)
    };

    assert_eq!(save("-c%0D%0Acd+/srv%0D%0Aexec+server").await["args"], args);
    assert_eq!(save("-c%0D%0Aserver").await["args"], json!(["-c", "server"]));
}

#[tokio::test]
async fn an_organization_starts_with_dev_in_the_dashboard_and_empty_in_the_api() {
    let house = TestHouse::empty().await;
    let admin = house.admin();
    let browser = Browser::signed_in(&house, &admin).await;
    let form = format!("do=organization.create&name=acme&form_token={}", browser.form_token);
    browser.send(Method::POST, "/organizations?new=organization", &form).await.expect(303);
    let (acme, globex) = (house.organization_id("acme").await, admin.create("/orgs", json!({"name": "globex"})).await);

    assert_eq!(each(&admin.list(&format!("/orgs/{acme}/environments")).await, "name"), ["dev"]);
    assert!(admin.list(&format!("/orgs/{globex}/environments")).await.is_empty());
}

#[tokio::test]
async fn of_two_saves_from_the_same_version_of_a_policy_one_is_refused() {
    let house = TestHouse::empty().await;
    let admin = house.admin();
    let browser = Browser::signed_in(&house, &admin).await;
    let save_twice = async |address: &str, fields: &str, tools: [&str; 2]| {
        let form =
            |tool: &str| format!("do=policy.edit&{fields}&source=deny:+[{tool}]&form_token={}", browser.form_token);
        let [one, other] = tools.map(form);
        let (one, other) =
            tokio::join!(browser.send(Method::POST, address, &one), browser.send(Method::POST, address, &other));
        let (saved, refused) = if one.status == 303 { (one, other) } else { (other, one) };
        assert_eq!([saved.status, refused.status], [303, 422]);
        refused.body
    };

    assert_contains(&save_twice("/policies?new=policy", "name=limits", ["a", "b"]).await, "policy has this name");
    let open = format!("/policies?open={}", admin.id_of("/policies", "limits").await);
    assert_contains(&save_twice(&open, "version=1", ["c", "d"]).await, "changed this policy since you opened it");
    assert_eq!(admin.named("/policies", "limits").await["version"], 2);
}

#[tokio::test]
async fn a_saved_policy_shows_its_misspelt_pattern() {
    let crm = Fixture::http().await;
    let house = TestHouse::serving(&crm).await;
    house.apply("policies: {guard: {deny: ['crm.ech*']}}").await;
    let id = house.admin().id_of("/policies", "guard").await;

    let page = Browser::signed_in(&house, &house.admin()).await.http.get(&format!("//policies?open={id}")).await;

    assert_contains(&page.body, "did you mean crm/ech*?");
}
