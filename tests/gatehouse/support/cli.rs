//! Runs the command line.

use std::path::Path;
use std::process::Stdio;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::PATIENCE;

/// Await it for its output.
pub struct Cli {
    pub(super) command: Command,
    input: String,
}

#[derive(Debug)]
pub struct Output {
    pub is_success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Cli {
    /// In a clean environment, with `home` as its working folder and its data folder inside that.
    pub fn new(home: &Path, args: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gatehouse"));
        command.args(args).current_dir(home).kill_on_drop(true);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home).env("GATEHOUSE_DATA", home.join("data"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, input: String::new() }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: &str) -> Self {
        Self { input: input.into(), ..self }
    }

    /// For a conversation over its pipes.
    pub fn spawn(mut self) -> Child {
        self.command.spawn().unwrap()
    }
}

impl IntoFuture for Cli {
    type Output = Output;
    type IntoFuture = LocalBoxFuture<'static, Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let mut child = self.command.spawn().unwrap();
            let mut stdin = child.stdin.take().unwrap();
            tokio::spawn(async move { stdin.write_all(self.input.as_bytes()).await });
            let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await;
            let output = output.expect("the command did not end").unwrap();
            let text = |bytes| String::from_utf8(bytes).unwrap();
            Output { is_success: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
        })
    }
}

impl Output {
    /// Asserts success, and gives the standard output without its last line break.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.is_success, "the command failed: {}{}", self.stdout, self.stderr);
        self.stdout.trim_end().into()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts failure, and gives the standard error.
    #[track_caller]
    pub fn error(self) -> String {
        assert!(!self.is_success, "the command succeeded: {}{}", self.stdout, self.stderr);
        self.stderr
    }
}

/// Sends SIGTERM, and waits for a clean exit.
pub async fn terminate(process: &mut Child) {
    let kill = format!("kill -s TERM {}", process.id().unwrap());
    assert!(Command::new("/bin/sh").args(["-c", &kill]).status().await.unwrap().success());
    let exit = tokio::time::timeout(PATIENCE, process.wait()).await.expect("the process did not stop").unwrap();
    assert!(exit.success(), "the process stopped with {exit}");
}
