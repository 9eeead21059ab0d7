//! The MCP server behind every connection. Each of its tools gives its arguments back.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::SocketAddr;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

pub const STDIO_ARGUMENT: &str = "echo-on-stdio";
/// In the result of each call that has reached this server.
pub const PROOF: &str = "echoed by the upstream";

const VERBS: [&str; 5] = ["get", "list", "search", "update", "create"];
const NOUNS: [&str; 10] = ["order", "ticket", "invoice", "user", "file", "issue", "page", "event", "report", "note"];

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

/// There are 50.
pub fn tool_name(number: usize) -> String {
    format!("{}_{}", VERBS[number % VERBS.len()], NOUNS[number / VERBS.len() % NOUNS.len()])
}

/// The path is the number of tools to offer.
pub async fn serve_http() -> Result<SocketAddr> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let serve = async |request: Request<Incoming>| {
        let tools = request.uri().path().trim_start_matches('/').parse()?;
        let reply = answer(&request.into_body().collect().await?.to_bytes(), tools).unwrap_or_default();
        anyhow::Ok(Response::builder().header("content-type", "application/json").body(Full::<Bytes>::from(reply))?)
    };
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            _ = stream.set_nodelay(true);
            let service = hyper::service::service_fn(serve);
            tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok(address)
}

pub fn serve_stdio() -> Result<()> {
    let (mut input, mut output) = (BufReader::new(std::io::stdin()), BufWriter::new(std::io::stdout()));
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        answer(&line, 1).iter().try_for_each(|reply| writeln!(output, "{reply}"))?;
        line.clear();
        if input.buffer().is_empty() {
            output.flush()?;
        }
    }
    Ok(())
}

fn answer(message: &[u8], tools: usize) -> Option<String> {
    let Message { id, method, params } = serde_json::from_slice(message).ok()?;
    let result = match method {
        "tools/call" => format!(
            r#"{{"resultType":"complete","content":[{{"type":"text","text":"{PROOF}"}}],"structuredContent":{}}}"#,
            params.arguments?
        ),
        "tools/list" => json!({"tools": (0..tools).map(definition).collect::<Vec<_>>()}).to_string(),
        _ => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}).to_string(),
    };
    Some(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id?))
}

fn definition(number: usize) -> serde_json::Value {
    let name = tool_name(number);
    json!({
        "name": name,
        "description": format!("Runs {name} in the system behind this server, and gives the records that match, newest first."),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Words to look for.", "maxLength": 2000},
                "limit": {"type": "integer", "description": "How many records to give.", "minimum": 1},
                "fields": {"type": "array", "items": {"type": "string"}},
            },
            "required": ["query"],
        },
    })
}
