//! Somebody else's authorization server, on loopback. It signs in whoever the test says, and is strict with its client.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::prelude::*;
use ed25519_dalek::{Signer, SigningKey};
use parking_lot::{Mutex, MutexGuard};
use sha2::{Digest, Sha256};

use super::*;

pub const CLIENT_ID: &str = "gatehouse";
pub const REGISTERED_ID: &str = "registered";
pub const CLIENT_SECRET: &str = "the-secret-of-the-client";

#[derive(Clone)]
pub struct Provider {
    pub url: String,
    state: Arc<Mutex<Records>>,
}

#[derive(Default)]
pub struct Records {
    /// By path.
    pub documents: HashMap<String, Value>,
    /// Claims that replace those of each ID token.
    pub in_id_token: Value,
    /// The paths that were asked for.
    pub requests: Vec<String>,
    /// The form of each request for a token.
    pub asked: Vec<HashMap<String, String>>,
    /// Every token that it has given.
    pub given: Vec<String>,
    pub expires_in: Option<u32>,
    pub is_down: bool,
    /// By token, the person. Each works once.
    pub refresh_tokens: HashMap<String, Value>,
    pub access_tokens: HashMap<String, Value>,
    key: u8,
    /// With the request that each answers, and the person.
    codes: HashMap<String, (Url, Value)>,
}

fn unique(kind: &str) -> String {
    format!("{kind}-{}", uuid::Uuid::now_v7().simple())
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn merged(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    base.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    base
}

pub fn jwt(header: Value, claims: &Value, key: u8) -> String {
    let signed = [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = SigningKey::from_bytes(&[key; 32]).sign(signed.as_bytes());
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature.to_bytes()))
}

impl Provider {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let metadata = json!({
            "issuer": url, "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token"),
            "userinfo_endpoint": format!("{url}/userinfo"), "jwks_uri": format!("{url}/keys"),
            "registration_endpoint": format!("{url}/register"), "revocation_endpoint": format!("{url}/revoke"),
            "code_challenge_methods_supported": ["S256"], "authorization_response_iss_parameter_supported": true,
        });
        let provider = Self { url, state: Arc::default() };
        provider.records().documents.insert("/.well-known/openid-configuration".into(), metadata);
        provider.change_key();
        let router = Router::new().fallback(respond).with_state(provider.clone());
        tokio::spawn(async move { axum::serve(listener, router).await.unwrap() });
        provider
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.state.lock()
    }

    /// Publishes a new signing key in place of the old.
    pub fn change_key(&self) {
        let mut records = self.records();
        records.key += 1;
        let x = BASE64_URL_SAFE_NO_PAD.encode(SigningKey::from_bytes(&[records.key; 32]).verifying_key());
        let key = json!({"kty": "OKP", "crv": "Ed25519", "kid": records.key.to_string(), "x": x});
        records.documents.insert("/keys".into(), json!({"keys": [{"kty": "unheard of"}, key]}));
    }

    /// A null removes a claim.
    pub fn sign(&self, claims: &Value) -> String {
        let (usual, key) = (json!({"iss": self.url, "iat": now(), "exp": now() + 600}), self.records().key);
        jwt(json!({"alg": "EdDSA", "kid": key.to_string()}), &merged(usual, claims), key)
    }

    /// Where the browser is sent once this person has signed in.
    pub fn authorize(&self, request: &Url, person: Value) -> Url {
        assert_eq!(request[..url::Position::AfterPath], format!("{}/authorize", self.url));
        let (code, mut back) = (unique("code"), Url::parse(&param(request, "redirect_uri")).unwrap());
        back.query_pairs_mut().extend_pairs([("code", &code), ("state", &param(request, "state")), ("iss", &self.url)]);
        self.records().codes.insert(code, (request.clone(), person));
        back
    }

    /// How often a token was asked for by this grant type.
    pub fn times_asked(&self, grant_type: &str) -> usize {
        self.records().asked.iter().filter(|form| form["grant_type"] == grant_type).count()
    }

    fn issue(&self, headers: &HeaderMap, form: &HashMap<String, String>) -> Result<Value, &'static str> {
        self.records().asked.push(form.clone());
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}")));
        if headers.get("authorization").is_none_or(|given| *given != *login) && field("client_id") != REGISTERED_ID {
            return Err("invalid_client");
        }
        let (person, nonce) = match field("grant_type") {
            "client_credentials" => (json!({"sub": CLIENT_ID}), String::new()),
            "refresh_token" => {
                (self.records().refresh_tokens.remove(field("refresh_token")).ok_or("invalid_grant")?, String::new())
            }
            _ => {
                let (request, person) = self.records().codes.remove(field("code")).ok_or("invalid_grant")?;
                let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(field("code_verifier")));
                let promised = ["code_challenge", "redirect_uri", "resource"].map(|name| param(&request, name));
                if promised != [&challenge, field("redirect_uri"), field("resource")] {
                    return Err("invalid_grant");
                }
                (merged(person, &json!({"scope": param(&request, "scope")})), param(&request, "nonce"))
            }
        };
        let claims =
            merged(json!({"sub": person["sub"], "aud": CLIENT_ID, "nonce": nonce}), &self.records().in_id_token);
        let (id_token, [access, refresh]) = (self.sign(&claims), ["access", "refresh"].map(unique));
        let mut records = self.records();
        records.given.extend([access.clone(), refresh.clone()]);
        records.access_tokens.insert(access.clone(), person.clone());
        records.refresh_tokens.insert(refresh.clone(), person);
        Ok(json!({
            "access_token": access, "refresh_token": refresh, "id_token": id_token,
            "token_type": "Bearer", "expires_in": records.expires_in,
        }))
    }

    /// The person whose access token the request carries.
    pub fn holder(&self, headers: &HeaderMap) -> Option<Value> {
        let token = headers.get("authorization")?.to_str().unwrap().strip_prefix("Bearer ")?;
        self.records().access_tokens.get(token).cloned()
    }
}

async fn respond(State(provider): State<Provider>, uri: Uri, headers: HeaderMap, body: String) -> Response {
    provider.records().requests.push(uri.path().into());
    if provider.records().is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    // Leaves time for a second refresh to start, if anything would start one.
    if body.contains("grant_type=refresh_token") {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
    let found = match uri.path() {
        "/register" => Some(json!({"client_id": REGISTERED_ID})),
        "/revoke" => {
            provider.records().refresh_tokens.retain(|token, _| !body.contains(token));
            Some(json!({}))
        }
        "/token" => match provider.issue(&headers, &serde_urlencoded::from_str(&body).unwrap()) {
            Ok(tokens) => Some(tokens),
            Err(error) => return (StatusCode::BAD_REQUEST, Json(json!({"error": error}))).into_response(),
        },
        "/userinfo" => provider.holder(&headers),
        path => provider.records().documents.get(path).cloned(),
    };
    found.map(Json).ok_or(StatusCode::NOT_FOUND).into_response()
}
