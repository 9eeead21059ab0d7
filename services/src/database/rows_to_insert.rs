//! Inserts many rows into either database. Every call comes through here, and building the SQL anew each time
//! costs more than running it, so each statement is written once.

use std::sync::OnceLock;

use rusqlite::types::{ToSqlOutput, ValueRef};
use sea_orm::{ConnectionTrait, DatabaseTransaction, DbBackend, Statement, Value};
use uuid::Uuid;

use super::DirectTransaction;
use crate::Result;

/// Rows go in by the eight and then the rest, so that a few prepared statements serve groups of every size.
const STEP: usize = 8;
const MAX_ROWS: usize = 64;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
    Id(Option<&'a Uuid>),
}

pub struct Insert {
    table: &'static str,
    columns: &'static [&'static str],
    on_conflict: fn() -> String,
    /// By database and number of rows.
    written: [[OnceLock<String>; MAX_ROWS + 1]; 2],
}

pub struct RowsToInsert<'a> {
    insert: &'static Insert,
    cells: Vec<Cell<'a>>,
}

impl Insert {
    pub const fn new(table: &'static str, columns: &'static [&'static str], on_conflict: fn() -> String) -> Self {
        Self { table, columns, on_conflict, written: [const { [const { OnceLock::new() }; MAX_ROWS + 1] }; 2] }
    }

    /// Each row has a cell for each column, in order.
    pub fn rows<'a, const N: usize>(&'static self, rows: impl Iterator<Item = [Cell<'a>; N]>) -> RowsToInsert<'a> {
        debug_assert_eq!(N, self.columns.len());
        RowsToInsert { insert: self, cells: rows.collect::<Vec<_>>().into_flattened() }
    }

    fn sql(&self, backend: DbBackend, rows: usize) -> &str {
        let (is_postgres, width) = (backend == DbBackend::Postgres, self.columns.len());
        let write = || {
            let placeholder = |number: usize| if is_postgres { format!("${number}") } else { "?".into() };
            let row = |row| (1..=width).map(|column| placeholder(row * width + column)).collect::<Vec<_>>().join(",");
            let (columns, rows) = (self.columns.join(","), (0..rows).map(row).collect::<Vec<_>>().join("),("));
            format!("INSERT INTO {} ({columns}) VALUES ({rows}) {}", self.table, (self.on_conflict)())
        };
        let statements = self.written.get(usize::from(is_postgres));
        statements.and_then(|statements| statements.get(rows)).map_or("", |statement| statement.get_or_init(write))
    }
}

impl RowsToInsert<'_> {
    pub async fn write(&self, transaction: &DatabaseTransaction) -> Result<()> {
        let (backend, width, mut cells) = (transaction.get_database_backend(), self.insert.columns.len(), &*self.cells);
        while let left @ 1.. = cells.len() / width {
            let rows = if left < STEP { left } else { MAX_ROWS.min(left / STEP * STEP) };
            let values = cells.split_off(..rows * width).unwrap_or_default().iter().copied().map(Value::from);
            transaction
                .execute_raw(Statement::from_sql_and_values(backend, self.insert.sql(backend, rows), values))
                .await?;
        }
        Ok(())
    }

    pub fn write_directly(&self, transaction: &DirectTransaction) -> Result<()> {
        let mut statement = transaction.0.prepare_cached(self.insert.sql(DbBackend::Sqlite, 1))?;
        for row in self.cells.chunks(self.insert.columns.len()) {
            statement.execute(rusqlite::params_from_iter(row))?;
        }
        Ok(())
    }
}

impl From<i64> for Cell<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(Some(number))
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl<'a> From<&'a Uuid> for Cell<'a> {
    fn from(id: &'a Uuid) -> Self {
        Self::Id(Some(id))
    }
}

impl From<Cell<'_>> for Value {
    fn from(cell: Cell) -> Self {
        match cell {
            Cell::Integer(number) => number.into(),
            Cell::Text(text) => text.into(),
            Cell::Bytes(bytes) => bytes.into(),
            Cell::Id(id) => id.copied().into(),
        }
    }
}

impl rusqlite::ToSql for Cell<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match *self {
            Self::Integer(number) => number.map_or(ValueRef::Null, ValueRef::Integer),
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => bytes.into(),
            Self::Id(id) => id.map(|id| id.as_bytes().as_slice()).into(),
        }))
    }
}
