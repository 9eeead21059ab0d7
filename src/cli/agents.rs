//! `agent`.

use anyhow::{Result, bail};
use gatehouse_services::access::TokenInput;
use gatehouse_services::configuration::{NewAgent, Preset};
use gatehouse_services::files::client_snippets;
use reqwest::Method;
use serde_json::json;

use super::output::{Json, Listing};
use super::{Client, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an agent, and print its token. With no rule, reads are allowed and the rest needs approval
    Add(Add),
    /// List the agents
    List(Listing),
    /// Print a new token and nothing else
    Token {
        name: String,
        /// How long it lasts [default: a year]
        #[arg(long, value_name = "MINUTES")]
        ttl_minutes: Option<u32>,
    },
    /// List an agent's tokens
    Tokens {
        name: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Revoke one of an agent's tokens, or all of them
    Revoke { name: String, token_id: Option<String> },
    /// Delete an agent, with its tokens
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct Add {
    name: String,
    /// Tools that it may call
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
    /// Tools that need a person's approval
    #[arg(long, value_name = "GLOB")]
    approve: Vec<String>,
    /// Tools that it may never call
    #[arg(long, value_name = "GLOB")]
    deny: Vec<String>,
    /// Allow reads, and deny the rest
    #[arg(long, conflicts_with_all = ["allow", "approve"])]
    read_only: bool,
    /// Grant nothing
    #[arg(long, conflicts_with_all = ["allow", "approve", "deny", "read_only"])]
    no_rules: bool,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Add(add) => add.run(client).await,
            Self::List(listing) => {
                let columns = [
                    ("NAME", "name"),
                    ("ENABLED", "enabled"),
                    ("CALLS A MINUTE", "calls_per_minute"),
                    ("AT ONCE", "concurrent_calls"),
                    ("TAGS", "tags"),
                    ("HALTED BY", "halted.by"),
                ];
                listing.print(
                    &client.all_here("/agents").await?,
                    &columns,
                    "No agents. Add one with `gatehouse agent add NAME`.",
                )
            }
            Self::Token { name, ttl_minutes } => say!(
                "{}",
                issue_token(client, &name, TokenInput { ttl_minutes, ..TokenInput::default() }).await?.1.at("token")
            ),
            Self::Tokens { name, listing } => {
                let columns = [
                    ("ID", "jti"),
                    ("STATUS", "status"),
                    ("EXPIRES", "expires_at"),
                    ("LAST USED", "last_used_at"),
                    ("USES", "use_count"),
                ];
                listing.print(
                    &client.all(&tokens_of(client, &name).await?, &[]).await?,
                    &columns,
                    "No tokens. Issue one with `gatehouse agent token NAME`.",
                )
            }
            Self::Revoke { name, token_id } => revoke(client, &name, token_id).await,
            Self::Remove { name } => client.delete(&client.path_of("agent", &name).await?).await,
        }
    }
}

impl Add {
    async fn run(self, client: &Client) -> Result<()> {
        let Self { name, allow, approve, deny, read_only, no_rules } = self;
        let preset = [(read_only, Preset::ReadOnly), (no_rules, Preset::NoRules)]
            .into_iter()
            .find_map(|(is_chosen, preset)| is_chosen.then_some(preset));
        let added = client
            .post(
                "/agents/with-policy",
                &NewAgent { name: name.clone(), environment: client.environment.clone(), preset, allow, approve, deny },
            )
            .await?;
        added.list("notes").iter().try_for_each(|note| say!("note: {note}"))?;
        let token = issue_token(client, &name, TokenInput::default()).await?.1.text("token");
        let as_agent = client.with_credential(token.clone().into());
        let manifest = as_agent.json(as_agent.request(Method::GET, "/.well-known/mcp/manifest.json")).await?;
        let endpoint = manifest.text("mcp_endpoint");
        let origin = endpoint.rsplit_once("/mcp/").map_or(client.url.as_str(), |(origin, _)| origin);
        say!(
            "Added the agent {name}, which sees {} tools. Its token is shown only now:\n\n{token}",
            manifest.list("tools").len()
        )?;
        let snippets = client_snippets(origin, &token, &std::env::current_exe()?.to_string_lossy());
        snippets.iter().try_for_each(|(client, content)| say!("\n{client}:\n{content}"))
    }
}

async fn tokens_of(client: &Client, agent: &str) -> Result<String> {
    Ok(client.path_of("agent", agent).await? + "/tokens")
}

/// The token's path, and the API's answer.
pub async fn issue_token(client: &Client, agent: &str, input: TokenInput) -> Result<(String, Json)> {
    let tokens = tokens_of(client, agent).await?;
    let issued = client.post(&tokens, &input).await?;
    Ok((format!("{tokens}/{}", issued.at("token_info.jti")), issued))
}

async fn revoke(client: &Client, agent: &str, token_id: Option<String>) -> Result<()> {
    let path = tokens_of(client, agent).await?;
    let mut tokens = client.all(&path, &[]).await?;
    tokens.retain(|token| token_id.as_ref().map_or(token.text("status") == "active", |id| token.text("jti") == *id));
    if tokens.is_empty() {
        bail!("{agent} has no such token; `gatehouse agent tokens {agent}` lists them");
    }
    for id in tokens.iter().map(|token| token.at("jti")) {
        client.post(&format!("{path}/{id}/revoke"), &json!({})).await?;
        say!("revoked {id}")?;
    }
    Ok(())
}
