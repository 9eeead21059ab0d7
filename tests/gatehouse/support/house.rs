//! A gateway of a test's own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tempfile::TempDir;
use tokio::process::Child;

use super::database::Postgres;
use super::{Cli, Fixture, MODERN, Mcp, Rest, terminate, until};

const POSTGRES_MASTER_KEY: &str = "dGhlLW1hc3Rlci1rZXktb2YtdGhlLXRlc3Qtc3VpdGU=";
const BOT_MAY_CALL_ALL: &str = "agents: {bot: {}}\npolicies: {open: {agents: [bot], allow: ['*']}}";

/// The real binary, with a temporary folder and a database of its own. It is killed when this is dropped.
pub struct TestHouse {
    /// Changes with each start.
    pub url: String,
    /// The server's environment, beside `PATH` and `HOME`. A change holds from the next start.
    pub env: BTreeMap<String, String>,
    args: Vec<String>,
    process: Option<Child>,
    pub(super) postgres: Option<Postgres>,
    home: TempDir,
}

#[derive(Default)]
pub struct Builder {
    connections: Map<String, Value>,
    config: String,
    env: BTreeMap<String, String>,
    args: Vec<String>,
}

impl Builder {
    pub fn upstream(self, name: &str, fixture: &Fixture) -> Self {
        self.connection(name, fixture.spec())
    }

    pub fn upstreams(self, all: &[(String, Fixture)]) -> Self {
        all.iter().fold(self, |builder, (name, fixture)| builder.upstream(name, fixture))
    }

    pub fn connection(mut self, name: &str, spec: Value) -> Self {
        self.connections.insert(name.into(), spec);
        self
    }

    /// More of the YAML for `serve --config`. It may be indented as a whole.
    pub fn config(mut self, yaml: &str) -> Self {
        self.config += &unindented(yaml);
        self
    }

    /// Adds the agent `bot`, which may call every tool.
    pub fn open_to_bot(self) -> Self {
        self.config(BOT_MAY_CALL_ALL)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// An argument for `serve`.
    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.into());
        self
    }

    pub async fn start(self) -> TestHouse {
        let mut house = self.prepare().await;
        house.start().await;
        house
    }

    /// A gateway that has yet to be started.
    pub async fn prepare(self) -> TestHouse {
        let Self { connections, mut config, mut env, mut args } = self;
        let (home, postgres) = (TempDir::new().unwrap(), Postgres::create().await);
        if let Some(postgres) = &postgres {
            env.entry("DATABASE_URL".into()).or_insert(postgres.url());
            env.entry("SECRETSTORE_FERNET_KEY".into()).or_insert(POSTGRES_MASTER_KEY.into());
        }
        if !connections.is_empty() {
            config += &format!("connections: {}\n", Value::Object(connections));
        }
        if !config.is_empty() {
            fs::write(home.path().join("start.yaml"), config).unwrap();
            args.extend(["--config".into(), "start.yaml".into()]);
        }
        TestHouse { url: String::new(), env, args, process: None, postgres, home }
    }
}

impl TestHouse {
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub async fn empty() -> Self {
        Self::builder().start().await
    }

    /// With the fixture as the connection `crm`, and an agent `bot` that may call every tool.
    pub async fn serving(crm: &Fixture) -> Self {
        Self::builder().upstream("crm", crm).open_to_bot().start().await
    }

    /// Returns once it listens and has tried each of its connections.
    pub async fn start(&mut self) {
        let (banner, log) = (self.home().join("serve.out"), self.home().join("serve.log"));
        let mut serve = self.serve();
        serve.command.stdout(File::create(&banner).unwrap());
        serve.command.stderr(File::options().create(true).append(true).open(log).unwrap());
        let mut process = serve.spawn();
        until("the gateway listens", async || {
            assert_eq!(process.try_wait().unwrap(), None, "the gateway did not start");
            self.banner().contains("listening on")
        })
        .await;
        self.url = fs::read_to_string(self.data().join("address")).unwrap().trim().into();
        self.process = Some(process);
        until("every connection has been tried", async || {
            let connections = self.admin().list("/connections").await;
            connections.iter().all(|connection| connection["status"] != "unknown" || connection["enabled"] == false)
        })
        .await;
    }

    /// The command that starts this gateway, for a start that should fail.
    pub fn serve(&self) -> Cli {
        let mut serve = self.cli(&["serve", "--listen", "127.0.0.1:0"]);
        serve.command.args(&self.args).envs(&self.env);
        serve
    }

    /// `restore`, with this gateway's database and master key.
    pub fn restore(&self, file: &Path) -> Cli {
        let mut restore = self.cli(&["restore", file.to_str().unwrap()]);
        restore.command.envs(&self.env);
        restore
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub async fn stop(&mut self) {
        terminate(&mut self.process.take().expect("the gateway is not running")).await;
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.process.take().expect("the gateway is not running").kill().await.unwrap();
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.start().await;
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().and_then(Child::id).expect("the gateway is not running")
    }

    /// The working folder of the server and of each command.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data(&self) -> PathBuf {
        self.home().join("data")
    }

    /// Writes a file that commands can name.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.home().join(name), text).unwrap();
    }

    /// The standard output of the latest start.
    pub fn banner(&self) -> String {
        fs::read_to_string(self.home().join("serve.out")).unwrap_or_default()
    }

    /// The standard error of every start.
    pub fn log(&self) -> String {
        fs::read_to_string(self.home().join("serve.log")).unwrap_or_default()
    }

    pub fn master_key(&self) -> String {
        let in_folder = || fs::read_to_string(self.data().join("master.key")).unwrap().trim().into();
        self.env.get("SECRETSTORE_FERNET_KEY").cloned().unwrap_or_else(in_folder)
    }

    pub fn cli(&self, args: &[&str]) -> Cli {
        Cli::new(self.home(), args)
    }

    /// Runs `apply`, which must succeed, and gives its output. The YAML may be indented as a whole.
    pub async fn apply(&self, yaml: &str) -> String {
        self.write("apply.yaml", &unindented(yaml));
        self.cli(&["apply", "apply.yaml"]).await.ok()
    }

    pub fn anonymous(&self) -> Rest {
        Rest::new(&self.url)
    }

    /// With a key or a token.
    pub fn rest(&self, credential: &str) -> Rest {
        self.anonymous().with_header("authorization", &format!("Bearer {credential}"))
    }

    /// The superuser, by the command line's credential.
    pub fn admin(&self) -> Rest {
        self.rest(fs::read_to_string(self.data().join("cli.key")).unwrap().trim())
    }

    /// A new service key of this role, which is also its name.
    pub async fn key(&self, role: &str) -> String {
        self.cli(&["key", "add", role, "--role", role]).await.ok()
    }

    /// A new token for the agent.
    pub async fn token(&self, agent: &str) -> String {
        let path = format!("/agents/{}/tokens", self.admin().id_of("/agents", agent).await);
        self.admin().post(&path, "{}").await.expect(201)["token"].as_str().unwrap().into()
    }

    /// The outcome of each run, oldest first.
    pub async fn outcomes(&self) -> Vec<String> {
        let runs = self.admin().list("/runs").await;
        runs.iter().rev().map(|run| run["outcome"].as_str().unwrap().into()).collect()
    }

    /// The audit entries of this action, oldest first.
    pub async fn entries(&self, action: &str) -> Vec<Value> {
        self.admin().list(&format!("/audit?action={action}&page_size=1000")).await.into_iter().rev().collect()
    }

    pub async fn assert_chain_verifies(&self) {
        assert_eq!(self.cli(&["audit", "verify", "--json"]).await.json()["valid"], true);
    }

    /// An older revision shakes hands first.
    pub async fn mcp(&self, credential: &str, revision: &'static str) -> Mcp {
        Mcp::connect(self.rest(credential), revision).await
    }

    /// A modern MCP client with a new token for the agent.
    pub async fn agent(&self, name: &str) -> Mcp {
        self.mcp(&self.token(name).await, MODERN).await
    }
}

impl Drop for TestHouse {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the gateway's log ---\n{:.8000}", self.log());
        }
    }
}

fn unindented(text: &str) -> String {
    let lines = || text.lines().filter(|line| !line.trim().is_empty());
    let margin = lines().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    lines().map(|line| format!("{}\n", &line[margin..])).collect()
}
