//! Starts a stdio server with a clean environment, in a way that cannot outlive Gatehouse.

use std::collections::VecDeque;
use std::io;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// All that a child inherits. Gatehouse's own environment holds the master key and the database's password.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    // Without these, `npx` and `uvx` cannot download a server behind a company's TLS proxy.
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    // Windows
    "APPDATA",
    "LOCALAPPDATA",
    "PATHEXT",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERNAME",
    "USERPROFILE",
];

const TAIL_BYTES: usize = 16 << 10;

#[derive(PartialEq)]
pub struct Launch {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
}

pub struct Process {
    pub child: Child,
    /// When this is dropped, or Gatehouse is killed, the child's whole process group is ended.
    _leash: Option<Child>,
}

impl Launch {
    pub fn spawn(&self) -> io::Result<Process> {
        let mut command = clean(&self.command);
        command.args(&self.args).envs(self.env.iter().cloned()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.cwd {
            command.current_dir(folder);
        }
        let leash = leash(&mut command)?;
        Ok(Process { child: command.spawn()?, _leash: leash })
    }
}

fn clean(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// A shell that leads the child's process group and reads a pipe from us. The pipe closes however we end,
/// `kill -9` included, and the group also holds the grandchildren that `npx` starts.
#[cfg(unix)]
fn leash(child: &mut Command) -> io::Result<Option<Child>> {
    let mut shell = clean("/bin/sh");
    shell.args(["-c", "trap '' TERM; read _; kill -s TERM 0; sleep 1; kill -s KILL 0"]).process_group(0);
    let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    child.process_group(shell.id().and_then(|id| id.try_into().ok()).unwrap_or(0));
    Ok(Some(shell))
}

#[cfg(not(unix))]
fn leash(_: &mut Command) -> io::Result<Option<Child>> {
    Ok(None)
}

/// The last 16 KiB of a server's log, across restarts.
#[derive(Default)]
pub struct Tail(parking_lot::Mutex<VecDeque<u8>>);

impl Tail {
    pub fn push(&self, bytes: &[u8]) {
        let mut tail = self.0.lock();
        tail.extend(bytes.rchunks(TAIL_BYTES).next().unwrap_or_default());
        let excess = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..excess);
    }

    /// Not yet redacted.
    pub fn text(&self) -> String {
        let mut tail = self.0.lock();
        let is_full = tail.len() == TAIL_BYTES;
        let text = String::from_utf8_lossy(tail.make_contiguous());
        // The first line has lost its start, and half a secret would get past redaction.
        if is_full { text.split_once('\n').unwrap_or_default().1.into() } else { text.into() }
    }
}
