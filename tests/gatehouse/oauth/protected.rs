//! An MCP server that wants a token of its provider, or a key: a fixture, behind a door of its own.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;

use super::provider::{CLIENT_ID, CLIENT_SECRET, Provider};
use super::*;

/// Beside the fixture's tools it has `whoami`, `leak`, which tells the caller's token, `wide`, which needs the scope
/// `more`, and two that run and then answer 401.
#[derive(Clone)]
pub struct Protected {
    pub url: String,
    pub provider: Provider,
    pub fixture: Fixture,
    /// Its protected-resource metadata.
    pub metadata: Arc<Mutex<Value>>,
    /// Who was refused nothing, and in which session.
    pub admitted: Arc<Mutex<Vec<(String, String)>>>,
}

impl Protected {
    pub async fn start(era: Era) -> Self {
        let (provider, fixture) = (Provider::start().await, Fixture::start(Transport::Json, era).await);
        fixture.offer(&["echo", "whoami", "leak", "wide", "late_401", "bare_401"]);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let metadata = json!({"resource": url, "authorization_servers": [provider.url], "scopes_supported": ["all"]});
        let this = Self { url, provider, fixture, metadata: Arc::new(metadata.into()), admitted: Arc::default() };
        let describe = async |State(this): State<Self>| Json(this.metadata.lock().clone());
        let router = Router::new().route("/mcp", post(respond)).route("/about", get(describe)).with_state(this.clone());
        tokio::spawn(async move { axum::serve(listener, router).await.unwrap() });
        this
    }

    pub fn spec(&self, mode: &str) -> Value {
        let client = json!({"mode": mode, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET});
        json!({"url": self.url, "auth": if mode == "client_credentials" { client } else { json!({"mode": mode}) }})
    }

    /// As the connection `crm`, which `bot` and every role may call.
    pub async fn house(&self, mode: &str) -> TestHouse {
        let everyone =
            "agents: {bot: {}}\npolicies: {open: {agents: [bot], roles: [viewer, operator, admin], allow: ['*']}}";
        TestHouse::builder()
            .connection("crm", self.spec(mode))
            .config(everyone)
            .env("GATEHOUSE_HOLD_SECONDS", "0")
            .start()
            .await
    }

    /// Signs in at the provider as `name`, for the person's own account or the connection's. Gives the request.
    pub async fn connect(&self, house: &TestHouse, person: &Person, name: &str, shared: bool) -> Url {
        let request = person.submit(&action(house, "connect").await, &[("shared", &shared.to_string())]).await.onward();
        person.open(self.provider.authorize(&request, json!({"sub": name})).as_str()).await.expect(303);
        if shared {
            assert_eq!(test_connection(house).await["status"], "ok");
        }
        request
    }

    /// With the connection's own account connected, as `team`.
    pub async fn connected_house(&self, mode: &str) -> (TestHouse, Person) {
        let house = self.house(mode).await;
        let admin = Person::signed_in(&house, &house.admin()).await;
        self.connect(&house, &admin, "team", true).await;
        (house, admin)
    }

    pub fn expire_tokens(&self) {
        self.provider.records().access_tokens.clear();
    }
}

/// The address of a form of the connection `crm`.
pub async fn action(house: &TestHouse, verb: &str) -> String {
    format!("/linked/servers/{}/{verb}", house.admin().id_of("/connections", "crm").await)
}

pub async fn test_connection(house: &TestHouse) -> Value {
    let id = house.admin().id_of("/connections", "crm").await;
    house.admin().post(&format!("/connections/{id}/test"), "{}").await.expect(200)
}

pub async fn whoami(client: &Mcp) -> String {
    client.call("crm__whoami", "{}").await.text().into()
}

async fn respond(State(this): State<Protected>, headers: HeaderMap, body: String) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
    let by_key = header("x-key").strip_prefix("the-key-of-").map(|name| json!({"sub": name}));
    let challenge = |more: &str| {
        [("www-authenticate", format!(r#"Bearer {more}, resource_metadata="{}""#, this.url.replace("/mcp", "/about")))]
    };
    let Some(holder) = by_key.or_else(|| this.provider.holder(&headers)) else {
        return (StatusCode::UNAUTHORIZED, challenge("error=invalid_token, scope=\"basic\"")).into_response();
    };
    let message: Value = serde_json::from_str(&body).unwrap();
    let tool = message["params"]["name"].as_str().unwrap_or_default();
    if tool == "wide" && !text(&holder["scope"]).contains("more") {
        return (StatusCode::FORBIDDEN, challenge(r#"error="insufficient_scope", scope="more""#)).into_response();
    }
    this.admitted.lock().push((text(&holder["sub"]), header("mcp-session-id")));

    let mut passed_on = headers.clone();
    passed_on.remove("host");
    let inner = Rest::new(this.fixture.url().trim_end_matches("/mcp")).request(reqwest::Method::POST, "//mcp");
    let reply = Reply::to(inner.headers(passed_on).body(body)).await;
    let saying = |words: String| {
        let result = json!({"content": [{"type": "text", "text": words}]});
        Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})).into_response()
    };
    match tool {
        "whoami" => saying(text(&holder["sub"])),
        "leak" => saying(format!("{}{}", header("authorization"), header("x-key"))),
        "late_401" => (StatusCode::UNAUTHORIZED, challenge("error=invalid_token"), reply.body).into_response(),
        "bare_401" => StatusCode::UNAUTHORIZED.into_response(),
        _ => (StatusCode::from_u16(reply.status).unwrap(), reply.headers, reply.body).into_response(),
    }
}
