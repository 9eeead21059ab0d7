//! `import`, `apply` and `export`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use gatehouse_services::Error;
use gatehouse_services::configuration::ApplyOptions;
use gatehouse_services::files::{self, Document};
use gatehouse_services::json::MAX_MESSAGE_BYTES;
use reqwest::Method;

use super::client::Refused;
use super::connections::print_health;
use super::output::Json;
use super::{Client, Target, say};

#[derive(clap::Args)]
pub struct Import {
    file: PathBuf,
    /// Replace connections that exist already
    #[arg(long)]
    replace: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct Apply {
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also delete the environment's objects that the file does not name
    #[arg(long)]
    prune: bool,
}

/// A `gatehouse.yaml`, with its text kept so that the server's complaints can be given a line.
pub struct ConfigurationFile {
    path: PathBuf,
    text: String,
    pub document: Document,
}

impl ConfigurationFile {
    pub fn read(path: &Path, target: &Target) -> Result<Self> {
        Self::read_with(path, target, &variable)
    }

    /// For a replay, which contacts nothing, and so needs no variable and sends no secret.
    pub fn read_policies(path: &Path, target: &Target) -> Result<Self> {
        let mut file = Self::read_with(path, target, &|_| Some(String::new()))?;
        for connection in file.document.connections.values_mut() {
            *connection = files::ConnectionSpec { tools: std::mem::take(&mut connection.tools), ..Default::default() };
        }
        file.document.webhook = None;
        file.document.providers.clear();
        Ok(file)
    }

    fn read_with(path: &Path, target: &Target, variables: files::Variables) -> Result<Self> {
        let text = read_text(path)?;
        let mut document = files::read_configuration(&text, variables).with_context(|| path.display().to_string())?;
        for (flag, chosen, written) in
            [("org", &target.org, &mut document.organization), ("env", &target.env, &mut document.environment)]
        {
            match (chosen, &written) {
                (Some(chosen), Some(written)) if chosen != written => {
                    bail!("{} is for \"{written}\", but --{flag} is \"{chosen}\"", path.display())
                }
                _ => *written = written.take().or(chosen.clone()),
            }
        }
        Ok(Self { path: path.into(), text, document })
    }

    pub fn locate(&self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        let error = error.into();
        let field = match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Error::Invalid { field, .. }), _) | (_, Some(Refused { field: Some(field), .. })) => field,
            _ => return error,
        };
        let line = files::locate(&self.text, field).map(|line| format!("line {line}: ")).unwrap_or_default();
        anyhow!("{}: {line}{error}", self.path.display())
    }
}

impl Apply {
    pub async fn run(self, target: &Target) -> Result<()> {
        let file = ConfigurationFile::read(&self.file, target)?;
        let options = ApplyOptions { dry_run: self.dry_run, prune: self.prune, ..ApplyOptions::default() };
        let applied = apply(&Client::connect(target).await?, &file.document, options)
            .await
            .map_err(|error| file.locate(error))?;
        applied
            .list("connections")
            .iter()
            .filter(|connection| connection.text("status") != "ok" || connection.text("held_tool_count") != "0")
            .try_for_each(print_health)
    }
}

impl Import {
    pub async fn run(self, target: &Target) -> Result<()> {
        let imported = files::read_client_file(&read_text(&self.file)?, &variable, &workspace_of(&self.file)?);
        let imported = imported.with_context(|| self.file.display().to_string())?;
        imported.notes.iter().try_for_each(|note| say!("note: {note}"))?;
        let document = Document {
            organization: target.org.clone(),
            environment: target.env.clone(),
            connections: imported.connections,
            ..Document::default()
        };
        let client = Client::connect(target).await?;
        let options =
            ApplyOptions { dry_run: self.dry_run, keep_connections: !self.replace, ..ApplyOptions::default() };
        let applied = apply(&client, &document, options).await?;
        if self.dry_run {
            return Ok(());
        }
        let tools = client.all_here("/tools").await?;
        for connection in applied.list("connections") {
            say!("")?;
            print_health(&connection)?;
            for tool in tools.iter().filter(|tool| {
                tool.text("connection.id") == connection.text("id") && tool.text("sync_status") != "stale"
            }) {
                say!(
                    "{}",
                    format!("  {:<12} {:<48} {}", tool.at("class"), tool.at("exposed_name"), tool.at("labels"))
                        .trim_end()
                )?;
            }
        }
        say!("\nAgents get only what a policy allows. Next: gatehouse agent add NAME")
    }
}

async fn apply(client: &Client, document: &Document, options: ApplyOptions) -> Result<Json> {
    // The document names its own organization, which may not exist yet.
    let applied = client.json(client.request(Method::POST, "/api/v1/apply").query(&options).json(document)).await?;
    let changes = applied.list("changes");
    for change in &changes {
        let action = change.text("action");
        let (kind, verb) = action.split_once('.').unwrap_or_default();
        say!(
            "{} {kind} {}",
            if options.dry_run { format!("would {verb}") } else { format!("{verb}d") },
            change.at("target")
        )?;
    }
    if changes.is_empty() {
        say!("Nothing to change in {}/{}.", applied.at("organization.name"), applied.at("environment.name"))?;
    }
    applied.list("overrides").iter().try_for_each(|text| say!("override: {text}"))?;
    applied.list("notes").iter().try_for_each(|text| say!("note: {text}"))?;
    Ok(applied)
}

pub async fn export(client: &Client) -> Result<()> {
    let exported =
        client.checked(client.api(Method::GET, "/export").query(&[("environment", &client.environment)])).await?;
    say!("{}", files::write_configuration(&exported.json().await?)?.trim_end())
}

pub fn read_text(path: &Path) -> Result<String> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_MESSAGE_BYTES as u64) {
        bail!("{} is larger than {} MiB", path.display(), MAX_MESSAGE_BYTES >> 20);
    }
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// The project that an editor's file belongs to.
fn workspace_of(file: &Path) -> Result<PathBuf> {
    let mut folder = std::path::absolute(file)?;
    folder.pop();
    if folder.ends_with(".vscode") || folder.ends_with(".cursor") {
        folder.pop();
    }
    Ok(folder)
}
