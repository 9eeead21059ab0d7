//! `key`, `invite` and `login-link`.

use anyhow::Result;
use gatehouse_services::access::{KeyInput, Role};
use serde_json::json;

use super::client::find;
use super::output::Listing;
use super::{Client, say};

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// Print a new REST API key and nothing else
    Add {
        name: String,
        /// viewer, analyst, operator or admin
        #[arg(long)]
        role: Role,
    },
    /// List the organization's keys
    List(Listing),
    /// Revoke a key
    Revoke { name: String },
}

#[derive(clap::Args)]
pub struct Invite {
    email: String,
    /// viewer, analyst, operator or admin
    #[arg(long)]
    role: Role,
}

#[derive(clap::Args)]
pub struct LoginLink {
    /// Clear this user's forgotten password, and make the link for them
    #[arg(long, value_name = "EMAIL")]
    reset: Option<String>,
}

impl KeyCommand {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Add { name, role } => {
                say!("{}", client.post("/keys", &KeyInput { name, role: Some(role) }).await?.at("key"))
            }
            Self::List(listing) => {
                let columns = [("NAME", "name"), ("ROLE", "role"), ("BEGINS", "hint"), ("CREATED", "created_at")];
                listing.print(
                    &client.all("/keys", &[]).await?,
                    &columns,
                    "No keys. Make one with `gatehouse key add NAME --role ROLE`.",
                )
            }
            Self::Revoke { name } => {
                client
                    .delete(&format!("/keys/{}", find("key", &name, &client.all("/keys", &[]).await?)?.at("id")))
                    .await
            }
        }
    }
}

impl Invite {
    pub async fn run(self, client: &Client) -> Result<()> {
        say!("{}", client.post("/invitations", &json!({"email": self.email, "role": self.role})).await?.at("url"))
    }
}

impl LoginLink {
    pub async fn run(self, client: &Client) -> Result<()> {
        say!("{}", client.post("/auth/login-link", &json!({"email": self.reset})).await?.at("url"))
    }
}
