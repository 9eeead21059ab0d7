//! Gatehouse's database schema. Every migration runs on SQLite and on PostgreSQL.
//!
//! Times are microseconds since 1970, and JSON is stored as text, so both databases keep the same bytes.

use sea_orm_migration::prelude::*;

mod m0001_installation;
mod m0002_configuration;
mod m0003_audit;
mod m0004_oversight;
mod m0005_plans;
mod m0006_designer;
mod m0007_relay;
mod m0008_oauth;
mod m0009_upkeep;
mod m0010_shortcuts;
mod tables;

pub use sea_orm_migration::MigratorTrait;

pub struct Migrator;

impl MigratorTrait for Migrator {
    fn migrations() -> Vec<Box<dyn MigrationTrait>> {
        vec![
            Box::new(m0001_installation::Migration),
            Box::new(m0002_configuration::Migration),
            Box::new(m0003_audit::Migration),
            Box::new(m0004_oversight::Migration),
            Box::new(m0005_plans::Migration),
            Box::new(m0006_designer::Migration),
            Box::new(m0007_relay::Migration),
            Box::new(m0008_oauth::Migration),
            Box::new(m0009_upkeep::Migration),
            Box::new(m0010_shortcuts::Migration),
        ]
    }
}
