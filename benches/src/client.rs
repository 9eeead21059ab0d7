//! One HTTP connection. It is bare, because it shares the machine with what it measures.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue, SET_COOKIE};
use hyper::{HeaderMap, Method, Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::Value;

pub struct Client {
    connection: SendRequest<Full<Bytes>>,
    headers: HeaderMap,
}

impl Client {
    pub async fn connect(address: &str, (name, credential): (&'static str, String)) -> Result<Self> {
        let stream = tokio::net::TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (connection, running) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(running);
        let mut headers = HeaderMap::new();
        headers.insert(HOST, address.parse()?);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(name, credential.parse()?);
        Ok(Self { connection, headers })
    }

    pub async fn get(&mut self, path: &str) -> Result<Bytes> {
        self.expect_success(Method::GET, path, &[], String::new()).await
    }

    pub async fn json(&mut self, method: Method, path: &str, body: Value) -> Result<Value> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        Ok(serde_json::from_slice(&self.expect_success(method, path, &[], body).await?).unwrap_or_default())
    }

    /// `members` go into `params`, each with a comma after it.
    pub async fn mcp(&mut self, method: &str, name: &str, members: &str) -> Result<Bytes> {
        const META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}"#;
        let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{{members}{META}}}}}"#);
        let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", method), ("mcp-name", name)];
        self.expect_success(Method::POST, "/mcp", &headers, body).await
    }

    /// Opens a sign-in link and presses its button. Gives the session's cookie.
    pub async fn sign_in(&mut self, link: &str) -> Result<String> {
        let cookie = cookie_of(&self.send(Method::GET, link, &[], String::new()).await?)?;
        let form = format!("form_token={}", cookie.split_once('=').unwrap_or_default().1);
        let headers = [("cookie", cookie.as_str()), ("content-type", "application/x-www-form-urlencoded")];
        cookie_of(&self.send(Method::POST, link, &headers, form).await?)
    }

    pub async fn expect_success(
        &mut self,
        method: Method,
        path: &str,
        headers: &[(&'static str, &str)],
        body: String,
    ) -> Result<Bytes> {
        let (head, body) = self.send(method, path, headers, body).await?.into_parts();
        ensure!(head.status.is_success(), "{path}: {} {:.500}", head.status, String::from_utf8_lossy(&body));
        Ok(body)
    }

    async fn send(
        &mut self,
        method: Method,
        path: &str,
        headers: &[(&'static str, &str)],
        body: String,
    ) -> Result<Response<Bytes>> {
        let mut request = Request::builder().method(method).uri(path).body(Full::from(body))?;
        *request.headers_mut() = self.headers.clone();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse()?);
        }
        self.connection.ready().await?;
        let (head, body) = self.connection.send_request(request).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }
}

fn cookie_of(response: &Response<Bytes>) -> Result<String> {
    let set = response.headers().get(SET_COOKIE).with_context(|| format!("{} set no cookie", response.status()))?;
    Ok(set.to_str()?.split(';').next().unwrap_or_default().into())
}
