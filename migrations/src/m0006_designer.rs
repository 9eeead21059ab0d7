//! Where the designer's nodes stand.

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
        let canvases = table("canvases", [uuid("organization_id"), text("name"), text("layout")])
            .child_of("organizations", "organization_id")
            .primary_key(Index::create().col("organization_id").col("name"))
            .take();
        create(manager, vec![canvases], Vec::new()).await
    }
}
