//! Tries every page of the dashboard as everyone. A new page or form needs a line here.

use std::path::Path;

use reqwest::Method;

use super::browser::leads_to_sign_in;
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
