//! Tries every page of the dashboard as everyone. A new page or form needs a line here.

use std::path::Path;

use reqwest::Method;

use super::routes::{World, unused_name};
use super::walk::{RANKS, STRANGER, changes, rank, routes_in};
use super::*;

/// Method, address, who may use it, the audit entry that it leaves (`-` for none), and a form that succeeds.
///
/// In an address, `open=+agents` is an object of that collection which the form may change or use up. In a form,
/// `$name` and `$version` are the open object's.
const PAGES: &str = r#"
GET  /                     viewer
GET  /account              viewer
POST /account              viewer user.update       email=$email&first_name=$new&last_name=
GET  /account/password     viewer
POST /account/password     viewer user.update       current_password=$password&password=$password&password_confirm=$password
GET  /invitations/{token}  anyone
POST /invitations/{token}  anyone invitation.accept password=$password&password_confirm=$password
GET  /linked               viewer
POST /linked/clients/{id}/revoke operator grant.revoke
GET  /linked/servers/{id}/connect viewer
POST /linked/servers/{id}/connect viewer account.connect key=$new
POST /linked/servers/{id}/connect admin  account.connect key=$new&shared=true
GET  /linked/servers/{id}/callback viewer
POST /linked/servers/{id}/disconnect viewer account.disconnect
POST /linked/servers/{id}/disconnect admin  account.disconnect shared=true
POST /linked/provider      viewer
GET  /oauth/authorize      operator
POST /oauth/authorize      operator grant.create    verdict=allow&agent=$agents
GET  /oidc/sign-in         anyone
GET  /oidc/callback        anyone
GET  /sign-in              anyone
POST /sign-in              anyone user.sign_in      email=viewer@example.test&password=$password
GET  /sign-in/{token}      anyone
POST /sign-in/{token}      anyone user.sign_in
POST /sign-out             anyone

GET  /pulse                          viewer
GET  /start                          admin
POST /start                          admin    agent.create      do=agent.create&name=$new&preset=read_only
POST /start                          admin    connection.create do=connection.import&file={"mcpServers":{"$new":{"url":"$crm"}}}
GET  /approvals                      viewer
GET  /approvals?open=$approvals      analyst
GET  /approvals/{id}                 analyst
POST /approvals?open=+approvals      admin    approval.approve  do=request.decide&button=approve
POST /approvals?open=+approvals      admin    approval.reject   do=request.decide&button=reject&comment=$new
GET  /ask                            viewer
POST /ask                            viewer   agent.run         do=agent.ask&request=Hello
POST /ask                            operator agent.run         do=agent.ask&request=Hello&agent=$agents
GET  /calls?open=$runs               viewer
GET  /runs?open=$plan-runs           viewer
POST /runs?open=+plan-runs           operator plan.run.cancelled do=run.cancel
GET  /audit?open=1                   analyst
GET  /audit?new=check&search=crm     analyst
GET  /audit/export?format=csv        analyst
GET  /audit/export?format=chain      analyst
POST /audit?new=check                analyst  -                 do=chain.verify
POST /audit?new=check                analyst  -                 do=chain.sign
GET  /costs?by=tool                  viewer
GET  /budgets?open=$agents           viewer
POST /budgets?open=+agents           admin    agent.update      do=budget.save&monthly_budget_usd=5
GET  /prices?open=$pricing           viewer
POST /prices?new=tool                admin    price.create      do=price.save&tool=crm/$new&cost_per_call=1
POST /prices?open=+pricing           admin    price.delete      do=price.delete

GET  /connections?open=$connections  viewer
POST /connections?new=http           admin    connection.create do=connection.save&name=$new&endpoint=agentxsuite://system
POST /connections?open=+connections  admin    connection.update do=connection.save&name=$new&endpoint=agentxsuite://system
POST /connections?open=+locked       admin    connection.update do=connection.secrets&secret:KEY=$new
POST /connections?open=$connections  operator -                 do=connection.check
POST /connections?open=$connections  operator -                 do=connection.check&button=sync
POST /connections?open=+connections  operator connection.halt   do=switch.halt
POST /connections?open=+connections  admin    connection.resume do=switch.resume
POST /connections?open=+connections  admin    connection.delete do=connection.delete
GET  /tools?open=$held-tools         viewer
POST /tools?open=$tools              viewer   tool.run          do=tool.try
POST /tools?open=$tools              operator tool.run          do=tool.try&agent=$agents
POST /tools?open=$tools              analyst  -                 do=tool.try&agent=$agents&button=explain
POST /tools?open=+tools              admin    connection.update do=tool.save&class=read&labels=private&enabled=on
POST /tools?open=+held-tools         admin    tool.accept       do=tool.accept&sha256=$sha256
GET  /agents?open=$agents            viewer
POST /agents?open=+agents            admin    agent.update      do=agent.save&name=$new&calls_per_minute=5
POST /agents?open=$agents            admin    token.create      do=token.issue&days=1
POST /agents?open=$agents            admin    token.revoke      do=token.revoke&token=$token
POST /agents?open=+agents            operator agent.halt        do=switch.halt&reason=Testing
POST /agents?open=+agents            admin    agent.resume      do=switch.resume
POST /agents?open=+agents            admin    agent.delete      do=agent.delete
GET  /policies?open=$policies        viewer
POST /policies?new=policy            admin    policy.create     do=policy.edit&name=$new&source=deny:+[$new]
POST /policies?open=+policies        admin    policy.update     do=policy.edit&version=$version&source=deny:+[$new]
POST /policies?open=$policies        admin    -                 do=policy.edit&button=check&source=deny:+[$new]
POST /policies?open=$policies        analyst  -                 do=policy.edit&button=replay&source=deny:+[$new]
POST /policies?new=question          analyst  -                 do=policy.explain&agent=$agents&tool=crm/echo
POST /policies?open=+policies        admin    policy.delete     do=policy.delete
GET  /plans?open=$plans              viewer
POST /plans?new=plan                 admin    plan.publish      do=plan.publish&source=$source
POST /plans?open=$plans              operator plan.run          do=plan.run&input={}
POST /plans?open=$plans              admin    hook.secret       do=plan.hooks
GET  /designer?open=agent:dev/bot    viewer
POST /designer                       admin    -                 do=layout&layout={"positions":{},"groups":[]}
POST /designer                       admin    -                 do=add&kind=agent&name=$new
POST /designer                       admin    -                 do=join&from=agent:dev/bot&to=tool:dev/crm/echo
POST /designer                       admin    -                 do=join&from=agent:dev/bot&to=tool:dev/crm/echo&seal=stale
GET  /designer/plans/{id}            viewer
POST /designer/plans/{id}            admin    -                 do=set&node=step:pay&provider=simulated&model=$new&when=
POST /designer/plans/{id}            admin    -                 do=grant&node=step:pay&tool=crm/echo&approval=none
POST /designer/plans/{id}?draft=[{"do":"remove","node":"grant:pay/billing/refund"}] admin - do=publish
GET  /providers?open=$providers      viewer
POST /providers?new=provider         admin    provider.create   do=provider.save&name=$new&type=simulated
POST /providers?open=+providers      admin    provider.delete   do=provider.delete

GET  /members?open=$members          viewer
POST /members?new=invitation         admin    invitation.create do=member.invite&email=$new@x&role=viewer
POST /members                        admin    invitation.delete do=invitation.delete&invitation=$invitation
POST /members?open=+members          admin    member.update     do=member.save&role=analyst
POST /members?open=+members          superuser sign_in_link.create do=member.reset
POST /members?open=+members          admin    member.delete     do=member.delete
GET  /keys                           viewer
POST /keys?new=key                   viewer   key.create        do=key.create&name=$new
POST /keys?new=key                   admin    key.create        do=key.create&name=$new&role=viewer
POST /keys?open=+keys                admin    key.delete        do=key.delete&service=true
GET  /environments?open=$environments viewer
POST /environments?new=environment   admin    environment.create do=environment.save&name=$new
POST /environments?open=+environments admin   environment.delete do=environment.delete&typed_name=$name
GET  /organizations?open=this        viewer
POST /organizations?new=organization superuser organization.create do=organization.create&name=$new
POST /organizations?open=+orgs       admin    organization.update do=organization.save&name=$new
POST /organizations?open=+orgs       admin    organization.resume do=switch.resume
POST /organizations?open=+orgs       admin    organization.delete do=organization.delete&typed_name=$name
GET  /safeguards                     viewer
POST /safeguards                     admin    -                 do=screening.save
POST /safeguards                     admin    -                 do=webhook.delete
POST /safeguards                     admin    safeguards.update do=webhook.save&webhook.url=$crm/$new
GET  /configuration                  viewer
POST /configuration                  admin    agent.create      do=configuration.apply&button=apply&source=agents:+{$new:+{}}
"#;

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
    let path = |page: &Page| page.address.split('?').next().unwrap();
    routes.retain(|route| pages().all(|page| format!("{} {}", page.method, path(&page)) != *route));
    assert_eq!(routes, [""; 0]);

    let mut forms = forms_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("app/src"));
    assert!(forms.contains(&"do=agent.create".into()));
    forms.retain(|form| pages().all(|page| page.form.split('&').next() != Some(form)));
    assert_eq!(forms, [""; 0]);
}

/// A page's forms share its route, so each is looked for by its name.
fn forms_in(source: &Path) -> Vec<String> {
    if source.is_dir() {
        return source.read_dir().unwrap().flat_map(|entry| forms_in(&entry.unwrap().path())).collect();
    }
    let source = std::fs::read_to_string(source).unwrap();
    source.split(".form(\"").skip(1).map(|rest| format!("do={}", rest.split('"').next().unwrap())).collect()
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

    let (mut visitors, mut faults) = (Vec::new(), Vec::new());
    for (name, client) in people {
        let is_user = !["nobody", "agent"].contains(&name);
        let email = if is_user { Some(text(&client.get("/auth/me").await.expect(200)["email"])) } else { None };
        visitors.push((name, client, email, None));
    }

    for page in pages() {
        for (name, client, email, session) in &mut visitors {
            let is_user = email.is_some();
            let is_admitted = match *name {
                _ if page.who == "anyone" => true,
                STRANGER => false,
                _ => is_user && rank(name) >= rank(page.who),
            };
            let browser = match session.take() {
                Some(browser) => browser,
                None if is_user => Browser::signed_in(house, client).await,
                None => Browser::new(client).await,
            };
            let email = email.clone().unwrap_or_else(|| format!("{}@x", unused_name()));
            let (address, form) = prepare(&world, &page, &email, is_admitted).await;
            let address = oauth_address(&world, &page, is_admitted.then_some(&*client)).await.unwrap_or(address);
            let story = format!("{} {} {:.30} as {name}", page.method, page.address, page.form);

            let (all_before, wanted_before) = (changes(&log, None).await, changes(&log, page.entry).await);
            if page.method == Method::POST {
                let forged = browser.send(Method::POST, &address, &format!("{form}&form_token=guess")).await;
                assert!(forged.status >= 403 || (!is_user && leads_to_sign_in(&forged)), "{story}: {}", forged.status);
                assert_eq!(changes(&log, None).await, all_before, "{story}, forged");
            }
            let form = format!("{form}&form_token={}", browser.form_token);
            let reply = browser.send(page.method.clone(), &address, &form).await;
            // These pages may begin or end a session.
            *session = Some(browser).filter(|_| page.who != "anyone" && !address.starts_with("/account"));
            let is_as_expected = match *name {
                _ if is_admitted => reply.status < 400 && (page.who == "anyone" || !leads_to_sign_in(&reply)),
                STRANGER => reply.status == 404,
                _ if is_user => reply.status == 403,
                _ => leads_to_sign_in(&reply),
            };
            let is_recorded = match page.entry.filter(|_| is_admitted) {
                Some(_) => changes(&log, page.entry).await > wanted_before,
                None => changes(&log, None).await == all_before,
            };
            if !is_as_expected || !is_recorded {
                let complaint =
                    ["-note", "role=\"alert\"", "<h1>"].iter().find_map(|mark| reply.body.rsplit_once(mark));
                faults.push(format!(
                    "{story}: {}, recorded as it should be: {is_recorded}, {:.500}",
                    reply.status,
                    complaint.unwrap_or_default().1
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// For a page that needs a client, a grant or a connection. With a key, the grant is that user's.
async fn oauth_address(world: &World, page: &Page, key: Option<&Rest>) -> Option<String> {
    let (house, home, superuser) = (&world.house, &world.home, world.house.admin());
    let id = match page.address {
        "/oauth/authorize" => {
            let client = crate::oauth::Client::register(house).await;
            return Some(client.request(&[("resource", &format!("{}/mcp/{home}/dev", house.url))]));
        }
        "/linked/clients/{id}/revoke" => {
            world.consent(key.unwrap_or(&superuser)).await;
            text(&superuser.list(&format!("/agents/{}/tokens", world.ids["agents"])).await[0]["id"])
        }
        address if address.starts_with("/linked/servers") => {
            let id = world.connection_with_personal_keys().await;
            if page.form == "shared=true" {
                let (admin, form) =
                    (crate::oauth::Person::signed_in(house, &superuser).await, [("key", PASSWORD), ("shared", "true")]);
                admin.submit(&format!("/linked/servers/{id}/connect"), &form).await.expect(303);
            }
            id
        }
        _ => return None,
    };
    Some(format!("{}?org={home}", page.address.replace("{id}", &id)))
}

/// The address and the form, with whatever they would change or use up made anew for someone who will succeed.
async fn prepare(world: &World, page: &Page, email: &str, is_admitted: bool) -> (String, String) {
    let (superuser, mut organization) = (world.house.admin(), world.home.clone());
    let (mut address, mut form) = (
        page.address.replace("plans/{id}", "plans/$plans").replace("{id}", "$approvals"),
        page.form.replace("$email", email),
    );
    if address.contains("{token}") {
        address = link(&world.house, &address, email).await;
    }
    if let Some((path, kind)) = address.clone().split_once("?open=+") {
        let id = match kind {
            "orgs" if !is_admitted => world.home.clone(),
            "locked" if !is_admitted => world.ids["connections"].clone(),
            _ if !is_admitted => world.ids[kind].clone(),
            "orgs" => world.found().await,
            "approvals" => world.ask_for_approval().await,
            "locked" => superuser
                .create(
                    "/connections",
                    json!({"name": unused_name(), "endpoint": "http://127.0.0.1:1/${secret:KEY}", "enabled": false}),
                )
                .await,
            "held-tools" => {
                let (id, sha256) = world.hold_tool(&unused_name()).await;
                form = form.replace("$sha256", &sha256);
                id
            }
            _ => world.make(kind).await,
        };
        if form.contains("$name") || form.contains("$version") {
            let object = superuser.get(&format!("/{kind}/{id}")).await.expect(200);
            form = form.replace("$name", &text(&object["name"])).replace("$version", &object["version"].to_string());
        }
        if is_admitted && form.contains("switch.resume") {
            superuser.post(&format!("/{kind}/{id}/halt"), "{}").await.expect(200);
        }
        address = format!("{path}?open={id}");
        organization = if kind == "orgs" { id } else { organization };
    }
    if form.contains("$token") {
        form = form.replace("$token", &world.make_token().await);
    }
    if form.contains("$invitation") {
        form = form.replace("$invitation", &world.make("invitations").await);
    }
    if form.contains("$crm") {
        let crm = superuser.get(&format!("/connections/{}", world.ids["connections"])).await.expect(200);
        form = form.replace("$crm", &text(&crm["endpoint"]));
    }
    let separator = if address.contains('?') { '&' } else { '?' };
    (format!("{}{separator}org={organization}", world.fill(&address)), world.fill(&form).replace("\\n", "%0A"))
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

/// Those that the reply sets, if any, replace those that the client had.
fn with_cookies(http: &Rest, reply: &Reply) -> Rest {
    let set = reply.headers.get_all("set-cookie");
    let cookies: Vec<_> = set.iter().filter_map(|set| set.to_str().unwrap().split(';').next()).collect();
    if cookies.is_empty() { http.clone() } else { http.with_header("cookie", &cookies.join("; ")) }
}

pub struct Browser {
    /// Carries the cookie.
    pub http: Rest,
    form_token: String,
}

impl Browser {
    async fn new(http: &Rest) -> Self {
        Self::arriving(http, "/sign-in").await
    }

    /// As the user whose key `client` has.
    pub async fn signed_in(house: &TestHouse, client: &Rest) -> Self {
        let link = text(&client.post("/auth/login-link", "{}").await.expect(201)["url"]);
        let link = link.replacen(&house.url, "", 1);
        let pressed = Self::arriving(&house.anonymous(), &link).await.press(&link).await;
        Self::arriving(&with_cookies(&house.anonymous(), &pressed), "/account").await
    }

    /// At a page that has a form.
    async fn arriving(http: &Rest, address: &str) -> Self {
        let page = http.get(&format!("/{address}")).await;
        let form_token = page.body.split_once(r#"name="form_token" value=""#).unwrap().1.split('"').next().unwrap();
        Self { http: with_cookies(http, &page), form_token: form_token.into() }
    }

    /// Sends a form that is only a button.
    async fn press(&self, address: &str) -> Reply {
        self.send(Method::POST, address, &format!("form_token={}", self.form_token)).await
    }

    async fn send(&self, method: Method, address: &str, form: &str) -> Reply {
        let form = if method == Method::GET { String::new() } else { form.into() };
        let request = self.http.request(method, &format!("/{address}"));
        Reply::to(request.header("content-type", "application/x-www-form-urlencoded").body(form)).await
    }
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
