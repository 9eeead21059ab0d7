//! `stdio`: carries a client's lines to the MCP door, and the answers back.

use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::StreamExt;
use gatehouse_services::access::TokenInput;
use gatehouse_services::json::{self, MAX_MESSAGE_BYTES, Object};
use gatehouse_services::protocol::headers::Mirrors;
use gatehouse_services::protocol::{self, Message, code, headers, meta};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Method, Response};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sse_stream::SseByteStream;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Stdin};
use tokio::task::{AbortHandle, JoinSet};

use super::agents::issue_token;
use super::{Client, Target};

/// A bridge that is killed cannot revoke the token that it issued.
const OWN_TOKEN_MINUTES: u32 = 30 * 24 * 60;

const PAUSE_BEFORE_LISTENING_AGAIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// On the server's own machine: act as this agent, with a token that ends with the bridge
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

impl Options {
    pub async fn run(self, target: &Target) -> Result<()> {
        if self.agent.is_none() && target.token.is_none() {
            bail!("give the agent's token in GATEHOUSE_TOKEN, or name it with --agent");
        }
        let client = Client::connect(target).await?;
        let Some(agent) = self.agent else { return Bridge::new(client).run().await };
        let input =
            TokenInput { purpose: Some("stdio".into()), ttl_minutes: Some(OWN_TOKEN_MINUTES), ..TokenInput::default() };
        let (path, issued) = issue_token(&client, &agent, input).await?;
        let bridged = tokio::select! {
            biased;
            // Many clients end a server with a signal, and leave its input open.
            () = crate::server::stop_on_signal()?.cancelled_owned() => Ok(()),
            bridged = Bridge::new(client.with_credential(issued.text("token").into())).run() => bridged,
        };
        bridged.and(client.delete(&path).await)
    }
}

struct Bridge {
    client: Client,
    /// The session and revision that `initialize` settled, for an older client.
    session: HeaderMap,
    requests: JoinSet<()>,
    /// Streams of notices. They never end by themselves, so the bridge does not wait for them.
    listening: JoinSet<()>,
    /// The arguments that each tool wants in headers, which a client on stdio does not send.
    mirrors: HashMap<String, Mirrors>,
    /// A modern request is cancelled by hanging up on it.
    modern_requests: HashMap<String, AbortHandle>,
}

impl Bridge {
    fn new(client: Client) -> Self {
        let (session, requests, listening, mirrors, modern_requests) = Default::default();
        Self { client, session, requests, listening, mirrors, modern_requests }
    }

    async fn run(mut self) -> Result<()> {
        let mut input = BufReader::new(tokio::io::stdin());
        while let Some(line) = next_line(&mut input).await? {
            match String::from_utf8(line).ok().filter(|line| line.len() <= MAX_MESSAGE_BYTES) {
                Some(line) if line.trim().is_empty() => {}
                Some(line) => self.forward(line).await,
                None => fail(
                    None,
                    &format!("a message must be one line of UTF-8, of at most {} MiB", MAX_MESSAGE_BYTES >> 20),
                ),
            }
            while self.requests.try_join_next().or_else(|| self.listening.try_join_next()).is_some() {}
            self.modern_requests.retain(|_, request| !request.is_finished());
        }
        while self.requests.join_next().await.is_some() {}
        Ok(())
    }

    async fn forward(&mut self, line: String) {
        let message = serde_json::from_str::<Message>(&line).ok();
        let (id, method, params) = message
            // The id of a reply is the gateway's, and nothing answers it.
            .map(|it| {
                (
                    it.id.filter(|_| !it.method.is_empty() || it.result.or(it.error).is_none()).map(ToOwned::to_owned),
                    it.method,
                    it.params.unwrap_or_default(),
                )
            })
            .unwrap_or_default();
        if let Some(request) = params
            .get("requestId")
            .filter(|_| method == "notifications/cancelled")
            .and_then(|id| self.modern_requests.remove(id.get()))
        {
            return request.abort();
        }
        let modern = params.read::<Object>("_meta").and_then(|request_meta| request_meta.read::<String>(meta::VERSION));
        let described = modern.iter().flat_map(|version| {
            let name = headers::named_by(&method)
                .and_then(|member| params.read::<String>(member))
                .map(|name| (headers::NAME, headers::encode(&name)));
            [(headers::VERSION, headers::encode(version)), (headers::METHOD, headers::encode(&method))]
                .into_iter()
                .chain(name)
        });
        let mut described: HeaderMap = described.collect();
        match method.as_ref() {
            "tools/call" if modern.is_some() => described.extend(self.param_headers(&params).await),
            "tools/list" => self.mirrors.clear(),
            "notifications/initialized" if !self.session.is_empty() => {
                self.listening.abort_all();
                self.listening.spawn(read_stream(self.client.clone(), self.session.clone()));
            }
            _ => {}
        }
        let request = self.client.request(Method::POST, "/mcp").headers(self.session.clone()).headers(described);
        let request = request.header(CONTENT_TYPE, headers::JSON).header(ACCEPT, headers::JSON_OR_EVENTS);
        let (is_handshake, is_endless) = (method == "initialize", method == "subscriptions/listen");
        let (client, request) = (self.client.clone(), request.body(line));
        if is_handshake {
            let response = client.send(request).await;
            self.session.extend(
                response
                    .iter()
                    .filter_map(|response| Some((headers::SESSION, response.headers().get(headers::SESSION)?.clone()))),
            );
            return relay(id, response).await;
        }
        let key = id.as_ref().filter(|_| modern.is_some()).map(|id| id.get().to_owned());
        let tasks = if is_endless { &mut self.listening } else { &mut self.requests };
        let running = tasks.spawn(async move { relay(id, client.send(request).await).await });
        self.modern_requests.extend(key.map(|key| (key, running)));
    }

    async fn param_headers(&mut self, call: &Object<'_>) -> HeaderMap {
        let name: String = call.read("name").unwrap_or_default();
        if !self.mirrors.contains_key(&name) {
            self.mirrors = self.list_mirrors().await.unwrap_or_default();
        }
        let arguments = call.read("arguments").unwrap_or_default();
        self.mirrors.get(&name).into_iter().flat_map(|mirrors| mirrors.headers(&arguments)).collect()
    }

    async fn list_mirrors(&self) -> Option<HashMap<String, Mirrors>> {
        let listed = self.client.send(self.client.request(Method::GET, "/.well-known/mcp/tools")).await.ok()?;
        let of = |tool: &Value| Some((tool.get("name")?.as_str()?.into(), Mirrors::of(tool.get("inputSchema")?).ok()?));
        Some(listed.json::<Vec<Value>>().await.ok()?.iter().filter_map(of).collect())
    }
}

/// An older client's notices. The stream is opened again until the gateway refuses it.
async fn read_stream(client: Client, session: HeaderMap) {
    loop {
        let request = client.request(Method::GET, "/mcp").headers(session.clone()).header(ACCEPT, headers::EVENTS);
        match client.send(request).await {
            Ok(response) if response.status().is_client_error() => return,
            Ok(response) if response.status().is_success() => relay(None, Ok(response)).await,
            _ => {}
        }
        tokio::time::sleep(PAUSE_BEFORE_LISTENING_AGAIN).await;
    }
}

/// Of a line that is too long, only enough is kept to show that.
async fn next_line(input: &mut BufReader<Stdin>) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    loop {
        let mut piece = Vec::new();
        if (&mut *input).take(64 << 10).read_until(b'\n', &mut piece).await? == 0 {
            return Ok(Some(line).filter(|line| !line.is_empty()));
        }
        let is_last = piece.pop_if(|byte| *byte == b'\n').is_some();
        if line.len() <= MAX_MESSAGE_BYTES {
            line.extend(piece);
        }
        if is_last {
            return Ok(Some(line));
        }
    }
}

/// Every request gets an answer under its own id, even when the gateway is down or could not read it.
async fn relay(id: Option<Box<RawValue>>, response: Result<Response>) {
    let relayed = async {
        let response = response?;
        let status = response.status();
        if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == headers::EVENTS) {
            let mut events = SseByteStream::new(response.bytes_stream());
            while let Some(event) = events.next().await {
                event?.data.into_iter().for_each(write_line);
            }
            return Ok(());
        }
        let body = response.text().await?;
        match serde_json::from_str::<Message>(&body) {
            Ok(Message { id: None, error: Some(error), .. }) if error.get().starts_with('{') => {
                write_line(protocol::error_reply(id.as_deref(), &error))
            }
            Ok(Message { id: Some(_), .. }) => write_line(body),
            _ if !status.is_success() => bail!("Gatehouse answered HTTP {status}: {body:.300}"),
            _ if body.is_empty() => {}
            _ => write_line(body),
        }
        anyhow::Ok(())
    };
    if let (Err(error), Some(id)) = (relayed.await, &id) {
        fail(Some(id), &format!("{error:#}"));
    }
}

fn fail(id: Option<&RawValue>, message: &str) {
    write_line(protocol::error_reply(id, &json!({"code": code::INTERNAL_ERROR, "message": message})));
}

fn write_line(message: String) {
    _ = writeln!(std::io::stdout().lock(), "{}", json::on_one_line(message));
}
