//! `backup`, `restore`, `health` and `rotate-key`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gatehouse_services::installation::{self, Restored};
use gatehouse_services::protocol::headers;
use indicatif::HumanBytes;
use reqwest::Method;
use serde_json::json;

use super::output::{Json, progress_bar};
use super::{Client, Target, say};
use crate::rest::MASTER_KEY_PLACE;

#[derive(clap::Args)]
pub struct Backup {
    /// Where to write it. An earlier backup there is replaced once the new one is whole
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A backup, or the gatehouse.db of a gateway that has stopped
    file: PathBuf,
}

impl Backup {
    pub async fn run(self, target: &Target) -> Result<()> {
        let (path, client) = (&self.file, Client::connect(target).await?);
        let cannot_write = || format!("cannot write {}", path.display());
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).with_context(cannot_write)?;
        // There it could replace the database or the master key.
        let is_in_data_folder = target.data_folder().is_ok_and(|data| is_same(&data.0, &folder));
        ensure!(!(is_in_data_folder && path.exists()), "{} is in the data folder, and stays", path.display());
        let mut file = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
        let mut response = client.checked(client.request(Method::POST, "/api/v1/backup")).await?;
        let key = response.headers().get(MASTER_KEY_PLACE).and_then(headers::decode).unwrap_or_default().into_owned();
        let progress = progress_bar(response.content_length().unwrap_or_default());
        while let Some(chunk) = response.chunk().await.context("the backup broke off, and was not written")? {
            file.write_all(&chunk).with_context(cannot_write)?;
            progress.inc(chunk.len() as u64);
        }
        progress.finish_and_clear();
        file.as_file().sync_all().with_context(cannot_write)?;
        file.persist(path).with_context(cannot_write)?;
        say!("Wrote {} to {}.", HumanBytes(progress.position()), path.display())?;
        say!("The master key is not in it, and it is useless without. The server has the key in {key}; keep a copy.")
    }
}

fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

impl Restore {
    pub async fn run(self, target: &Target) -> Result<()> {
        ensure!(
            target.url.is_none(),
            "restore works on this machine's data folder or DATABASE_URL, and takes no --url"
        );
        let ((database_url, key), folder) = (crate::server::database_and_key(), target.data_folder()?);
        let restored = installation::restore(&self.file, &folder, database_url.as_ref(), key.as_ref()).await?;
        let place = if database_url.is_some() { "DATABASE_URL".into() } else { folder.0.display().to_string() };
        match restored {
            Restored::Move => say!("Copied the installation into {place}."),
            Restored::Backup(time) => say!(
                "Restored the backup of {time} into {place}. Its open approvals and plan runs are cancelled at the next \
                 start. Revoke again whatever was revoked since."
            ),
        }?;
        say!("Start Gatehouse with the same master key, and run `gatehouse audit verify`.")
    }
}

pub async fn health(client: &Client) -> Result<()> {
    let response = client.send(client.request(Method::GET, "/health/ready")).await?;
    let (is_ready, body) = (response.status().is_success(), response.json::<Json>().await?);
    if is_ready { say!("Ready.") } else { bail!("not ready: {}{}", body.text("status"), body.text("error")) }
}

pub async fn rotate_key(client: &Client) -> Result<()> {
    let rotation = client.post("/master-key/rotate", &json!({})).await?;
    say!("Encrypted {} secrets again. {}", rotation.at("reencrypted"), rotation.at("message"))
}
