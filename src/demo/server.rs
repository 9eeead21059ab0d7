//! `demo-server`: one of the demo's systems as an MCP server on standard input and output.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use gatehouse_services::json::Object;
use gatehouse_services::protocol::{self, Message, Revision, code};
use serde_json::{Value, json};

use super::systems::{Data, System};

#[derive(clap::Args)]
pub struct Options {
    system: System,
    /// acme or globex
    #[arg(long, default_value = "acme")]
    tenant: String,
    /// Keep new tickets in this file
    #[arg(long, value_name = "FILE")]
    tickets: Option<PathBuf>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let mut data = Data::load(&self.tenant, self.tickets)?;
        for line in std::io::stdin().lines() {
            let line = line?;
            let Ok(Message { id: Some(id), method, params, .. }) = serde_json::from_str(&line) else { continue };
            let reply = match answer(self.system, &mut data, &method, &params.unwrap_or_default()) {
                Ok(result) => protocol::reply(id, &result.to_string()),
                Err((code, message)) => protocol::error_reply(Some(id), &json!({"code": code, "message": message})),
            };
            writeln!(std::io::stdout(), "{reply}")?;
        }
        Ok(())
    }
}

fn answer(system: System, data: &mut Data, method: &str, params: &Object) -> Result<Value, (i32, &'static str)> {
    let documents = data.documents.iter().filter(|_| system == System::Knowledge);
    let uri =
        |document: &Value| format!("knowledge://{}", document.get("id").and_then(Value::as_str).unwrap_or_default());
    Ok(match method {
        "initialize" => {
            let asked = params
                .read::<&str>("protocolVersion")
                .and_then(Revision::parse)
                .filter(|revision| !revision.is_modern());
            let server = json!({"name": "gatehouse-demo", "version": env!("CARGO_PKG_VERSION")});
            json!({"protocolVersion": asked.unwrap_or(Revision::NEWEST_LEGACY).name(), "capabilities": {"tools": {}, "resources": {}}, "serverInfo": server})
        }
        "ping" => json!({}),
        "tools/list" => json!({"tools": system.tools()}),
        "tools/call" => {
            let name: String = params.read("name").unwrap_or_default();
            if system.tools().iter().all(|tool| tool.get("name") != Some(&json!(name))) {
                return Err((code::INVALID_PARAMS, "there is no such tool"));
            }
            match data.call(&name, &params.read("arguments").unwrap_or_default()) {
                Ok(found) => {
                    json!({"content": [{"type": "text", "text": found.to_string()}], "structuredContent": found})
                }
                Err(problem) => json!({"content": [{"type": "text", "text": problem.to_string()}], "isError": true}),
            }
        }
        "resources/list" => {
            json!({"resources": documents.map(|it| json!({"uri": uri(it), "name": it.get("title"), "mimeType": "text/plain"})).collect::<Vec<_>>()})
        }
        "resources/read" => {
            let found = documents
                .into_iter()
                .find(|it| params.read("uri") == Some(uri(it)))
                .ok_or((code::RESOURCE_NOT_FOUND, "there is no such resource"))?;
            json!({"contents": [{"uri": uri(found), "mimeType": "text/plain", "text": found.get("text")}]})
        }
        _ => return Err((code::METHOD_NOT_FOUND, "there is no such method")),
    })
}
