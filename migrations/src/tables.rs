//! Shapes that many tables share. Released migrations depend on these, so add to them and change none.

use sea_orm_migration::prelude::*;
use sea_orm_migration::schema::*;

pub fn table(name: &'static str, columns: impl IntoIterator<Item = ColumnDef>) -> TableCreateStatement {
    let mut table = Table::create().table(name).take();
    for column in columns {
        table.col(column);
    }
    table
}

/// A table of things that have an id and a time of creation.
pub fn objects(name: &'static str, columns: impl IntoIterator<Item = ColumnDef>) -> TableCreateStatement {
    table(name, [pk_uuid("id"), big_integer("created_at")].into_iter().chain(columns))
}

/// A table of objects that belong to an organization and go with it.
pub fn owned(name: &'static str, columns: impl IntoIterator<Item = ColumnDef>) -> TableCreateStatement {
    objects(name, [uuid("organization_id")].into_iter().chain(columns)).child_of("organizations", "organization_id")
}

pub trait ChildOf {
    fn child_of(self, parent: &'static str, column: &'static str) -> Self;
}

impl ChildOf for TableCreateStatement {
    fn child_of(mut self, parent: &'static str, column: &'static str) -> Self {
        let mut key = ForeignKey::create();
        self.foreign_key(key.from_col(column).to(parent, "id").on_delete(ForeignKeyAction::Cascade)).take()
    }
}

pub fn index(table: &'static str, columns: &[&'static str]) -> IndexCreateStatement {
    let mut index = Index::create().name(format!("{table}_by_{}", columns.join("_"))).table(table).take();
    for column in columns {
        index.col(*column);
    }
    index
}

pub fn unique(table: &'static str, columns: &[&'static str]) -> IndexCreateStatement {
    index(table, columns).unique().take()
}

pub async fn create(
    manager: &SchemaManager<'_>,
    tables: Vec<TableCreateStatement>,
    indexes: Vec<IndexCreateStatement>,
) -> Result<(), DbErr> {
    for table in tables {
        manager.create_table(table).await?;
    }
    for index in indexes {
        manager.create_index(index).await?;
    }
    Ok(())
}
