//! Inserts a group of entries. Every call comes through here twice, and building the SQL anew for each group
//! costs more than SQLite takes to run it, so the statements are written once.

use std::sync::OnceLock;

use sea_orm::{
    ConnectionTrait, DatabaseTransaction, DbBackend, EntityName, IdenStatic, Iterable, ModelTrait, Statement,
};

use super::Entry;
use super::entry::{Column, Entity};
use crate::Result;

/// Rows go in by the eight and then the rest, so that a few prepared statements serve groups of every size.
const STEP: usize = 8;
const MAX_ROWS: usize = 64;

pub async fn insert_entries(transaction: &DatabaseTransaction, mut entries: &[&Entry]) -> Result<()> {
    let backend = transaction.get_database_backend();
    while !entries.is_empty() {
        let count = if entries.len() < STEP { entries.len() } else { MAX_ROWS.min(entries.len() / STEP * STEP) };
        let rows = entries.split_off(..count).unwrap_or_default();
        let mut values = Vec::with_capacity(count * Column::iter().len());
        for entry in rows {
            values.extend(Column::iter().map(|column| entry.get(column)));
        }
        transaction.execute_raw(Statement::from_sql_and_values(backend, sql(backend, count), values)).await?;
    }
    Ok(())
}

fn sql(backend: DbBackend, rows: usize) -> &'static str {
    static WRITTEN: [[OnceLock<String>; MAX_ROWS + 1]; 2] = [const { [const { OnceLock::new() }; MAX_ROWS + 1] }; 2];
    let is_postgres = backend == DbBackend::Postgres;
    let write = || {
        let names: Vec<_> = Column::iter().map(|column| format!("\"{}\"", column.as_str())).collect();
        let placeholder = |number: usize| if is_postgres { format!("${number}") } else { "?".into() };
        let row = |row: usize| {
            (1..=names.len()).map(|column| placeholder(row * names.len() + column)).collect::<Vec<_>>().join(",")
        };
        format!(
            "INSERT INTO {} ({}) VALUES ({})",
            Entity.table_name(),
            names.join(","),
            (0..rows).map(row).collect::<Vec<_>>().join("),(")
        )
    };
    WRITTEN
        .get(usize::from(is_postgres))
        .and_then(|statements| statements.get(rows))
        .map_or("", |statement| statement.get_or_init(write))
}
