//! The command line. A command that needs the running gateway is a client of its REST API.

mod agents;
mod approvals;
mod audit;
mod bridge;
mod calls;
mod client;
mod configuration;
mod connections;
mod costs;
mod output;
mod oversight;
mod people;
mod plans;
mod prices;
mod upkeep;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use client::Client;
pub use configuration::ConfigurationFile;
use gatehouse_services::installation::DataFolder;
pub(crate) use output::{print_line, say};
use secrecy::SecretString;

use crate::server;

/// A default-deny gateway between AI agents and MCP servers. With no command, it serves.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: server::Options,
    #[command(flatten)]
    target: Target,
}

/// Which Gatehouse a command is for, and where in it.
#[derive(Args)]
#[command(next_help_heading = "Where")]
pub struct Target {
    /// The data folder [default: the platform's]
    #[arg(long, global = true, env = "GATEHOUSE_DATA", value_name = "DIR", hide_env_values = true)]
    data: Option<PathBuf>,
    /// Another machine's Gatehouse
    #[arg(long, global = true, env = "GATEHOUSE_URL", hide_env_values = true)]
    url: Option<url::Url>,
    /// An API key, or an agent's token
    #[arg(long, global = true, env = "GATEHOUSE_TOKEN", hide_env_values = true)]
    token: Option<SecretString>,
    /// The organization [default: the first]
    #[arg(long, global = true, value_name = "NAME")]
    org: Option<String>,
    /// The environment [default: the first]
    #[arg(long, global = true, value_name = "NAME")]
    env: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(server::Options),
    /// Add the servers of a Claude Desktop, Claude Code, Cursor or VS Code file
    Import(configuration::Import),
    /// Create or replace the objects that a configuration file names
    Apply(configuration::Apply),
    /// Print the configuration, with references in place of secrets
    Export,
    /// See and test the MCP servers behind the gate
    #[command(subcommand, visible_alias = "connections")]
    Connection(connections::Command),
    /// See their tools, and accept those that have changed
    #[command(subcommand, visible_alias = "tools")]
    Tool(connections::ToolCommand),
    /// Store a connection's secrets
    #[command(subcommand)]
    Secret(connections::SecretCommand),
    /// Add agents, and issue and revoke their tokens
    #[command(subcommand, visible_alias = "agents")]
    Agent(agents::Command),
    /// Make and revoke keys for the REST API
    #[command(subcommand, visible_alias = "keys")]
    Key(people::KeyCommand),
    /// Call a tool through the gate
    Call(calls::Call),
    /// Show what the gate would decide and why, or why a tool is not listed
    Explain(calls::Call),
    /// See and decide the calls that wait for a person
    #[command(subcommand, visible_alias = "approval")]
    Approvals(approvals::Command),
    /// Try a policy before it is live
    #[command(subcommand)]
    Policy(oversight::PolicyCommand),
    /// Check, publish and run plans
    #[command(subcommand, visible_alias = "plans")]
    Plan(plans::Command),
    /// Show what calls have cost
    Costs(costs::Costs),
    /// See and set what tools and models cost
    #[command(subcommand, visible_alias = "prices")]
    Price(prices::Command),
    /// Throw a kill switch, which holds for the next call
    Halt(oversight::Halt),
    /// Clear a kill switch
    #[command(subcommand)]
    Resume(oversight::Switch),
    /// Read, export and verify the audit log
    #[command(subcommand)]
    Audit(audit::Command),
    /// Serve MCP on standard input and output, for clients that only start commands
    Stdio(bridge::Options),
    /// Print a link that lets a person join the organization
    Invite(people::Invite),
    /// Print a one-time link to the dashboard
    LoginLink(people::LoginLink),
    /// Write the whole installation to one file, while it runs
    Backup(upkeep::Backup),
    /// Fill an empty data folder, or an empty DATABASE_URL, from a backup
    Restore(upkeep::Restore),
    /// Fail unless the gateway can take calls
    Health,
    /// Encrypt every secret under a new master key
    RotateKey,
    /// Run one of the demo's MCP servers by itself, on standard input and output
    DemoServer(crate::demo::Options),
    /// Print the script with which a shell completes these commands
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let cli = read_arguments().unwrap_or_else(|error| error.exit());
    let runtime = server::telemetry::start_logging().and_then(|()| runtime());
    match runtime.and_then(|runtime| (runtime.block_on(cli.run()), runtime.shutdown_background()).0) {
        Ok(code) => code,
        // Whoever reads our output, `head` for one, has seen enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", output::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// Before a command, an option of `serve` would be read and then have no effect, so it is refused.
fn read_arguments() -> Result<Cli, clap::Error> {
    let mut command = without_empty_variables(Cli::command());
    let matches = command.get_matches_mut();
    let typed_for_serve = command
        .get_arguments()
        .filter(|option| !option.is_global_set())
        .find(|option| matches.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine))
        .and_then(|option| option.get_long())
        .map(str::to_owned);
    match typed_for_serve.filter(|_| matches.subcommand().is_some()) {
        Some(option) => Err(command.error(ErrorKind::ArgumentConflict, format!("--{option} goes after `serve`"))),
        None => Cli::from_arg_matches(&matches),
    }
}

/// An empty variable counts as unset, which is how a `.env` file leaves one out.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty =
        |option: &clap::Arg| option.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    command
        .mut_args(|option| if is_empty(&option) { option.env(None) } else { option })
        .mut_subcommands(without_empty_variables)
}

/// On one core, handing work between threads only costs time.
fn runtime() -> Result<tokio::runtime::Runtime> {
    let has_one_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
    let mut builder = if has_one_core {
        tokio::runtime::Builder::new_current_thread()
    } else {
        tokio::runtime::Builder::new_multi_thread()
    };
    Ok(builder.enable_all().build()?)
}

impl Cli {
    async fn run(self) -> Result<ExitCode> {
        let target = &self.target;
        let client = || Client::connect(target);
        match self.command.unwrap_or(Command::Serve(self.serve)) {
            Command::Call(call) => return call.execute(&client().await?).await,
            Command::Audit(command) => return command.run(target).await,
            Command::Approvals(command) => return command.run(target).await,
            Command::Policy(command) => command.run(target).await,
            Command::Halt(halt) => halt.run(&client().await?).await,
            Command::Resume(switch) => switch.resume(&client().await?).await,
            Command::Plan(command) => return command.run(target).await,
            Command::Costs(costs) => costs.run(&client().await?).await,
            Command::Price(command) => command.run(&client().await?).await,
            Command::DemoServer(options) => options.run(),
            Command::Completions { shell } => print_completions(shell),
            Command::Serve(options) => {
                let DataFolder(folder) = target.data_folder()?;
                let folder = if options.demo && target.data.is_none() {
                    folder.with_file_name("gatehouse-demo")
                } else {
                    folder
                };
                server::serve(options, DataFolder(folder), target).await
            }
            Command::Import(import) => import.run(target).await,
            Command::Apply(apply) => apply.run(target).await,
            Command::Export => configuration::export(&client().await?).await,
            Command::Connection(command) => command.run(&client().await?).await,
            Command::Tool(command) => command.run(&client().await?).await,
            Command::Secret(command) => command.run(&client().await?).await,
            Command::Agent(command) => command.run(&client().await?).await,
            Command::Key(command) => command.run(&client().await?).await,
            Command::Explain(call) => call.explain(&client().await?).await,
            Command::Stdio(options) => options.run(target).await,
            Command::Invite(invite) => invite.run(&client().await?).await,
            Command::LoginLink(link) => link.run(&client().await?).await,
            Command::Backup(backup) => backup.run(target).await,
            Command::Restore(restore) => restore.run(target).await,
            Command::Health => upkeep::health(&client().await?).await,
            Command::RotateKey => upkeep::rotate_key(&client().await?).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // Given the standard output itself, the generator would panic on a closed pipe.
    let mut script = Vec::<u8>::new();
    clap_complete::generate(shell, &mut Cli::command(), "gatehouse", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

impl Target {
    fn data_folder(&self) -> Result<DataFolder> {
        let folder = self.data.clone().or_else(|| Some(dirs::data_local_dir()?.join("gatehouse")));
        folder.map(DataFolder).context("this account has no data folder; give one with --data")
    }
}
