//! Retention, and what a backup tells the first start after it is restored.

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
        let tables = vec![
            table(
                "audit_expiries",
                [
                    pk_uuid("organization_id"),
                    big_integer("announced_through"),
                    big_integer("announced_at"),
                    big_integer("erased_through"),
                ],
            ),
            table("restorations", [big_integer("backed_up_at").primary_key().take(), big_integer_null("started_at")]),
        ];
        create(manager, tables, Vec::new()).await
    }
}
