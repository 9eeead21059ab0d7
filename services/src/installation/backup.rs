//! Backups. Whichever database an installation has, its backup is one SQLite file.

use std::path::Path;

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder};
use secrecy::{ExposeSecret, SecretString};

use super::{DataFolder, Gatehouse, master_key};
use crate::access::Caller;
use crate::audit::{Entry, Party, Payload};
use crate::database::rows::{restoration, signing_key};
use crate::database::{self, Database};
use crate::secrets::{SigningKeys, Vault};
use crate::time::Time;
use crate::{Error, Result};

pub struct Backup {
    /// It has no name any more, so it is gone once it is closed.
    pub file: std::fs::File,
    /// Where the master key is, since the backup lacks it.
    pub master_key: String,
}

pub enum Restored {
    Backup(Time),
    /// The database of a gateway that has stopped, which misses nothing.
    Move,
}

impl Gatehouse {
    pub async fn backup(&self, caller: &Caller) -> Result<Backup> {
        caller.require_superuser("make a backup")?;
        self.record_everywhere(&caller.party(), "backup.create", "database").await?;
        let (folder, backed_up_at) = (&self.settings.data, Time::now());
        let file = folder.scratch_file()?;
        let copy = async {
            database::copy_into_file(&self.database, file.path()).await?;
            let copy = Database::scratch(file.path()).await?;
            database::insert(&copy.writer, restoration::Model { backed_up_at, started_at: None }).await?;
            copy.close().await
        };
        copy.await
            .map_err(|error| error.with_cause(&format!("cannot copy the database into {}", folder.0.display())))?;
        let master_key = match self.settings.master_key {
            Some(_) => "SECRETSTORE_FERNET_KEY".into(),
            None => folder.master_key_file().display().to_string(),
        };
        Ok(Backup { file: file.into_file(), master_key })
    }

    /// What was open in a backup may have run since, and must not run twice. Gives the time of the latest restoration.
    pub(super) async fn finish_restoration(&self) -> Result<Time> {
        let latest = restoration::Entity::find().order_by_desc(restoration::Column::BackedUpAt);
        let Some(latest) = latest.one(&self.database.reader).await? else { return Ok(Time::default()) };
        if let Some(started_at) = latest.started_at {
            return Ok(started_at);
        }
        self.record_everywhere(&Party::system(), "backup.restore", &latest.backed_up_at.to_string()).await?;
        let (reason, now) =
            ("It was open in a backup that has been restored, and may have gone on since.", Time::now());
        self.cancel_open_runs(reason).await?;
        self.cancel_unused_requests(None, "system", reason).await?;
        database::update(&self.database.writer, restoration::Model { started_at: Some(now), ..latest }).await?;
        Ok(now)
    }

    async fn record_everywhere(&self, party: &Party, action: &str, target: &str) -> Result<()> {
        self.refresh_snapshots().await?;
        let entries =
            self.snapshots.all().into_iter().map(|it| Entry::draft(it.id(), party, action, target, Payload::new()));
        futures_util::future::try_join_all(entries.map(|entry| self.audit.record(entry, None, Vec::new()))).await?;
        Ok(())
    }
}

/// Fills an empty installation from `file`, whole or not at all. `file` itself is only read.
pub async fn restore(
    file: &Path,
    folder: &DataFolder,
    database_url: Option<&SecretString>,
    supplied_key: Option<&SecretString>,
) -> Result<Restored> {
    let old_folder = DataFolder::whose_database_is(file);
    if old_folder.as_ref().is_some_and(|old| old.address().is_some()) {
        return Err(Error::Setup(format!("a Gatehouse is running on {}; stop it first", file.display())));
    }
    let _folder_lock = folder.lock()?;
    if database_url.is_some() {
        master_key::require_for_postgres(supplied_key, folder)?;
    } else if let Some(existing) = folder.existing_database() {
        return Err(Error::Setup(format!("{} exists; move it away, or choose another --data", existing.display())));
    }
    let scratch = folder.scratch_file()?;
    let copy = read_backup(file, scratch.path()).await;
    let copy = copy.map_err(|error| error.with_cause(&format!("cannot read {} as a backup", file.display())))?;
    copy.migrate().await?;
    SigningKeys::load(&copy, &Vault::new(&master_key::find(supplied_key, folder, &copy).await?)?).await?;
    let unserved = restoration::Entity::find().filter(restoration::Column::StartedAt.is_null());
    let restored = unserved.one(&copy.reader).await?.map_or(Restored::Move, |row| Restored::Backup(row.backed_up_at));
    match database_url {
        Some(url) => fill_postgres(url, &copy).await.map_err(|error| error.with_cause("cannot restore"))?,
        None => copy.close().await.and_then(|()| folder.adopt_database(scratch))?,
    }
    old_folder.iter().try_for_each(DataFolder::mark_moved)?;
    Ok(restored)
}

async fn read_backup(file: &Path, scratch: &Path) -> Result<Database> {
    let source = Database::read_only(file).await?;
    // Any other SQLite file, and an empty one, fails here.
    signing_key::Entity::find().one(&source.reader).await?;
    database::copy_into_file(&source, scratch).await?;
    source.close().await?;
    Database::scratch(scratch).await
}

async fn fill_postgres(url: &SecretString, source: &Database) -> Result<()> {
    let target = Database::postgres(url.expose_secret()).await?;
    let _turn = target.take_turn_to_start().await?;
    // Before any migration, which would change the database that is being refused.
    if signing_key::Entity::find().one(&target.reader).await.is_ok_and(|key| key.is_some()) {
        return Err(Error::Setup("DATABASE_URL holds a Gatehouse already; give an empty database".into()));
    }
    target.migrate().await?;
    let writing = target.begin_write().await?;
    database::copy_tables(&source.begin_read().await?, &writing).await?;
    // Or the first queries would be planned as for empty tables.
    writing.execute_unprepared("ANALYZE").await?;
    Ok(writing.commit().await?)
}
