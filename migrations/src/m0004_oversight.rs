//! People in the loop: approvals, pinned tools, what callers have read, and kill switches.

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
        let added = [
            ("environments", text("safeguards").default("{}").take()),
            ("connections", boolean("is_accepted").default(false).take()),
            ("tools", text_null("held_definition")),
            ("tools", boolean("is_reviewed").default(false).take()),
        ];
        for (table, column) in added {
            manager.alter_table(Table::alter().table(table).add_column(column).take()).await?;
        }
        let tables = vec![
            owned(
                "approvals",
                [
                    big_integer("updated_at"),
                    uuid("environment_id"),
                    uuid("run_id"),
                    uuid("caller_id"),
                    blob("fingerprint"),
                    text("request"),
                    text("status"),
                    big_integer("expires_at"),
                    text("verdict"),
                    big_integer_null("instance_id"),
                    big_integer_null("delivered_at"),
                ],
            ),
            // Apart from the request, because either may have 16 MiB and a list needs neither.
            table(
                "approval_contents",
                [pk_uuid("id"), uuid("organization_id"), text("arguments"), text_null("outcome")],
            )
            .child_of("approvals", "id"),
            table(
                "exposures",
                [uuid("organization_id"), uuid("caller_id"), text("kind"), text("source"), big_integer("ends_at")],
            )
            .primary_key(Index::create().col("caller_id").col("organization_id").col("kind").col("source"))
            .take(),
            owned("halts", [uuid_uniq("object_id"), text("halted_by"), text("reason")]),
        ];
        let indexes = vec![
            index("approvals", &["fingerprint"]),
            index("approvals", &["organization_id", "id"]),
            index("approvals", &["organization_id", "expires_at"]),
            index("approvals", &["status", "caller_id"]),
        ];
        create(manager, tables, indexes).await
    }
}
