//! What makes a long history quick to read. A running Gatehouse derives the new tables, so they begin empty.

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
        let keyed = |name, key: Vec<ColumnDef>, others: Vec<ColumnDef>| {
            let mut index = Index::create();
            key.iter().for_each(|column| _ = index.col(column.get_column_name()));
            table(name, key.into_iter().chain(others)).primary_key(&mut index).take()
        };
        let sums = [
            "runs",
            "successful_runs",
            "input_tokens",
            "output_tokens",
            "unpriced_tokens",
            "input_cost",
            "output_cost",
            "call_cost",
        ];
        let tables = vec![
            keyed(
                "audit_postings",
                vec![uuid("organization_id"), big_integer("block"), blob("term")],
                vec![blob("places")],
            ),
            keyed(
                "usage_summaries",
                vec![
                    uuid("organization_id"),
                    big_integer("detail"),
                    big_integer("days"),
                    big_integer("day"),
                    uuid("environment_id"),
                    uuid("caller_id"),
                    text("tool"),
                    text("model"),
                    text("subject"),
                ],
                sums.map(big_integer).into(),
            ),
        ];
        let indexes = vec![
            index("approvals", &["organization_id", "status", "id"]),
            index("approvals", &["organization_id", "environment_id", "id"]),
            index("approvals", &["organization_id", "caller_id", "id"]),
            index("approval_contents", &["id"]).and_where(Expr::col("outcome").is_not_null()).take(),
            index("plan_runs", &["organization_id", "status", "id"]),
            index("plan_runs", &["organization_id", "environment_id", "id"]),
            index("plan_runs", &["organization_id", "name", "id"]),
        ];
        create(manager, tables, indexes).await
    }
}
