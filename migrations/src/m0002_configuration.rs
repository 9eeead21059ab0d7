//! What an organization configures: connections and their tools, agents and policies.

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
        let named = |name, columns: Vec<ColumnDef>| {
            let shared = [big_integer("updated_at"), uuid("environment_id"), text("name")];
            owned(name, shared.into_iter().chain(columns)).child_of("environments", "environment_id")
        };
        let tables = vec![
            named("connections", vec![text("spec"), boolean("defined_by_superuser")]),
            named("secrets", vec![uuid_null("connection_id"), text("ciphertext")])
                .child_of("connections", "connection_id"),
            named(
                "tools",
                vec![
                    uuid("connection_id"),
                    text("exposed_name"),
                    text("definition"),
                    text("proposed_class"),
                    boolean("is_offered"),
                ],
            )
            .child_of("connections", "connection_id"),
            named("agents", vec![text("spec"), text("profile")]),
            owned(
                "agent_tokens",
                [
                    uuid("agent_id"),
                    text("name"),
                    text("purpose"),
                    text("scopes"),
                    text("metadata"),
                    uuid_null("issued_to"),
                    text("issued_by"),
                    big_integer("expires_at"),
                    big_integer_null("revoked_at"),
                    text_null("revoked_by"),
                    big_integer_null("last_used_at"),
                    big_integer("use_count"),
                ],
            )
            .child_of("agents", "agent_id"),
            owned(
                "policies",
                [
                    big_integer("updated_at"),
                    uuid_null("environment_id"),
                    text("name"),
                    text("description"),
                    boolean("enabled"),
                    integer("version"),
                ],
            )
            .child_of("environments", "environment_id"),
            owned("policy_rules", [big_integer("updated_at"), uuid("policy_id"), text("action"), text("spec")])
                .child_of("policies", "policy_id"),
            // No key to the agent or user: a binding that vanished with them would leave its policy covering everyone.
            owned(
                "policy_bindings",
                [big_integer("updated_at"), uuid("policy_id"), text("scope"), integer("priority")],
            )
            .child_of("policies", "policy_id"),
        ];
        let indexes = vec![
            unique("connections", &["organization_id", "environment_id", "name"]),
            unique("agents", &["organization_id", "environment_id", "name"]),
            unique("tools", &["organization_id", "connection_id", "name"]),
            index("secrets", &["organization_id"]),
            index("agent_tokens", &["organization_id", "agent_id"]),
            index("policies", &["organization_id"]),
            index("policy_rules", &["organization_id"]),
            index("policy_bindings", &["organization_id"]),
        ];
        create(manager, tables, indexes).await
    }
}
