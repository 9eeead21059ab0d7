//! The audit chains. They have no foreign keys, because history outlives what it tells of.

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
        let by_sequence = |mut table: TableCreateStatement| {
            table.primary_key(Index::create().col("organization_id").col("sequence")).take()
        };
        let tables = vec![
            table(
                "audit_heads",
                [
                    pk_uuid("organization_id"),
                    big_integer("sequence"),
                    blob("hash"),
                    big_integer("time"),
                    blob("seal"),
                    big_integer("configuration_version"),
                ],
            ),
            by_sequence(table(
                "audit_entries",
                [
                    uuid("organization_id"),
                    big_integer("sequence"),
                    integer("version"),
                    uuid_null("environment_id"),
                    big_integer("time"),
                    uuid_null("caller_id"),
                    text("subject"),
                    text("actor"),
                    text("action"),
                    text("target"),
                    text_null("decision"),
                    text_null("rule"),
                    uuid_null("run_id"),
                    big_integer_null("instance_id"),
                    blob("payload_digest"),
                    blob("hash"),
                    text_null("payload"),
                ],
            )),
            by_sequence(table(
                "audit_checkpoints",
                [
                    uuid("organization_id"),
                    big_integer("sequence"),
                    blob("hash"),
                    big_integer("time"),
                    blob("public_key"),
                    blob("signature"),
                ],
            )),
            table("instances", [big_integer("id").primary_key().take(), big_integer("lease_ends_at"), text("settled")]),
        ];
        let indexes = vec![index("audit_entries", &["run_id"])];
        create(manager, tables, indexes).await
    }
}
