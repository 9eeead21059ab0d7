//! Tries every page of the dashboard as everyone. A new page or form needs a line here.

use std::path::Path;

use reqwest::Method;

use super::routes::{World, unused_name};
use super::walk::{RANKS, STRANGER, changes, rank, routes_in};
use super::*;

/// Method, address, who may use it, the audit entry that it leaves (`-` for none), and a form that succeeds.
const PAGES: &str = "
GET  /                     viewer
GET  /?run=$runs           viewer
GET  /account              viewer
POST /account              viewer user.update       email=$email&first_name=$new&last_name=
GET  /account/password     viewer
POST /account/password     viewer user.update       current_password=$password&password=$password&password_confirm=$password
GET  /approvals            viewer
GET  /approvals?request=$approvals analyst
GET  /approvals/{id}       analyst
POST /approvals/{id}       admin  approval.approve  verdict=approve&comment=
POST /approvals/{id}       admin  approval.reject   verdict=reject&comment=$new
GET  /invitations/{token}  anyone
POST /invitations/{token}  anyone invitation.accept password=$password&password_confirm=$password
GET  /sign-in              anyone
POST /sign-in              anyone user.sign_in      email=viewer@example.test&password=$password
GET  /sign-in/{token}      anyone user.sign_in
POST /sign-out             anyone
";

struct Page {
    method: Method,
    address: &'static str,
    who: &'static str,
    entry: Option<&'static str>,
    form: &'static str,
}

fn pages() -> impl Iterator<Item = Page> {
    PAGES.lines().filter(|line| !line.is_empty()).map(|line| {
        let mut words = line.split_whitespace();
        let [method, address, who, entry, form] = ["", "", "", "-", ""].map(|default| words.next().unwrap_or(default));
        Page { method: method.parse().unwrap(), address, who, entry: Some(entry).filter(|entry| *entry != "-"), form }
    })
}

#[test]
fn every_page_has_a_case() {
    let mut routes = routes_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("app/src"));
    assert!(routes.contains(&"POST /sign-in".into()));
    routes.retain(|route| pages().all(|page| format!("{} {}", page.method, page.address) != *route));
    assert_eq!(routes, [""; 0]);
}

#[tokio::test]
async fn every_page_admits_exactly_those_it_should_and_every_form_needs_its_token() {
    let world = World::new().await;
    let (house, log) = (&world.house, world.house.database().await);
    let token = house.admin().post(&format!("/agents/{}/tokens", world.ids["agents"]), "{}").await.expect(201);
    let mut people = vec![("nobody", house.anonymous()), ("agent", house.rest(&text(&token["token"])))];
    people.push(("superuser", house.admin()));
    let members = RANKS[..4].iter().map(|role| (*role, "default", *role));
    for (name, organization, role) in members.chain([(STRANGER, "globex", "admin")]) {
        // The key that registering gave would end with the password.
        let registered = house.rest(&house.enrol(organization, &format!("{name}@example.test"), role).await);
        let lasting = registered.post("/auth/me/keys", json!({"name": "lasting"})).await.expect(201);
        people.push((name, house.rest(&text(&lasting["key"]))));
    }

    for page in pages() {
        for (name, client) in &people {
            let is_user = !["nobody", "agent"].contains(name);
            let browser = if is_user { Browser::signed_in(house, client).await } else { Browser::new(client).await };
            let email = match is_user {
                true => text(&client.get("/auth/me").await.expect(200)["email"]),
                false => format!("{}@x", unused_name()),
            };
            let mut address = world.fill(page.address);
            if address.contains("{token}") {
                address = link(house, &address, &email).await;
            }
            if address == "/approvals/{id}" {
                address = address.replace("{id}", &world.ask_for_approval().await);
            }
            address += &format!("{}org={}", if address.contains('?') { '&' } else { '?' }, world.home);
            let form = world.fill(page.form).replace("$email", &email);
            let story = format!("{} {} as {name}", page.method, page.address);

            let (all_before, wanted_before) = (changes(&log, None).await, changes(&log, page.entry).await);
            if page.method == Method::POST {
                let forged = browser.send(Method::POST, &address, &format!("{form}&form_token=guess")).await;
                assert!(forged.status >= 403 || (!is_user && leads_to_sign_in(&forged)), "{story}: {}", forged.status);
                assert_eq!(changes(&log, None).await, all_before, "{story}, forged");
            }
            let form = format!("{form}&form_token={}", browser.form_token);
            let reply = browser.send(page.method.clone(), &address, &form).await;
            let is_admitted = match *name {
                _ if page.who == "anyone" => true,
                STRANGER => false,
                _ => is_user && rank(name) >= rank(page.who),
            };
            let is_as_expected = match *name {
                _ if is_admitted => reply.status < 400 && (page.who == "anyone" || !leads_to_sign_in(&reply)),
                STRANGER => reply.status == 404,
                _ if is_user => reply.status == 403,
                _ => leads_to_sign_in(&reply),
            };
            assert!(is_as_expected, "{story}: {} {:.2000}", reply.status, reply.body);
            match page.entry.filter(|_| is_admitted) {
                Some(entry) => assert!(changes(&log, page.entry).await > wanted_before, "{story} left no {entry}"),
                None => assert_eq!(changes(&log, None).await, all_before, "{story}"),
            }
        }
    }
}

#[tokio::test]
async fn a_requests_link_leads_to_its_arguments_and_to_the_form_that_decides_it() {
    let world = World::new().await;
    let (admin, id) = (world.house.admin(), &world.ids["approvals"]);
    let request = async || admin.get(&format!("//v1/approvals/{id}")).await.expect(200);
    let (browser, asked) = (Browser::signed_in(&world.house, &admin).await, request().await);
    let link = format!("/approvals/{id}");
    assert!(text(&asked["url"]).ends_with(&link), "{asked}");

    let followed = browser.send(Method::GET, &link, "").await;
    let page = browser.send(Method::GET, followed.header("location").unwrap(), "").await.body;
    assert_contains(&page, &text(&asked["arguments"]["order"]));
    assert_contains(&page, r#"value="approve""#);

    let form = |verdict: &str| format!("verdict={verdict}&comment=Too+much&form_token={}", browser.form_token);
    browser.send(Method::POST, &link, &form("reject")).await.expect(303);
    assert_contains(&browser.send(Method::POST, &link, &form("approve")).await.body, "rejected already");
    let decided = request().await;
    assert_eq!([&decided["status"], &decided["reason"]], ["rejected", "Too much"]);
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

fn leads_to_sign_in(reply: &Reply) -> bool {
    reply.header("location").is_some_and(|address| address.starts_with("/sign-in"))
}

/// A new link to sign in, or one that invites this address to a new organization.
async fn link(house: &TestHouse, kind: &str, email: &str) -> String {
    let issued = if kind.starts_with("/sign-in") {
        house.admin().post("/auth/login-link", "{}").await
    } else {
        let organization = house.admin().create("/orgs", json!({"name": unused_name()})).await;
        let admin = house.admin().with_header("x-tenant-id", &organization);
        // Whoever founds an organization is a member already.
        if email == "admin@localhost" {
            let founder = text(&admin.list("/members").await[0]["id"]);
            admin.create("/members", json!({"email": "admin@example.test", "role": "admin"})).await;
            admin.delete(&format!("/members/{founder}")).await.expect(204);
        }
        admin.post("/invitations", json!({"email": email, "role": "viewer"})).await
    };
    text(&issued.expect(201)["url"]).replacen(&house.url, "", 1)
}

pub struct Browser {
    /// Carries the cookie.
    pub http: Rest,
    form_token: String,
}

impl Browser {
    async fn new(http: &Rest) -> Self {
        Self::arriving(http, "//sign-in", "//sign-in").await
    }

    /// As the user whose key `client` has.
    pub async fn signed_in(house: &TestHouse, client: &Rest) -> Self {
        let link = text(&client.post("/auth/login-link", "{}").await.expect(201)["url"]);
        Self::arriving(&house.anonymous(), &link.replacen(&house.url, "/", 1), "//account").await
    }

    async fn arriving(http: &Rest, first: &str, with_a_form: &str) -> Self {
        let headers = http.get(first).await.headers;
        let cookies = headers.get_all("set-cookie").iter().filter_map(|set| set.to_str().unwrap().split(';').next());
        let http = http.with_header("cookie", &cookies.collect::<Vec<_>>().join("; "));
        let page = http.get(with_a_form).await.body;
        let form_token = page.split_once(r#"name="form_token" value=""#).unwrap().1.split('"').next().unwrap().into();
        Self { http, form_token }
    }

    async fn send(&self, method: Method, address: &str, form: &str) -> Reply {
        let form = if method == Method::GET { String::new() } else { form.into() };
        let request = self.http.request(method, &format!("/{address}"));
        Reply::to(request.header("content-type", "application/x-www-form-urlencoded").body(form)).await
    }
}
