//! Tenants, people and their credentials.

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
            table("signing_keys", [text("purpose").primary_key().take(), text("ciphertext")]),
            objects("organizations", [big_integer("updated_at"), text_uniq("name"), text("private_networks")]),
            owned("environments", [big_integer("updated_at"), text("name"), text("stage")]),
            objects(
                "users",
                [
                    text_uniq("email"),
                    text("first_name"),
                    text("last_name"),
                    text_null("password_hash"),
                    boolean("is_superuser"),
                ],
            ),
            owned("memberships", [big_integer("updated_at"), uuid("user_id"), text("role")])
                .child_of("users", "user_id"),
            owned("invitations", [text("email"), text("role"), blob_uniq("digest"), big_integer("expires_at")]),
            // A personal key has a user; a service key has an organization and a role.
            objects(
                "api_keys",
                [
                    uuid_null("user_id"),
                    uuid_null("organization_id"),
                    text_null("role"),
                    text("name"),
                    blob_uniq("digest"),
                    text("hint"),
                ],
            )
            .child_of("users", "user_id")
            .child_of("organizations", "organization_id"),
            table("sign_in_links", [blob("digest").primary_key().take(), uuid("user_id"), big_integer("expires_at")])
                .child_of("users", "user_id"),
            table("sessions", [blob("digest").primary_key().take(), text("data"), big_integer("expires_at")]),
        ];
        let indexes = vec![
            unique("environments", &["organization_id", "name"]),
            unique("memberships", &["organization_id", "user_id"]),
        ];
        create(manager, tables, indexes).await
    }
}
