//! Copies a whole database, within one kind or between the two. It goes by the schema, so it misses no table.

use std::path::Path;

use sea_orm::sea_query::{Expr, Order, Query};
use sea_orm::{ConnectionTrait, DatabaseTransaction, DbBackend, DbErr, ExprTrait, QueryResult, Statement, Value};

use super::Database;
use crate::Result;

const ROWS_PER_READ: u64 = 1000;
/// A row of these may hold whole messages.
const TABLES_OF_LARGE_ROWS: [&str; 2] = ["approval_contents", "plan_runs"];
const LARGE_ROWS_PER_READ: u64 = 8;

struct Column {
    name: String,
    /// As SQLite's schema declares it.
    kind: String,
    /// Its place in the primary key, from 1. Zero if it is not part of it.
    place_in_key: i64,
}

/// Makes the empty `file` a SQLite database that holds what `source` has at one moment.
pub async fn copy_into_file(source: &Database, file: &Path) -> Result<()> {
    if source.is_sqlite() {
        let vacuum =
            Statement::from_sql_and_values(DbBackend::Sqlite, "VACUUM INTO ?", [file.to_string_lossy().into()]);
        return Ok(source.reader.execute_raw(vacuum).await.map(drop)?);
    }
    let target = Database::scratch(file).await?;
    target.migrate().await?;
    let writing = target.begin_write().await?;
    copy_tables(&source.begin_read().await?, &writing).await?;
    writing.commit().await?;
    target.close().await
}

/// Both are at the same migration, and one of them is SQLite.
pub async fn copy_tables(source: &DatabaseTransaction, target: &DatabaseTransaction) -> Result<()> {
    let sqlite = if source.get_database_backend() == DbBackend::Sqlite { source } else { target };
    let ask = |sql: String| sqlite.query_all_raw(Statement::from_string(DbBackend::Sqlite, sql));
    // In the order of their creation, in which a parent comes before its children.
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'seaql_migrations' \
        AND name NOT LIKE 'sqlite%' ORDER BY rowid";
    for table in ask(tables.into()).await? {
        let table: String = table.try_get_by_index(0)?;
        let mut columns = Vec::new();
        for row in ask(format!("SELECT name, lower(type), pk FROM pragma_table_info('{table}')")).await? {
            let (name, kind) = (row.try_get_by_index(0)?, row.try_get_by_index(1)?);
            columns.push(Column { name, kind, place_in_key: row.try_get_by_index(2)? });
        }
        columns.sort_by_key(|column| (column.place_in_key == 0, column.place_in_key));
        copy_table(source, target, table, &columns).await?;
    }
    Ok(())
}

/// `columns` begin with the key.
async fn copy_table(
    source: &DatabaseTransaction,
    target: &DatabaseTransaction,
    table: String,
    columns: &[Column],
) -> Result<()> {
    let key = || columns.iter().filter(|column| column.place_in_key > 0).map(|column| Expr::col(column.name.clone()));
    let mut all = Query::select().from(table.clone()).exprs(columns.iter().map(Column::selected)).take();
    all.limit(if TABLES_OF_LARGE_ROWS.contains(&table.as_str()) { LARGE_ROWS_PER_READ } else { ROWS_PER_READ });
    for column in key() {
        all.order_by_expr(column, Order::Asc);
    }
    let mut next = all.clone();
    loop {
        let rows = source.query_all(&next).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        let last_key = values(last, columns)?.into_iter().take(key().count());
        next = all.clone().and_where(Expr::tuple(key()).gt(Expr::tuple(last_key))).take();
        let mut insert = Query::insert();
        insert.into_table(table.clone()).columns(columns.iter().map(|column| column.name.clone()));
        for row in rows {
            insert.values_panic(values(&row, columns)?);
        }
        target.execute(&insert).await?;
    }
}

fn values(row: &QueryResult, columns: &[Column]) -> Result<Vec<Expr>, DbErr> {
    columns.iter().enumerate().map(|(index, column)| column.read(row, index).map(Expr::val)).collect()
}

impl Column {
    fn is_integer(&self) -> bool {
        self.kind.contains("int")
    }

    /// SQLite's schema does not tell how wide an integer is on PostgreSQL. Under the column's own name, the cast
    /// would be what the rows are ordered by.
    fn selected(&self) -> sea_orm::sea_query::SelectExpr {
        let column = Expr::col(self.name.clone());
        let expr = if self.is_integer() { column.cast_as("bigint") } else { column };
        sea_orm::sea_query::SelectExpr { expr, alias: Some(format!("copied_{}", self.name).into()), window: None }
    }

    fn read(&self, row: &QueryResult, index: usize) -> Result<Value, DbErr> {
        Ok(match self.kind.as_str() {
            _ if self.is_integer() => row.try_get_by_index::<Option<i64>>(index)?.into(),
            "text" => row.try_get_by_index::<Option<String>>(index)?.into(),
            "blob" => row.try_get_by_index::<Option<Vec<u8>>>(index)?.into(),
            "boolean" => row.try_get_by_index::<Option<bool>>(index)?.into(),
            "uuid_text" => row.try_get_by_index::<Option<uuid::Uuid>>(index)?.into(),
            other => return Err(DbErr::Type(format!("cannot copy a column of the type {other}"))),
        })
    }
}
