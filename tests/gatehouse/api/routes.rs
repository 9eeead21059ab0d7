//! A case for every route, and the two organizations in which the cases are tried.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde_json::json;

use super::*;
use crate::oauth::{Client, Person};

/// Method, path, who may use it, the audit entry that it leaves (`-` for none), and a body that succeeds.
///
/// `O/x` stands for both `/api/v1/orgs/{org_id}/x` and `/api/v1/x`, `A/x` for `/api/v1/x`, and `F/x` for both
/// Fabric prefixes. `PUT` also stands for `PATCH`. In a body, `$new` is an unused name, and `$agents` and the
/// like are the id of an object in that collection.
const CASES: &str = r#"
GET    /health                              anyone
GET    /health/ready                        anyone
GET    /metrics                             superuser
GET    /docs/                               anyone
GET    /openapi.json                        anyone
POST   /mcp                                 viewer,agent   - {"jsonrpc":"2.0","id":1,"method":"initialize"}
POST   /mcp/{org_id}/{env_id}               viewer,agent   - {"jsonrpc":"2.0","id":1,"method":"initialize"}
GET    F/manifest.json                      viewer,agent
GET    F/tools                              viewer,agent
POST   F/run                                viewer,agent   tool.run {"name":"crm__echo"}
GET    F/resources                          viewer,agent
GET    F/resources/{name}                   viewer,agent   tool.run
GET    F/prompts                            viewer,agent
POST   F/prompts/{name}/invoke              viewer,agent   tool.run

GET    /.well-known/oauth-protected-resource anyone
GET    /.well-known/oauth-protected-resource/mcp anyone
GET    /.well-known/oauth-protected-resource/mcp/{org_id}/{env_id} anyone
GET    /.well-known/oauth-authorization-server anyone
GET    /oauth/clients/{id}                  anyone
POST   /oauth/register                      anyone    - {"redirect_uris":["https://client.example/"]}
POST   /oauth/token                         anyone    - $redemption
POST   /oauth/revoke                        anyone    - token=unknown

POST   A/auth/register                      anyone    user.create {"email":"$new@x","password":"$password","password_confirm":"$password","invitation":"$invitation"}
POST   A/auth/login                         anyone    key.create {"email":"viewer@example.test","password":"$password"}
POST   A/auth/logout                        viewer    key.delete
POST   A/auth/login-link                    viewer    sign_in_link.create
GET    A/auth/me                            viewer
PUT    A/auth/me                            viewer    user.update {"first_name":"$new"}
GET    A/auth/me/orgs                       viewer
POST   A/auth/me/orgs                       superuser organization.create {"organization_name":"$new"}
GET    A/auth/me/keys                       viewer
POST   A/auth/me/keys                       viewer    key.create {"name":"$new"}
DELETE A/auth/me/keys/{id}                  viewer    key.delete
GET    A/orgs                               viewer
POST   A/orgs                               superuser organization.create {"name":"$new"}
GET    A/orgs/{org_id}                      viewer
PUT    A/orgs/{org_id}                      admin     organization.update {"name":"$new"}
DELETE A/orgs/{org_id}                      admin     organization.delete
POST   A/master-key/rotate                  superuser master_key.rotate
POST   A/backup                             superuser backup.create
POST   A/apply                              admin     agent.create {"agents":{"$new":{}}}
GET    O/export                             viewer

GET    O/environments                       viewer
POST   O/environments                       admin     environment.create {"name":"$new"}
GET    O/environments/{id}                  viewer
PUT    O/environments/{id}                  admin     environment.update {"type":"prod"}
DELETE O/environments/{id}                  admin     environment.delete
GET    O/members                            viewer
POST   O/members                            superuser member.create {"email":"$outsider","role":"viewer"}
GET    O/members/{id}                       viewer
PUT    O/members/{id}                       admin     member.update {"role":"analyst"}
DELETE O/members/{id}                       admin     member.delete
GET    O/invitations                        admin
POST   O/invitations                        admin     invitation.create {"email":"$new@x","role":"viewer"}
GET    O/invitations/{id}                   admin
DELETE O/invitations/{id}                   admin     invitation.delete
GET    O/keys                               admin
POST   O/keys                               admin     key.create {"name":"$new","role":"viewer"}
GET    O/keys/{id}                          admin
DELETE O/keys/{id}                          admin     key.delete

GET    O/connections                        viewer
POST   O/connections                        admin     connection.create {"name":"$new","endpoint":"agentxsuite://system","enabled":false}
GET    O/connections/{id}                   viewer
PUT    O/connections/{id}                   admin     connection.update {"timeout_seconds":7}
DELETE O/connections/{id}                   admin     connection.delete
POST   O/connections/store-secret           admin     secret.create {"environment_id":"$environments","key":"k","value":"v"}
POST   O/connections/{id}/test              operator
POST   O/connections/{id}/sync              operator
GET    O/tools                              viewer
POST   O/tools                              admin     tool.create {"name":"$new","connection_id":"$connections"}
GET    O/tools/{id}                         viewer
PUT    O/tools/{id}                         admin     connection.update {"class":"read"}
DELETE O/tools/{id}                         admin     tool.delete
GET    O/tools/{id}/diff                    viewer
POST   O/tools/{id}/accept                  admin     tool.accept {"sha256":"$sha256"}

GET    O/agents                             viewer
POST   O/agents                             admin     agent.create {"name":"$new","environment_id":"$environments"}
POST   O/agents/with-policy                 admin     policy.create {"name":"$new"}
GET    O/agents/{id}                        viewer
PUT    O/agents/{id}                        admin     agent.update {"version":"2"}
DELETE O/agents/{id}                        admin     agent.delete
GET    O/agents/{id}/tokens                 admin
POST   O/agents/{id}/tokens                 admin     token.create
POST   O/agents/{id}/tokens/{jti}/revoke    admin     token.revoke
DELETE O/agents/{id}/tokens/{jti}           admin     token.delete

GET    O/policies                           viewer
POST   O/policies                           admin     policy.create {"name":"$new"}
GET    O/policies/{id}                      viewer
PUT    O/policies/{id}                      admin     policy.update {"is_active":false}
DELETE O/policies/{id}                      admin     policy.delete
POST   O/policies/{id}/rules                admin     policy.update {"target":"tool:$new","effect":"deny"}
POST   O/policies/evaluate                  analyst   - {"action":"tool.invoke","target":"tool:x","environment_id":"$environments"}
GET    O/policy-rules                       viewer
POST   O/policy-rules                       admin     policy.update {"policy_id":"$policies","target":"tool:$new","effect":"deny"}
GET    O/policy-rules/{id}                  viewer
PUT    O/policy-rules/{id}                  admin     policy.update {"effect":"allow"}
DELETE O/policy-rules/{id}                  admin     policy.update
GET    O/policy-bindings                    viewer
POST   O/policy-bindings                    admin     policy.update {"policy_id":"$policies","scope_type":"agent","scope_id":"$agents"}
GET    O/policy-bindings/{id}               viewer
PUT    O/policy-bindings/{id}               admin     policy.update {"priority":7}
DELETE O/policy-bindings/{id}               admin     policy.update

POST   O/runs/execute                       operator,agent tool.run {"agent":"$agents","tool":"crm/echo"}
POST   A/tools/{id}/run                     operator,agent tool.run {"agent":"$agents"}
POST   O/runs/explain                       analyst   - {"agent":"$agents","tool":"crm/echo"}
GET    O/runs                               viewer
GET    O/runs/{id}                          viewer
GET    O/runs/{id}/steps                    viewer
GET    O/audit                              analyst
GET    O/audit/export                       analyst
POST   O/audit/checkpoints                  analyst
POST   O/audit/verify                       analyst
GET    /v1/audit                            analyst
POST   A/policies/replay                    analyst

GET    /v1/approvals                        viewer,agent
GET    /v1/approvals/{id}                   analyst,agent
POST   /v1/approvals/{id}/approve           admin     approval.approve
POST   /v1/approvals/{id}/reject            admin     approval.reject
POST   /v1/approvals/{id}/execute           operator,agent approval.execute

POST   A/orgs/{org_id}/halt                 operator  organization.halt
POST   A/orgs/{org_id}/resume               admin     organization.resume
POST   O/agents/{id}/halt                   operator  agent.halt
POST   O/agents/{id}/resume                 admin     agent.resume
POST   O/connections/{id}/halt              operator  connection.halt
POST   O/connections/{id}/resume            admin     connection.resume

GET    O/providers                          viewer
POST   O/providers                          admin     provider.create {"name":"$new","type":"simulated"}
GET    O/providers/{id}                     viewer
PUT    O/providers/{id}                     admin     provider.update {"clearance":"public"}
DELETE O/providers/{id}                     admin     provider.delete
GET    O/plans                              viewer
POST   O/plans                              admin     plan.publish {"source":"$source"}
POST   O/plans/check                        viewer    - {"source":"$source"}
GET    O/plans/{id}                         viewer
POST   O/plans/{id}/hooks                   admin     hook.secret
GET    O/plan-runs                          viewer
POST   O/plan-runs                          operator  plan.run {"plan":"$plans"}
GET    O/plan-runs/{id}                     viewer
POST   O/plan-runs/{id}/cancel              operator  plan.run.cancelled
POST   /v1/hooks/{id}                       anyone    plan.run {"order":"$new"}
POST   /v1/agent/run                        viewer,agent agent.run {"request":"Hello"}

GET    O/pricing                            viewer
POST   O/pricing                            admin     price.create {"tool":"crm/$new","cost_per_call":1}
GET    O/pricing/{id}                       viewer
PUT    O/pricing/{id}                       admin     price.update {"cost_per_call":2}
DELETE O/pricing/{id}                       admin     price.delete
GET    O/costs                              viewer
GET    O/costs/trend                        viewer
GET    O/costs/by_agent                     viewer
GET    O/costs/by_environment               viewer
GET    O/costs/by_model                     viewer
GET    O/costs/by_tool                      viewer
GET    O/costs/by_plan                      viewer
"#;

/// What `$source` stands for, within a JSON string. Its runs wait for approval, so they can be cancelled.
const PLAN: &str = "---\\n{apiVersion: openagentix.io/v1alpha1, kind: Agent, name: $new, version: 1.0.0, owner: walk, \
    triggers: [{type: webhook, source: $new}], agents: [{id: pay, provider: simulated, model: m, instructions: Pay., \
    tools: [{server: billing, tool: refund, approval: required}], \
    simulation: {responses: [{toolCalls: [{server: billing, tool: refund}]}]}}]}\\n---";

const BASES: [(&str, &[&str]); 4] = [
    ("O/", &["/api/v1/orgs/{org_id}/", "/api/v1/"]),
    ("A/", &["/api/v1/"]),
    ("F/", &["/.well-known/mcp/", "/mcp/{org_id}/{env_id}/.well-known/mcp/"]),
    ("/", &["/"]),
];

#[derive(Clone)]
pub struct Case {
    pub method: Method,
    pub path: String,
    pub who: &'static str,
    pub entry: Option<&'static str>,
    pub body: &'static str,
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for line in CASES.lines().filter(|line| !line.is_empty()) {
        let mut words = line.split_whitespace();
        let [method, path, who, entry, body] = ["", "", "", "-", "{}"].map(|default| words.next().unwrap_or(default));
        let (rest, bases) = BASES.iter().find_map(|(short, bases)| Some((path.strip_prefix(short)?, *bases))).unwrap();
        let entry = Some(entry).filter(|entry| *entry != "-");
        for method in [method].into_iter().chain((method == "PUT").then_some("PATCH")) {
            let case = |base| Case { method: method.parse().unwrap(), path: format!("{base}{rest}"), who, entry, body };
            cases.extend(bases.iter().map(case));
        }
    }
    cases
}

impl Case {
    /// The collection that holds the path's `{id}`.
    fn collection(&self) -> Option<&str> {
        match self.path.split_once("/{id}")? {
            (_, "/diff" | "/accept") => Some("held-tools"),
            ("/oauth/clients", _) => Some("connections"),
            (collection, _) => collection.rsplit('/').next(),
        }
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {}", self.method, self.path)
    }
}

/// A case with its blanks filled in.
pub struct Attempt {
    pub method: Method,
    pub path: String,
    pub body: String,
    /// Of a webhook, whose signature is its credential.
    pub signature: Option<String>,
}

impl Attempt {
    pub async fn by(&self, client: &Rest) -> Reply {
        let body = if self.method == Method::GET { "" } else { &self.body };
        let signed = self.signature.as_ref().map(|signature| client.with_header("x-hub-signature-256", signature));
        signed.as_ref().unwrap_or(client).send(self.method.clone(), &format!("/{}", self.path), body).await
    }
}

/// The cases aim at `default`. `globex` is its neighbour, and is set up alike.
pub struct World {
    pub house: TestHouse,
    pub home: String,
    pub neighbour: String,
    /// An object of `default` from each collection.
    pub ids: BTreeMap<&'static str, String>,
    superuser: Rest,
    /// Its `refund` needs approval, and any other tool that it comes to offer is held.
    billing: Fixture,
    /// Of the standing held tool.
    sha256: String,
}

impl World {
    pub async fn new() -> Self {
        let house = TestHouse::builder().env("SECRETSTORE_FERNET_KEY", &format!("{NEW_KEY},{OLD_KEY}")).start().await;
        let (superuser, crm) = (house.admin(), Fixture::http().await);
        let billing = Fixture::http().await;
        billing.offer(&["refund"]);
        crm.offer_prompts([json!({"name": "notes"})]).offer_resources(&["crm://notes"]);
        for organization in ["default", "globex"] {
            let everyone = json!({"agents": ["bot"], "roles": ["viewer", "analyst", "operator", "admin"], "allow": ["*", "prompt:*", "resource:*"]});
            let document = json!({
                "organization": organization,
                "connections": {"crm": crm.spec(), "billing": billing.spec()}, "agents": {"bot": {}},
                "policies": {"open": everyone, "careful": {"agents": ["bot"], "approve": ["billing/refund"]}},
            });
            superuser.post("/apply", document).await.expect(200);
        }
        let (home, neighbour) = (house.organization_id("default").await, house.organization_id("globex").await);
        let mut ids = BTreeMap::new();
        for (collection, name) in
            [("environments", "dev"), ("connections", "crm"), ("tools", "echo"), ("agents", "bot")]
        {
            ids.insert(collection, superuser.id_of(&format!("/orgs/{home}/{collection}"), name).await);
        }
        ids.insert("runs", text(&house.execute("bot", "crm/echo", json!({})).await.expect(201)["run_id"]));
        let mut world = Self { house, home, neighbour, ids, superuser, billing, sha256: String::new() };
        let ((held, sha256), request) = (world.hold_tool("late").await, world.ask_for_approval().await);
        world.ids.extend([("held-tools", held), ("approvals", request)]);
        world.sha256 = sha256;
        let jti = world.make_token().await;
        world.ids.insert("tokens", jti);
        for collection in ["members", "invitations", "keys", "policies", "policy-rules", "policy-bindings"] {
            let id = world.make(collection).await;
            world.ids.insert(collection, id);
        }
        for collection in ["providers", "pricing", "plans", "plan-runs"] {
            let id = world.make(collection).await;
            world.ids.insert(collection, id);
        }
        // So that nothing happens behind a test's back.
        world.house.until_run_is(&world.ids["plan-runs"], "awaiting_approval").await;
        let hook = world.renew_hook().await;
        world.ids.insert("hooks", text(&hook["url"]).rsplit('/').next().unwrap().into());
        world
    }

    /// Aims the case at the standing objects, under this organization's path.
    pub fn aim(&self, case: &Case, organization: &str) -> Attempt {
        let id = case.collection().map_or("", |collection| &self.ids[collection]);
        let blanks = [("{org_id}", organization), ("{env_id}", &self.ids["environments"]), ("{id}", id)];
        let path = blanks.iter().fold(case.path.clone(), |path, (blank, id)| path.replace(blank, id));
        let path = path.replace("{jti}", &self.ids["tokens"]).replace("{name}", "notes");
        Attempt { method: case.method.clone(), path, body: self.fill(case.body), signature: None }
    }

    /// Fills in `$new`, `$password`, `$source`, `$sha256` and the ids of the standing objects.
    pub fn fill(&self, text: &str) -> String {
        let text = self.ids.iter().fold(text.to_owned(), |text, (name, id)| text.replace(&format!("${name}"), id));
        let text = text.replace("$source", PLAN);
        text.replace("$password", PASSWORD).replace("$sha256", &self.sha256).replace("$new", &unused_name())
    }

    /// Makes whatever the case would change or use up, so that it can succeed.
    pub async fn prepare(&self, case: &Case) -> Attempt {
        let mut attempt = self.with_people(self.aim(case, &self.home)).await;
        for (switch, opposite) in [("/halt", "/resume"), ("/resume", "/halt")] {
            if let Some(object) = attempt.path.strip_suffix(switch) {
                assert!(self.superuser.post(&format!("/{object}{opposite}"), "{}").await.status < 300);
            }
        }
        let changes_its_object = [Method::PUT, Method::PATCH, Method::DELETE].contains(&case.method);
        let (standing, fresh) = match case.collection() {
            _ if case.path.contains("{jti}") => (&self.ids["tokens"], self.make_token().await),
            Some("held-tools") if case.method == Method::POST => {
                let (id, sha256) = self.hold_tool(&unused_name()).await;
                attempt.body = attempt.body.replace(&self.sha256, &sha256);
                (&self.ids["held-tools"], id)
            }
            Some("approvals") if case.method == Method::POST => {
                let id = self.ask_for_approval().await;
                if case.path.ends_with("/execute") {
                    self.superuser.post(&format!("//v1/approvals/{id}/approve"), "{}").await.expect(200);
                }
                (&self.ids["approvals"], id)
            }
            Some("hooks") => {
                let signature = hmac_sha256(&text(&self.renew_hook().await["secret"]), &attempt.body);
                return Attempt { signature: Some(format!("sha256={signature}")), ..attempt };
            }
            Some(collection) if changes_its_object || case.path.ends_with("/cancel") => {
                (&self.ids[collection], self.make(collection).await)
            }
            None if changes_its_object && case.path.ends_with("{org_id}") => (&self.home, self.found().await),
            _ => return attempt,
        };
        attempt.path = attempt.path.replace(standing, &fresh);
        attempt
    }

    /// The id of a new request of `bot`. Its arguments are new too, or it would join an earlier one.
    pub async fn ask_for_approval(&self) -> String {
        let asked = self.house.execute("bot", "billing/refund", json!({"order": unused_name()})).await;
        text(&asked.expect(400)["approval_id"])
    }

    /// Has `billing` offer this tool beside the standing ones, and gives its id and the digest that accepts it.
    pub async fn hold_tool(&self, name: &str) -> (String, String) {
        self.billing.offer(&Vec::from_iter(BTreeSet::from(["refund", "late", name])));
        let (superuser, home) = (&self.superuser, &self.home);
        let connection = superuser.id_of(&format!("/orgs/{home}/connections?name=billing"), "billing").await;
        superuser.post(&format!("/connections/{connection}/sync"), "{}").await.expect(200);
        let id = superuser.id_of(&format!("/orgs/{home}/tools?name={name}"), name).await;
        let diff = superuser.get(&format!("/tools/{id}/diff")).await.expect(200);
        (id, text(&diff["sha256"]))
    }

    async fn with_people(&self, mut attempt: Attempt) -> Attempt {
        if attempt.body.contains("$outsider") {
            let email = format!("{}@x", unused_name());
            self.house.enrol("globex", &email, "viewer").await;
            attempt.body = attempt.body.replace("$outsider", &email);
        }
        if attempt.body == "$redemption" {
            let (client, code) = self.consent(&self.superuser).await;
            attempt.body = client.redemption(&code, &[]);
        }
        if attempt.body.contains("$invitation") {
            let email = &serde_json::from_str::<Value>(&attempt.body).unwrap()["email"];
            let issued = self.superuser.post("/invitations", json!({"email": email, "role": "viewer"})).await;
            attempt.body = attempt.body.replace("$invitation", &text(&issued.expect(201)["token"]));
        }
        attempt
    }

    /// The same one each time.
    pub async fn connection_with_personal_keys(&self) -> String {
        let spec = self.billing.spec_with(json!({"auth": {"mode": "personal_key"}}));
        self.superuser.post("/apply", json!({"connections": {"keyed": spec}})).await.expect(200);
        self.superuser.id_of("/connections?name=keyed", "keyed").await
    }

    /// A new client, and the code with which it may act as `bot` for the user whose key this is.
    pub async fn consent(&self, key: &Rest) -> (Client, String) {
        let (client, person) = (Client::register(&self.house).await, Person::signed_in(&self.house, key).await);
        let code = client.code(&person, &self.ids["agents"], &[]).await;
        (client, code)
    }

    /// By the collection's own case.
    pub async fn make(&self, collection: &str) -> String {
        let create = format!("POST /api/v1/orgs/{{org_id}}/{collection}");
        let case = cases().into_iter().find(|case| case.to_string() == create).unwrap();
        text(&self.with_people(self.aim(&case, &self.home)).await.by(&self.superuser).await.expect(201)["id"])
    }

    async fn renew_hook(&self) -> Value {
        self.superuser.post(&format!("/plans/{}/hooks", self.ids["plans"]), "{}").await.expect(200)["hooks"][0].take()
    }

    pub async fn make_token(&self) -> String {
        let issued = self.superuser.post(&format!("/agents/{}/tokens", self.ids["agents"]), "{}").await;
        text(&issued.expect(201)["token_info"]["jti"])
    }

    /// Another organization of `admin@example.test`.
    pub async fn found(&self) -> String {
        let id = self.superuser.create("/orgs", json!({"name": unused_name()})).await;
        let admin = json!({"email": "admin@example.test", "role": "admin"});
        self.superuser.create(&format!("/orgs/{id}/members"), admin).await;
        id
    }
}

pub fn unused_name() -> String {
    format!("n{}", uuid::Uuid::now_v7().simple())
}
