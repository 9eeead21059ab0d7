//! `call` and `explain`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use gatehouse_services::json::{self, Object};
use reqwest::Method;
use serde_json::value::RawValue;

use super::output::{Json, printable};
use super::{Client, say};

#[derive(clap::Args)]
pub struct Call {
    /// connection/tool, or the name that clients see
    tool: String,
    /// The arguments as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON")]
    arguments: Option<String>,
    /// The agent to act as. Not needed with an agent's --token
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Print the whole answer as JSON
    #[arg(long)]
    json: bool,
}

impl Call {
    pub async fn execute(self, client: &Client) -> Result<ExitCode> {
        let response = client.send(client.api(Method::POST, "/runs/execute").json(&self.body(client)?)).await?;
        print_run(response, self.json).await
    }

    pub async fn explain(self, client: &Client) -> Result<()> {
        let explanation = client.post("/runs/explain", &self.body(client)?).await?;
        if self.json {
            return say!("{}", explanation.raw());
        }
        say!("{}: {}", explanation.at("decision"), explanation.at("reason"))?;
        if let Some(tool) = explanation.at("tool").read::<String>() {
            let listed = if explanation.at("listed").read() == Some(true) { "listed" } else { "not listed" };
            say!("{tool} has the class {}, and is {listed} for this caller.", explanation.at("class"))?;
        }
        explanation
            .list("set_aside")
            .iter()
            .try_for_each(|rule| say!("The environment overrides the organization's \"{rule}\"."))
    }

    fn body(&self, client: &Client) -> Result<Object<'static>> {
        let arguments = match self.arguments.as_deref() {
            Some("-") => Some(std::io::read_to_string(std::io::stdin())?),
            given => given.map(Into::into),
        };
        let mut body = Object::default();
        body.write("tool", &self.tool);
        body.write("agent", &self.agent);
        body.write("environment", &client.environment);
        body.write("input", &arguments.map(RawValue::from_string).transpose().context("the arguments are not JSON")?);
        Ok(body)
    }
}

/// A result goes to standard output, and a refusal or a tool's error to standard error.
pub async fn print_run(response: reqwest::Response, as_json: bool) -> Result<ExitCode> {
    let status = response.status();
    let run: Json = response
        .json()
        .await
        .with_context(|| format!("the server answered HTTP {status}, and not as Gatehouse does"))?;
    if as_json {
        say!("{}", json::on_one_line(run.raw().into()))?;
    } else if status.is_success() {
        let blocks = run.list("content");
        blocks
            .iter()
            .try_for_each(|block| say!("{}", block.at("text").read().unwrap_or_else(|| block.raw().to_owned())))?;
        if blocks.is_empty() {
            say!("{}", run.at("structuredContent").raw())?;
        }
    } else {
        eprintln!("error: {}", printable(&run.text("error")));
    }
    Ok(if status.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
