//! An HTTP client with one credential.

use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use super::PATIENCE;

/// A path is taken within `/api/v1`, unless it begins with `//`, which stands for the server's root.
/// A body is a `json!` value, or text that is sent as it is.
#[derive(Clone)]
pub struct Rest {
    http: reqwest::Client,
    url: String,
    headers: HeaderMap,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// The body as it was sent.
    pub body: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Rest {
    pub fn new(url: &str) -> Self {
        _ = gatehouse_services::tls_provider().install_default();
        let http = reqwest::Client::builder().tls_certs_only([]).no_proxy().timeout(PATIENCE);
        let http = http.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        Self { http, url: url.into(), headers: HeaderMap::new() }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        client
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let path = path.strip_prefix("//").map_or_else(|| format!("/api/v1{path}"), |path| format!("/{path}"));
        self.http.request(method, format!("{}{path}", self.url)).headers(self.headers.clone())
    }

    pub async fn send(&self, method: Method, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.request(method, path).header("content-type", "application/json").body(body.to_string())).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.send(Method::POST, path, body).await
    }

    pub async fn patch(&self, path: &str, body: impl ToString) -> Reply {
        self.send(Method::PATCH, path, body).await
    }

    pub async fn put(&self, path: &str, body: impl ToString) -> Reply {
        self.send(Method::PUT, path, body).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    /// The first page of a list, paged or bare.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let page = self.get(path).await.expect(200);
        page.get("results").unwrap_or(&page).as_array().unwrap().clone()
    }

    /// The object of this name in a list.
    pub async fn named(&self, path: &str, name: &str) -> Value {
        let found = self.list(path).await.into_iter().find(|object| object["name"] == name);
        found.unwrap_or_else(|| panic!("{path} has no {name}"))
    }

    pub async fn id_of(&self, path: &str, name: &str) -> String {
        self.named(path, name).await["id"].as_str().unwrap().into()
    }
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::read(request.send().await.unwrap()).await
    }

    pub async fn read(response: Response) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.text().await.unwrap();
        Self { status, headers, json: serde_json::from_str(&body).unwrap_or_default(), body }
    }

    /// Asserts the status, and gives the body.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:.3000}", self.body);
        self.json
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}
