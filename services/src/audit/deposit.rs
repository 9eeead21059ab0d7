//! Keeps checkpoints outside the database, where they show that it has been rolled back.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::Checkpoint;
use crate::time::Time;
use crate::upstream::Egress;
use crate::webhook::Delivery;
use crate::{Error, Gatehouse, Result, json};

impl Gatehouse {
    /// Whether every place that is set has taken them.
    pub(super) async fn deposit(&self, checkpoints: &[Checkpoint]) -> bool {
        let mut failures = Vec::new();
        if let Some(file) = self.settings.checkpoint_file.clone() {
            let lines: String = checkpoints.iter().map(|checkpoint| json::text(checkpoint) + "\n").collect();
            let appended = tokio::task::spawn_blocking(move || append_checkpoints(&file, &lines)).await;
            failures.extend(appended.map_err(Error::internal).flatten().err().map(|error| error.to_string()));
        }
        if let Some(url) = self.settings.checkpoint_url.clone() {
            let body = json!({"type": "audit.checkpoints", "timestamp": Time::now(), "data": checkpoints}).to_string();
            let egress = Egress { is_trusted: true, opened: Vec::new(), allowlist: Vec::new() };
            let delivery = Delivery { id: uuid::Uuid::now_v7().to_string(), url, body, secret: None, egress };
            failures.extend(delivery.attempt(self).await.err());
        }
        failures.iter().for_each(|cause| tracing::error!(cause, "checkpoints were not stored outside the database"));
        failures.is_empty()
    }
}

pub fn append_checkpoints(path: &Path, lines: &str) -> Result<()> {
    let append = || {
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        let length = file.metadata()?.len();
        // Half a line would spoil the next.
        file.write_all(lines.as_bytes()).inspect_err(|_| _ = file.set_len(length))?;
        file.sync_all()
    };
    append().map_err(|cause: std::io::Error| Error::Setup(format!("cannot write {}: {cause}", path.display())))
}
