//! OAuth: what people have let clients do, who they are at the identity provider, and their upstream accounts.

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
            // A grant is an agent's token, with this beside it.
            table("oauth_grants", [pk_uuid("id"), text("terms"), big_integer("turn"), big_integer("overlap_ends_at")])
                .child_of("agent_tokens", "id"),
            table("identities", [text("issuer"), text("subject"), uuid("user_id"), big_integer("roles_as_of")])
                .primary_key(Index::create().col("issuer").col("subject"))
                .take()
                .child_of("users", "user_id"),
            // One with no user is the connection's own.
            owned(
                "upstream_accounts",
                [
                    uuid("connection_id"),
                    uuid_null("user_id"),
                    text("connected_by"),
                    text_null("sealed"),
                    big_integer("turn"),
                    big_integer("renewal_ends_at"),
                    text("wanted_scope"),
                ],
            )
            .child_of("connections", "connection_id")
            .child_of("users", "user_id"),
        ];
        let indexes =
            vec![unique("identities", &["user_id", "issuer"]), index("upstream_accounts", &["connection_id"])];
        create(manager, tables, indexes).await
    }
}
