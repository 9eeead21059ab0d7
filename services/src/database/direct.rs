//! A second way into SQLite, for what is done for every call or for millions of rows. sqlx hands each statement and
//! each row from one thread to another, which takes several times as long as SQLite does.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::TryFutureExt;
use parking_lot::Mutex;
use rusqlite::types::{FromSql, ToSqlOutput};
use rusqlite::{Connection, OpenFlags, params_from_iter};
use sea_orm::sqlx::Sqlite;
use sea_orm::sqlx::pool::PoolConnection;
use sea_orm::{ConnectionTrait, DbErr, QueryResult, Statement, StatementBuilder, TryGetable, Value};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::{Database, PATIENCE, within};
use crate::{Error, Result};

const MAX_LONG_READS: usize = 4;
/// The pages that matter are few, and the system caches the rest.
const READER_CACHE_KIB: i32 = 512;
const WRITER_CACHE_KIB: i32 = 2048;

/// Its connections open when they are first needed.
pub struct Direct {
    file: PathBuf,
    writer: Mutex<Option<Connection>>,
    idle_readers: Mutex<Vec<Connection>>,
    turns_to_read: Arc<Semaphore>,
}

pub struct WritingTurn {
    direct: Arc<Direct>,
    _held: Option<PoolConnection<Sqlite>>,
}

/// A write transaction. Dropping it rolls it back.
pub struct DirectTransaction<'a>(pub(super) &'a Connection);

/// A row from either database.
pub enum Row<'a> {
    Direct(&'a rusqlite::Row<'a>),
    Pooled(&'a QueryResult),
}

impl Row<'_> {
    pub fn get<T: FromSql + TryGetable>(&self, column: usize) -> Result<T> {
        match self {
            Self::Direct(row) => Ok(row.get(column)?),
            Self::Pooled(row) => Ok(row.try_get_by_index(column)?),
        }
    }
}

impl Database {
    pub async fn read<T: Send + 'static>(
        &self,
        query: &impl StatementBuilder,
        convert: fn(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.read_raw(self.reader.get_database_backend().build(query), convert).await
    }

    pub async fn read_raw<T: Send + 'static>(
        &self,
        statement: Statement,
        convert: fn(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let Some(direct) = self.direct.clone() else {
            return self.reader.query_all_raw(statement).await?.iter().map(Row::Pooled).map(convert).collect();
        };
        let turn = within(PATIENCE, direct.turns_to_read.clone().acquire_owned().map_err(Error::internal)).await?;
        spawn_blocking(move || (direct.read(&statement, convert), turn).0).await.map_err(Error::internal)?
    }

    /// For one row by its key, which takes less time than a trip to another thread, and waits for no long read.
    pub async fn look_up<T: Send + 'static>(
        &self,
        statement: Statement,
        convert: fn(Row) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(direct) = &self.direct else { return Ok(self.read_raw(statement, convert).await?.pop()) };
        Ok(direct.read(&statement, convert)?.pop())
    }

    /// `None` on PostgreSQL. SQLite's own lock knows no queue, so while the pool's writer is wanted, this waits its
    /// turn for it and holds it.
    pub async fn turn_to_write_directly(&self) -> Result<Option<WritingTurn>> {
        let Some(direct) = self.direct.clone() else { return Ok(None) };
        let pool = self.writer.get_sqlite_connection_pool();
        let held = if pool.num_idle() < pool.size() as usize { Some(pool.acquire().await) } else { None };
        let _held = held.transpose().map_err(|cause| DbErr::Custom(cause.to_string()))?;
        Ok(Some(WritingTurn { direct, _held }))
    }
}

impl WritingTurn {
    /// Blocks its thread, as does all that the transaction is asked.
    pub fn write<T>(self, work: impl FnOnce(DirectTransaction) -> Result<T>) -> Result<T> {
        let mut writer = self.direct.writer.lock();
        let connection = match &mut *writer {
            Some(open) => open,
            none => none.insert(self.direct.open(WRITER_CACHE_KIB)?),
        };
        let done = DirectTransaction::begin(connection).and_then(work);
        // Closing ends a transaction that would not roll back.
        writer.take_if(|connection| !connection.is_autocommit());
        done
    }
}

impl Direct {
    pub(super) fn new(file: &Path) -> Self {
        let turns_to_read = Arc::new(Semaphore::new(MAX_LONG_READS));
        Self { file: file.into(), writer: Mutex::default(), idle_readers: Mutex::default(), turns_to_read }
    }

    fn read<T>(&self, statement: &Statement, convert: fn(Row) -> Result<T>) -> Result<Vec<T>> {
        let idle = self.idle_readers.lock().pop();
        let connection = idle.map_or_else(|| self.open(READER_CACHE_KIB), Ok)?;
        let rows = select(&connection, &statement.sql, values_of(statement), convert);
        self.idle_readers.lock().push(connection);
        rows
    }

    pub(super) fn close(&self) {
        self.idle_readers.lock().clear();
        drop(self.writer.try_lock().and_then(|mut writer| writer.take()));
    }

    fn open(&self, cache_kib: i32) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.file, flags)?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        connection.pragma_update(None, "cache_size", -cache_kib)?;
        Ok(connection)
    }
}

impl<'a> DirectTransaction<'a> {
    fn begin(connection: &'a Connection) -> Result<Self> {
        connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        Ok(Self(connection))
    }

    pub fn read<T>(&self, sql: &str, id: uuid::Uuid, convert: fn(Row) -> Result<T>) -> Result<Vec<T>> {
        select(self.0, sql, [id], convert)
    }

    /// Gives the number of rows that it changed.
    pub fn execute(&self, statement: &Statement) -> Result<usize> {
        Ok(self.0.prepare_cached(&statement.sql)?.execute(values_of(statement))?)
    }

    pub fn commit(self) -> Result<()> {
        Ok(self.0.prepare_cached("COMMIT")?.execute([]).map(drop)?)
    }
}

impl Drop for DirectTransaction<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            _ = self.0.execute_batch("ROLLBACK");
        }
    }
}

fn select<T>(
    connection: &Connection,
    sql: &str,
    values: impl rusqlite::Params,
    convert: fn(Row) -> Result<T>,
) -> Result<Vec<T>> {
    connection.prepare_cached(sql)?.query_and_then(values, |row| convert(Row::Direct(row)))?.collect()
}

fn values_of(statement: &Statement) -> impl rusqlite::Params {
    params_from_iter(statement.values.iter().flat_map(|values| values.iter()).map(Bound))
}

struct Bound<'a>(&'a Value);

impl rusqlite::ToSql for Bound<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self.0 {
            Value::Int(number) => number.to_sql(),
            Value::BigInt(number) => number.to_sql(),
            Value::BigUnsigned(Some(number)) => Ok(number.cast_signed().into()),
            Value::String(text) => text.to_sql(),
            Value::Bytes(bytes) => bytes.to_sql(),
            Value::Uuid(id) => id.to_sql(),
            other => Err(rusqlite::Error::ToSqlConversionFailure(format!("cannot bind {other:?}").into())),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        DbErr::Custom(cause.to_string()).into()
    }
}
