//! One running Gatehouse: its start, its housekeeping and its stop.

mod backup;
mod folder;
mod housekeeping;
mod master_key;
mod settings;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
pub use backup::{Backup, Restored, restore};
pub use folder::DataFolder;
use http::HeaderValue;
pub use master_key::Rotation;
use secrecy::{ExposeSecret, SecretString};
pub use settings::Settings;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::{Caller, Passwords, Tokens};
use crate::approvals::Changes;
use crate::audit::AuditWriter;
use crate::database::{Database, within};
use crate::gate::Meters;
use crate::ids::OrganizationId;
use crate::plans::Workers;
use crate::room::Room;
use crate::safeguards::Exposures;
use crate::secrets::{SigningKeys, Vault};
use crate::snapshot::Snapshots;
use crate::telemetry::Metrics;
use crate::{Error, Result};

const PING_PATIENCE: Duration = Duration::from_secs(2);
/// Beyond the deadline for calls.
const CLOSING_PATIENCE: Duration = Duration::from_secs(10);
const UPSTREAM_PATIENCE: Duration = Duration::from_secs(3);

pub struct Gatehouse {
    pub settings: Settings,
    /// Goes out in `Via` to every upstream, so that a request which has come round in a loop is recognized.
    pub via: HeaderValue,
    pub(crate) me: Weak<Self>,
    pub(crate) database: Database,
    pub(crate) vault: ArcSwap<Vault>,
    /// Held while the master key is being rotated. It lists the replaced vaults that may still be in use.
    rotating: tokio::sync::Mutex<Vec<Weak<Vault>>>,
    pub(crate) keys: Arc<SigningKeys>,
    pub(crate) cli_credential: SecretString,
    pub(crate) tokens: Tokens,
    pub(crate) issuer_keys: crate::oauth::IssuerKeys,
    pub(crate) personal_sessions: crate::oauth::PersonalSessions,
    pub(crate) passwords: Passwords,
    pub(crate) snapshots: Snapshots,
    pub(crate) meters: Arc<Meters>,
    pub(crate) room: Room,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) workers: Workers,
    pub(crate) exposures: Exposures,
    pub(crate) approval_changes: Changes,
    /// Held while an approval is being used up.
    pub(crate) claiming: tokio::sync::Mutex<()>,
    pub(crate) audit: AuditWriter,
    /// How far this process has signed each chain, and stored the checkpoint wherever it should.
    pub(crate) signed_through: tokio::sync::Mutex<HashMap<OrganizationId, i64>>,
    pub(crate) calls: TaskTracker,
    pub(crate) background: TaskTracker,
    /// Cancel this when the process is about to stop. Held calls are then told to come again.
    pub draining: CancellationToken,
    pub(crate) stopping: CancellationToken,
    _folder_lock: std::fs::File,
}

impl Gatehouse {
    /// Also returns the superuser, for whoever started the process is that person.
    pub async fn open(settings: Settings) -> Result<(Arc<Self>, Caller)> {
        let folder = &settings.data;
        let folder_lock = folder.lock()?;
        settings.checkpoint_file.iter().try_for_each(|file| crate::audit::append_checkpoints(file, ""))?;
        let database = match &settings.database_url {
            Some(url) => {
                master_key::require_for_postgres(settings.master_key.as_ref(), folder)?;
                Database::postgres(url.expose_secret()).await?
            }
            None => Database::sqlite(&folder.database_file()?).await?,
        };
        let _turn = database.take_turn_to_start().await?;
        database.migrate().await?;
        let vault = Vault::new(&master_key::find(settings.master_key.as_ref(), folder, &database).await?)?;
        let keys = Arc::new(SigningKeys::load(&database, &vault).await?);
        let (cli_credential, is_new_credential) =
            crate::access::keep_or_replace_key(&database, folder.cli_credential()).await?;
        let (tokens, meters, metrics) =
            (Tokens::new(&keys.tokens)?, Arc::<Meters>::default(), Arc::<Metrics>::default());
        let counting = meters.clone();
        let count =
            Box::new(move |caller, seconds_ago, calls| counting.count_calls_elsewhere(caller, seconds_ago, calls));
        let audit = AuditWriter::start(database.clone(), keys.clone(), metrics.clone(), count).await?;
        let via = format!("1.1 gatehouse-{}", hex::encode(keys.seal(&[b"via"]))).try_into().map_err(Error::internal)?;
        let house = Arc::new_cyclic(|me| Self {
            room: Room::new(settings.max_calls),
            settings,
            via,
            me: me.clone(),
            database,
            vault: ArcSwap::from_pointee(vault),
            rotating: Default::default(),
            keys,
            cli_credential,
            tokens,
            issuer_keys: Default::default(),
            personal_sessions: Default::default(),
            passwords: Passwords::default(),
            snapshots: Snapshots::default(),
            meters,
            metrics,
            signed_through: Default::default(),
            workers: Workers::default(),
            exposures: Exposures::default(),
            approval_changes: Changes::default(),
            claiming: tokio::sync::Mutex::default(),
            draining: CancellationToken::new(),
            audit,
            calls: TaskTracker::new(),
            background: TaskTracker::new(),
            stopping: CancellationToken::new(),
            _folder_lock: folder_lock,
        });
        house.refresh_snapshots().await?;
        house.close_ended_leases().await?;
        let restored_at = house.finish_restoration().await?;
        let superuser = house.superuser().await?;
        if is_new_credential {
            house.adopt_personal_key(&superuser, "command line".into(), house.cli_credential.clone()).await?;
            house.settings.data.save_cli_credential(&house.cli_credential)?;
        }
        house.start_housekeeping();
        house.background.spawn(house.clone().work_on_plans(restored_at));
        Ok((house, superuser))
    }

    /// Why a balancer should send calls elsewhere.
    pub async fn why_not_ready(&self) -> Option<&'static str> {
        if self.draining.is_cancelled() {
            Some("stopping")
        } else if !matches!(tokio::time::timeout(PING_PATIENCE, self.database.reader.ping()).await, Ok(Ok(()))) {
            Some("no database")
        } else {
            self.audit.is_failing().then_some("cannot write the audit log")
        }
    }

    /// Lets running calls finish, ends the upstreams' processes, and signs every chain. Calls that are still
    /// running at the `deadline` read "outcome unknown".
    pub async fn stop(&self, deadline: tokio::time::Instant) -> Result<()> {
        self.draining.cancel();
        self.calls.close();
        _ = tokio::time::timeout_at(deadline, self.calls.wait()).await;
        self.stopping.cancel();
        self.background.close();
        _ = tokio::time::timeout(UPSTREAM_PATIENCE, self.background.wait()).await;
        let closing = async {
            while let Err(error) = self.audit.flush().await {
                if tokio::time::Instant::now() >= deadline {
                    return Err(error);
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            self.close_lease(self.audit.instance_id).await?;
            self.save_token_uses().await?;
            self.checkpoint_active_chains().await
        };
        let patience = deadline.duration_since(tokio::time::Instant::now()) + CLOSING_PATIENCE;
        within(patience, closing).await.map_err(|error| {
            error.with_cause("stopped without the database, so calls whose outcome was not written will read unknown")
        })?;
        // It waits for every connection, also for one that has gone silent.
        _ = within(PING_PATIENCE, self.database.close()).await;
        Ok(())
    }
}
