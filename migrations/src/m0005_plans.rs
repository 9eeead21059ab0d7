//! Plans and their runs, model providers, prices, and what was spent.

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
        for (table, column) in
            [("audit_entries", uuid_null("parent_run_id")), ("organizations", big_integer_null("monthly_budget"))]
        {
            manager.alter_table(Table::alter().table(table).add_column(column).take()).await?;
        }
        let in_environment = |name, columns: Vec<ColumnDef>| {
            owned(name, [uuid("environment_id"), text("name")].into_iter().chain(columns))
                .child_of("environments", "environment_id")
        };
        let keyed = |mut table: TableCreateStatement, key: &[&'static str]| {
            table
                .primary_key(&mut key.iter().fold(Index::create(), |mut index, column| index.col(*column).take()))
                .take()
        };
        // Money is in billionths of a dollar.
        let amounts = [
            "runs",
            "successful_runs",
            "input_tokens",
            "output_tokens",
            "unpriced_tokens",
            "input_cost",
            "output_cost",
            "call_cost",
        ];
        let dimensions = [
            uuid("organization_id"),
            big_integer("day"),
            uuid("environment_id"),
            uuid("caller_id"),
            text("tool"),
            text("model"),
            text("subject"),
        ];
        let tables = vec![
            owned("prices", [big_integer("updated_at"), text("terms")]),
            keyed(
                table("usage_days", dimensions.into_iter().chain(amounts.map(big_integer))),
                &["organization_id", "day", "environment_id", "caller_id", "tool", "model"],
            ),
            keyed(
                table("budget_months", [uuid("holder_id"), big_integer("month"), big_integer("spent")]),
                &["holder_id", "month"],
            ),
            in_environment("providers", vec![big_integer("updated_at"), text("settings"), text_null("sealed_key")]),
            in_environment("plan_versions", vec![text("source"), text("pinned_tools"), text("published_by")]),
            in_environment(
                "plan_runs",
                vec![
                    big_integer("updated_at"),
                    uuid("plan_version_id"),
                    text("cause"),
                    text("status"),
                    text("report"),
                    text("sealed_progress"),
                    text_null("call_state"),
                    big_integer_null("instance_id"),
                    uuid_null("waiting_on"),
                    blob_null("delivery_key"),
                    blob_null("signature_key"),
                ],
            ),
        ];
        let indexes = vec![
            // Partial, so that an ordinary call does not pay for it.
            index("audit_entries", &["parent_run_id"]).and_where(Expr::col("parent_run_id").is_not_null()).take(),
            index("plan_versions", &["organization_id"]),
            index("plan_runs", &["organization_id", "id"]),
            index("plan_runs", &["status"]),
            unique("plan_runs", &["delivery_key"]),
            unique("plan_runs", &["signature_key"]),
        ];
        create(manager, tables, indexes).await
    }
}
