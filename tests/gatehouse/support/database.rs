//! A gateway's database, reached behind its back.

use sea_orm::{ConnectOptions, ConnectionTrait, Database, DatabaseConnection, QueryResult, Statement};
use url::Url;

use super::TestHouse;

fn server() -> Option<String> {
    std::env::var("GATEHOUSE_TEST_POSTGRES").ok().filter(|url| !url.is_empty())
}

pub fn is_postgres() -> bool {
    server().is_some()
}

/// A fresh database, which is dropped with this value.
pub struct Postgres {
    server: String,
    name: String,
}

impl Postgres {
    pub async fn create() -> Option<Self> {
        let this = Self { server: server()?, name: format!("gatehouse_test_{}", uuid::Uuid::now_v7().simple()) };
        execute(&this.server, &format!("CREATE DATABASE {}", this.name)).await;
        Some(this)
    }

    pub fn url(&self) -> String {
        let mut url = Url::parse(&self.server).unwrap();
        url.set_path(&self.name);
        url.into()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let (server, sql) = (self.server.clone(), format!("DROP DATABASE {} WITH (FORCE)", self.name));
        // The test's own runtime cannot be blocked on from within.
        _ = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(execute(&server, &sql));
        })
        .join();
    }
}

impl TestHouse {
    pub async fn database(&self) -> DatabaseConnection {
        connect(&self.database_url()).await
    }

    /// Runs one or more statements.
    pub async fn sql(&self, sql: &str) {
        execute(&self.database_url(), sql).await;
    }

    pub async fn rows(&self, sql: &str) -> Vec<QueryResult> {
        let database = self.database().await;
        let rows = database.query_all_raw(Statement::from_string(database.get_database_backend(), sql)).await.unwrap();
        database.close().await.unwrap();
        rows
    }

    /// Makes every insert into the audit log fail, until `mend_audit_log`.
    pub async fn break_audit_log(&self) {
        self.break_writes("INSERT ON audit_entries").await;
    }

    pub async fn mend_audit_log(&self) {
        self.mend_writes().await;
    }

    /// Makes writes such as `UPDATE ON agents` fail, until `mend_writes`.
    pub async fn break_writes(&self, which: &str) {
        self.sql(&if is_postgres() {
            format!(
                "CREATE FUNCTION broken() RETURNS trigger AS $$ BEGIN RAISE 'disk full'; END $$ LANGUAGE plpgsql;
                CREATE TRIGGER broken BEFORE {which} FOR EACH ROW EXECUTE FUNCTION broken()"
            )
        } else {
            format!("CREATE TRIGGER broken BEFORE {which} BEGIN SELECT RAISE(ABORT, 'disk full'); END")
        })
        .await;
    }

    pub async fn mend_writes(&self) {
        self.sql(if is_postgres() { "DROP FUNCTION broken CASCADE" } else { "DROP TRIGGER broken" }).await;
    }

    fn database_url(&self) -> String {
        let sqlite = || format!("sqlite://{}", self.data().join("gatehouse.db").display());
        self.postgres.as_ref().map_or_else(sqlite, Postgres::url)
    }
}

async fn connect(url: &str) -> DatabaseConnection {
    let mut options = ConnectOptions::new(url);
    options.max_connections(1).sqlx_logging(false);
    Database::connect(options).await.unwrap()
}

async fn execute(url: &str, sql: &str) {
    let database = connect(url).await;
    database.execute_unprepared(sql).await.unwrap();
    database.close().await.unwrap();
}
