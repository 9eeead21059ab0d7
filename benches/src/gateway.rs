//! The process that is measured, and its commands.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::client::Client;

pub struct Gateway {
    pub data: PathBuf,
    binary: String,
    settings: Vec<(&'static str, String)>,
    address: String,
    process: Option<Child>,
}

impl Gateway {
    pub fn new(data: PathBuf, settings: Vec<(&'static str, String)>) -> Result<Self> {
        let binary = std::env::var("GATEHOUSE_BIN").context("set GATEHOUSE_BIN, or use benches/run")?;
        Ok(Self { data, binary, settings, address: String::new(), process: None })
    }

    /// Gives the time until its health check passes.
    pub async fn start(&mut self) -> Result<Duration> {
        let began = Instant::now();
        let mut process = self.with(&["serve", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn()?;
        let mut banner = BufReader::new(process.stdout.take().context("no output")?).lines();
        let line = banner.next_line().await?.context("the gateway did not start")?;
        self.address =
            line.split("http://").nth(1).and_then(|rest| rest.split(',').next()).context(line.clone())?.into();
        tokio::spawn(async move { while let Ok(Some(_)) = banner.next_line().await {} });
        self.process = Some(process);
        self.client("").await?.get("/health").await?;
        Ok(began.elapsed())
    }

    pub async fn stop(&mut self) -> Result<()> {
        Command::new("sh").args(["-c", &format!("kill {}", self.pid()?)]).status().await?;
        ensure!(self.process.take().context("not running")?.wait().await?.success(), "the gateway stopped badly");
        Ok(())
    }

    /// Gives the time for which it has stayed busy by itself.
    pub async fn until_idle(&self) -> Result<Duration> {
        const QUIET: Duration = Duration::from_secs(2);
        let (began, mut before) = (Instant::now(), self.cpu_time()?);
        loop {
            tokio::time::sleep(QUIET).await;
            if self.cpu_time()? - std::mem::replace(&mut before, self.cpu_time()?) < QUIET / 20 {
                return Ok(began.elapsed() - QUIET);
            }
        }
    }

    /// A line of the process's status, such as `VmRSS`.
    pub fn megabytes(&self, name: &str) -> Result<u64> {
        megabytes(self.pid()?, name)
    }

    /// `VmHWM` starts again from what the process has now.
    pub fn forget_peak(&self) -> Result<()> {
        Ok(std::fs::write(format!("/proc/{}/clear_refs", self.pid()?), "5")?)
    }

    pub async fn command(&self, arguments: &[&str]) -> Result<String> {
        Ok(self.watched_command(arguments).await?.0)
    }

    /// Also gives the most megabytes that the command was seen to take.
    pub async fn watched_command(&self, arguments: &[&str]) -> Result<(String, u64)> {
        let process = self.with(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (pid, mut peak) = (process.id().context("no process")?, 0);
        let mut ended = std::pin::pin!(process.wait_with_output());
        let output = loop {
            match tokio::time::timeout(Duration::from_millis(10), &mut ended).await {
                Ok(output) => break output?,
                Err(_) => peak = megabytes(pid, "VmHWM").unwrap_or(peak),
            }
        };
        let [said, complained] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        ensure!(output.status.success(), "{arguments:?}: {said:.2000}{complained}");
        Ok((said.trim().into(), peak))
    }

    pub async fn client(&self, credential: &str) -> Result<Client> {
        Client::connect(&self.address, ("authorization", format!("Bearer {credential}"))).await
    }

    pub async fn superuser(&self) -> Result<Client> {
        self.client(std::fs::read_to_string(self.data.join("cli.key"))?.trim()).await
    }

    /// The superuser, signed in to the dashboard.
    pub async fn browser(&self) -> Result<Client> {
        let link = self.command(&["login-link"]).await?;
        let cookies = self.client("").await?.sign_in(link.split(&self.address).nth(1).context(link.clone())?).await?;
        Client::connect(&self.address, ("cookie", cookies)).await
    }

    fn with(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).env_clear().env("GATEHOUSE_DATA", &self.data).envs(self.settings.clone());
        command.kill_on_drop(true);
        command
    }

    fn pid(&self) -> Result<u32> {
        self.process.as_ref().and_then(Child::id).context("the gateway is not running")
    }

    fn cpu_time(&self) -> Result<Duration> {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", self.pid()?))?;
        let ticks = status.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(Duration::from_millis(10 * ticks.map(str::parse::<u64>).sum::<Result<u64, _>>()?))
    }
}

fn megabytes(pid: u32, name: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kilobytes = status.split(name).nth(1).and_then(|rest| rest.split_whitespace().nth(1));
    Ok(kilobytes.context("no such line")?.parse::<u64>()? / 1024)
}
