//! The database handles and the tables' rows. Both are private to this crate, so no door can go round it.

mod as_json;
pub mod rows;

use std::path::Path;
use std::time::Duration;

pub use as_json::AsJson;
use gatehouse_migrations::{Migrator, MigratorTrait};
use sea_orm::sea_query::Expr;
use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::{
    ActiveModelTrait, ConnectOptions, ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr,
    EntityTrait, ExprTrait, IntoActiveModel, IsolationLevel, ModelTrait, QueryFilter, SqliteTransactionMode,
    TransactionOptions, TransactionTrait,
};

use crate::ids::OrganizationId;
use crate::{Error, Result};

/// Two pools, so that a reader never waits behind a writer, and a writer that reads cannot starve itself.
#[derive(Clone)]
pub struct Database {
    pub reader: DatabaseConnection,
    pub writer: DatabaseConnection,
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
        Self::open(options(1), options(4)).await
    }

    pub async fn postgres(url: &str) -> Result<Self> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme))
            || url::Url::parse(url).is_err()
        {
            return Err(Error::Setup("DATABASE_URL must look like postgres://user:password@host/database".into()));
        }
        let options = || {
            let mut options = pool(url, 8);
            // The server's default may be `off`, under which a commit returns before it is on disk.
            options.map_sqlx_postgres_opts(|postgres| postgres.options([("synchronous_commit", "on")]));
            options.test_before_acquire_if_idle_for(Duration::from_secs(1));
            options
        };
        Self::open(options(), options()).await
    }

    async fn open(writer: ConnectOptions, reader: ConnectOptions) -> Result<Self> {
        let open = async {
            let writer = sea_orm::Database::connect(writer).await?;
            Migrator::up(&writer, None).await?;
            Ok(Self { writer, reader: sea_orm::Database::connect(reader).await? })
        };
        open.await.map_err(|cause: DbErr| Error::Setup(format!("cannot open the database: {cause}")))
    }

    pub fn is_sqlite(&self) -> bool {
        self.writer.get_database_backend() == DbBackend::Sqlite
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
        self.reader.close_by_ref().await?;
        Ok(self.writer.close_by_ref().await?)
    }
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

fn pool(url: &str, connections: u32) -> ConnectOptions {
    let mut options = ConnectOptions::new(url);
    options.max_connections(connections).acquire_timeout(Duration::from_secs(10));
    options.test_before_acquire(false).sqlx_logging(false).record_stmt_in_spans(false);
    options
}
