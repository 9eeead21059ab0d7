//! A person at a browser, and the OAuth client that sends them to Gatehouse.

use std::collections::BTreeMap;

use base64::prelude::*;
use parking_lot::Mutex;
use reqwest::Method;
use sha2::{Digest, Sha256};

use super::*;

pub const REDIRECT: &str = "https://client.example/callback";
pub const VERIFIER: &str = "a-verifier-that-is-long-enough-for-anyone-to-accept";

/// Keeps Gatehouse's cookies, and follows no redirect by itself.
pub struct Person {
    http: Rest,
    cookies: Mutex<BTreeMap<String, String>>,
}

impl Person {
    pub fn stranger(house: &TestHouse) -> Self {
        Self { http: house.anonymous(), cookies: Mutex::default() }
    }

    /// As the user whose key this is.
    pub async fn signed_in(house: &TestHouse, key: &Rest) -> Self {
        let (person, link) = (Self::stranger(house), key.post("/auth/login-link", "{}").await.expect(201));
        let link = text(&link["url"]);
        person.submit_from(&link, &link, &[]).await.expect(303);
        person
    }

    /// Takes a path, or a URL of the gateway.
    pub async fn open(&self, address: &str) -> Reply {
        self.send(Method::GET, address, String::new()).await
    }

    pub async fn submit(&self, address: &str, fields: &[(&str, &str)]) -> Reply {
        self.submit_from("/account", address, fields).await
    }

    /// With the token of a form on `page`.
    async fn submit_from(&self, page: &str, address: &str, fields: &[(&str, &str)]) -> Reply {
        let page = self.open(page).await.body;
        let token = page.split_once(r#"name="form_token" value=""#).unwrap().1.split('"').next().unwrap();
        self.send(Method::POST, address, encoded(&[fields, &[("form_token", token)]].concat())).await
    }

    async fn send(&self, method: Method, address: &str, form: String) -> Reply {
        let path = Url::parse(address).map_or(address.into(), |url| url[url::Position::BeforePath..].to_owned());
        let cookies = self.cookies.lock().iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>();
        let request = self.http.request(method, &format!("/{path}")).header("cookie", cookies.join("; "));
        let reply = Reply::to(request.header("content-type", "application/x-www-form-urlencoded").body(form)).await;
        for set in reply.headers.get_all("set-cookie") {
            let (name, value) = set.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.lock().insert(name.into(), value.into());
        }
        reply
    }
}

impl Reply {
    /// Asserts a redirect to another site.
    #[track_caller]
    pub fn onward(&self) -> Url {
        assert_eq!(self.status, 303, "{:.3000}", self.body);
        self.header("location").unwrap().parse().unwrap()
    }

    /// Asserts a refusal of an OAuth endpoint, and gives its code.
    #[track_caller]
    pub fn oauth_error(&self) -> &str {
        assert_eq!(self.status, if self.json["error"] == "invalid_client" { 401 } else { 400 }, "{}", self.body);
        assert!(self.json["error_description"].is_string());
        self.json["error"].as_str().unwrap()
    }
}

pub struct Client {
    pub id: String,
    pub http: Rest,
}

/// Each change replaces a field, or removes it if it is empty.
fn changed(usual: &[(&str, &str)], changes: &[(&str, &str)]) -> String {
    let fields: BTreeMap<_, _> = usual.iter().chain(changes).copied().collect();
    encoded(&fields.into_iter().filter(|(_, value)| !value.is_empty()).collect::<Vec<_>>())
}

impl Client {
    pub async fn register(house: &TestHouse) -> Self {
        let redirects = [REDIRECT, "http://127.0.0.1/callback"];
        let metadata = json!({"client_name": "Desk", "redirect_uris": redirects, "token_endpoint_auth_method": "none"});
        let registered = house.anonymous().post("//oauth/register", metadata).await.expect(201);
        Self { id: text(&registered["client_id"]), http: house.anonymous() }
    }

    /// The address of the consent page.
    pub fn request(&self, changes: &[(&str, &str)]) -> String {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(VERIFIER));
        let usual = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", REDIRECT),
            ("state", "a&b"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        format!("/oauth/authorize?{}", changed(&usual, changes))
    }

    pub async fn code(&self, person: &Person, agent: &str, changes: &[(&str, &str)]) -> String {
        let answered = person.submit(&self.request(changes), &[("verdict", "allow"), ("agent", agent)]).await;
        param(&answered.onward(), "code")
    }

    pub fn redemption(&self, code: &str, changes: &[(&str, &str)]) -> String {
        let usual = [
            ("grant_type", "authorization_code"),
            ("client_id", &self.id),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", REDIRECT),
        ];
        changed(&usual, changes)
    }

    pub async fn redeem(&self, code: &str, changes: &[(&str, &str)]) -> Reply {
        self.post("//oauth/token", self.redemption(code, changes)).await
    }

    pub async fn refresh(&self, tokens: &Value) -> Reply {
        let token = text(&tokens["refresh_token"]);
        let form = [("grant_type", "refresh_token"), ("client_id", &self.id), ("refresh_token", &token)];
        self.post("//oauth/token", encoded(&form)).await
    }

    /// The whole flow, for the agent `bot`.
    pub async fn tokens(&self, house: &TestHouse, person: &Person) -> Value {
        let code = self.code(person, &house.admin().id_of("/agents", "bot").await, &[]).await;
        self.redeem(&code, &[]).await.expect(200)
    }

    pub async fn post(&self, path: &str, form: String) -> Reply {
        let request = self.http.request(Method::POST, path);
        Reply::to(request.header("content-type", "application/x-www-form-urlencoded").body(form)).await
    }
}
