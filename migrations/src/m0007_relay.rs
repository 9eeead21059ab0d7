//! Prompts and resource templates are stored and pinned beside the tools.

use sea_orm_migration::prelude::*;
use sea_orm_migration::schema::*;

use crate::tables::*;

#[derive(DeriveMigrationName)]
pub struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    fn use_transaction(&self) -> Option<bool> {
        Some(true)
    }

    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        manager.alter_table(Table::alter().table("tools").add_column(text("kind").default("tool")).take()).await?;
        let by_name = Index::drop().name("tools_by_organization_id_connection_id_name").table("tools").to_owned();
        manager.drop_index(by_name).await?;
        manager.create_index(unique("tools", &["organization_id", "connection_id", "kind", "name"])).await
    }
}
