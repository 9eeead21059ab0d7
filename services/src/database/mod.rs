//! The database handles and the tables' rows. Both are private to this crate, so no door can go round it.

mod as_json;
mod batches;
mod copy;
mod direct;
pub mod rows;
mod rows_to_insert;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use as_json::AsJson;
pub use batches::Batches;
pub use copy::{copy_into_file, copy_tables};
use direct::Direct;
pub use direct::{DirectTransaction, Row, WritingTurn};
use gatehouse_migrations::{Migrator, MigratorTrait};
pub use rows_to_insert::{Cell, Insert, RowsToInsert};
use sea_orm::sea_query::Expr;
use sea_orm::sqlx::Connection;
use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::{
    ActiveModelTrait, ConnectOptions, ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr,
    EntityTrait, ExprTrait, IntoActiveModel, IsolationLevel, ModelTrait, QueryFilter, SqliteTransactionMode, Statement,
    TransactionOptions, TransactionTrait,
};

use crate::ids::OrganizationId;
use crate::{Error, Result};

/// Longer than another replica can hold a chain's lock.
pub const PATIENCE: Duration = Duration::from_secs(15);
const CONNECTION_PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: &str = "idle_in_transaction_session_timeout";
/// Names the advisory lock under which a replica starts.
const START_LOCK: i64 = i64::from_be_bytes(*b"Gatehous");

/// Two pools, so that a reader never waits behind a writer, and a writer that reads cannot starve itself.
#[derive(Clone)]
pub struct Database {
    pub reader: DatabaseConnection,
    pub writer: DatabaseConnection,
    direct: Option<Arc<Direct>>,
}

impl Database {
    pub async fn sqlite(file: &Path) -> Result<Self> {
        let options = |connections| {
            let file = file.to_owned();
            let mut options = pool("sqlite:", connections);
            options.map_sqlx_sqlite_opts(move |sqlite| {
                sqlite.filename(&file).journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full)
            });
            options
        };
        Ok(Self { direct: Some(Direct::new(file).into()), ..Self::connect(options(1), options(4)).await? })
    }

    /// A SQLite file that no gateway serves, such as a backup. It gets no side files, and is never synced.
    pub async fn scratch(file: &Path) -> Result<Self> {
        let (file, mut options) = (file.to_owned(), pool("sqlite:", 1));
        options.map_sqlx_sqlite_opts(move |sqlite| {
            sqlite.filename(&file).journal_mode(SqliteJournalMode::Memory).synchronous(SqliteSynchronous::Off)
        });
        Self::alone(options).await
    }

    pub async fn read_only(file: &Path) -> Result<Self> {
        let (file, mut options) = (file.to_owned(), pool("sqlite:", 1));
        options.map_sqlx_sqlite_opts(move |sqlite| sqlite.filename(&file).read_only(true));
        Self::alone(options).await
    }

    pub async fn postgres(url: &str) -> Result<Self> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme))
            || url::Url::parse(url).is_err()
        {
            return Err(Error::Setup("DATABASE_URL must look like postgres://user:password@host/database".into()));
        }
        let options = |settings: &'static [(&'static str, &'static str)]| {
            let mut options = pool(url, 8);
            options.map_sqlx_postgres_opts(move |postgres| {
                // The server's default may be `off`, under which a commit returns before it is on disk.
                postgres.options([("synchronous_commit", "on")]).options(settings.iter().copied())
            });
            // The pool's own check has no deadline, so a connection that has gone silent would keep its place for good.
            options.map_sqlx_postgres_pool_opts(|pool| {
                pool.after_release(|connection, _| {
                    Box::pin(async {
                        let ping = tokio::time::timeout(CONNECTION_PATIENCE, connection.ping()).await;
                        ping.map_err(std::io::Error::from)?.map(|()| true)
                    })
                })
            });
            options.test_before_acquire_if_idle_for(Duration::from_secs(1)).acquire_timeout(CONNECTION_PATIENCE);
            options
        };
        // A replica that freezes or is cut off while it holds a chain's lock must not stop the others for long.
        let writer = options(&[(LONGEST_PAUSE, "10s")]);
        // Compiling a query takes longer than any of ours, and a plan for the average organization fails a busy one.
        Self::connect(
            writer,
            options(&[(LONGEST_PAUSE, "0"), ("jit", "off"), ("plan_cache_mode", "force_custom_plan")]),
        )
        .await
    }

    async fn connect(writer: ConnectOptions, reader: ConnectOptions) -> Result<Self> {
        Ok(Self { writer: Self::alone(writer).await?.writer, ..Self::alone(reader).await? })
    }

    async fn alone(options: ConnectOptions) -> Result<Self> {
        let connection = sea_orm::Database::connect(options).await.map_err(cannot_open)?;
        Ok(Self { reader: connection.clone(), writer: connection, direct: None })
    }

    /// While the result lives, other replicas wait here, so that only one migrates and furnishes a new database.
    pub async fn take_turn_to_start(&self) -> Result<Option<DatabaseTransaction>> {
        if self.is_sqlite() {
            return Ok(None);
        }
        let turn = self.reader.begin().await?;
        let lock = format!("SELECT pg_advisory_xact_lock({START_LOCK})");
        let mut waiting = turn.execute_unprepared(&lock);
        while tokio::time::timeout(CONNECTION_PATIENCE, &mut waiting).await.ok().transpose()?.is_none() {
            tracing::warn!("waiting for another replica to finish its start, or for a restore");
        }
        drop(waiting);
        Ok(Some(turn))
    }

    pub async fn migrate(&self) -> Result<()> {
        let (known, applied) = (Migrator::migrations(), Migrator::get_migration_models(&self.writer).await);
        let mut applied = applied.map_err(cannot_open)?.into_iter().map(|migration| migration.version);
        if let Some(unknown) = applied.find(|name| known.iter().all(|migration| migration.name() != name)) {
            return Err(Error::Setup(format!(
                "a newer release of Gatehouse has written this database ({unknown}), so this one has left it \
                 untouched; upgrade, or restore a backup from before"
            )));
        }
        Migrator::up(&self.writer, None).await.map_err(cannot_open)
    }

    pub fn is_sqlite(&self) -> bool {
        self.writer.get_database_backend() == DbBackend::Sqlite
    }

    /// A statement whose `$1` is the organization. Both databases take that spelling.
    pub fn about(&self, organization: OrganizationId, sql: impl Into<String>) -> Statement {
        Statement::from_sql_and_values(self.reader.get_database_backend(), sql, [organization.into()])
    }

    pub async fn begin_write(&self) -> Result<DatabaseTransaction> {
        let sqlite_transaction_mode = Some(SqliteTransactionMode::Immediate);
        Ok(self.writer.begin_with_options(TransactionOptions { sqlite_transaction_mode, ..Default::default() }).await?)
    }

    /// Every query in this transaction sees the same moment.
    pub async fn begin_read(&self) -> Result<DatabaseTransaction> {
        let isolation = (!self.is_sqlite()).then_some(IsolationLevel::RepeatableRead);
        Ok(self.reader.begin_with_config(isolation, None).await?)
    }

    pub async fn close(&self) -> Result<()> {
        self.direct.iter().for_each(|direct| direct.close());
        self.reader.close_by_ref().await?;
        Ok(self.writer.close_by_ref().await?)
    }
}

/// For work that no client waits for and so gives up on: a database that has been cut off gives no error.
pub async fn within<T>(patience: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let done = tokio::time::timeout(patience, work).await;
    done.unwrap_or_else(|_| Err(DbErr::Custom("the database does not answer".into()).into()))
}

pub async fn insert<M>(database: &impl ConnectionTrait, row: M) -> Result<()>
where
    M: ModelTrait + IntoActiveModel<Active<M>>,
    M::Entity: EntityTrait<Model = M>,
{
    M::Entity::insert(row.into_active_model()).exec_without_returning(database).await?;
    Ok(())
}

pub async fn update<M>(database: &impl ConnectionTrait, row: M) -> Result<()>
where
    M: ModelTrait + IntoActiveModel<Active<M>>,
    M::Entity: EntityTrait<Model = M>,
{
    M::Entity::update(row.into_active_model().reset_all()).exec(database).await?;
    Ok(())
}

/// Every row of an organization, in a table that has the column.
pub async fn owned_by<E: EntityTrait>(
    database: &impl ConnectionTrait,
    organization: OrganizationId,
) -> Result<Vec<E::Model>> {
    Ok(E::find().filter(Expr::col("organization_id").eq(organization)).all(database).await?)
}

type Active<M> = <<M as ModelTrait>::Entity as EntityTrait>::ActiveModel;

fn cannot_open(cause: DbErr) -> Error {
    Error::Setup(format!("cannot open the database: {cause}"))
}

fn pool(url: &str, connections: u32) -> ConnectOptions {
    let mut options = ConnectOptions::new(url);
    options.max_connections(connections).acquire_timeout(Duration::from_secs(10));
    options.test_before_acquire(false).sqlx_logging(false).record_stmt_in_spans(false);
    options
}
