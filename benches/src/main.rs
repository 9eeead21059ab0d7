//! Builds a made-up installation of one size, and times each interface on it: on SQLite, and then, restored from a
//! backup, on the PostgreSQL that GATEHOUSE_TEST_POSTGRES names. Linux only.

mod calls;
mod client;
mod echo;
mod gateway;
mod history;
mod installation;
mod reading;
mod report;

use std::time::Instant;

use anyhow::{Context, Result};
use gateway::Gateway;
use installation::{Installation, Size};
use report::Report;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let asked = std::env::args().nth(1).unwrap_or_default();
    if asked == echo::STDIO_ARGUMENT {
        return echo::serve_stdio();
    }
    let size = Size::named(&asked).context("give a size: small, tenth or large")?;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (upstream, mut report) = (echo::serve_http().await?, Report::new(&asked));

    let mut gateway = Gateway::new(folder.path().join("sqlite"), Vec::new())?;
    gateway.start().await?;
    let installation = Installation::configure(&gateway, size, upstream).await?;
    gateway.stop().await?;
    history::write(&gateway.data, &installation)?;
    gateway.start().await?;
    report.begin("SQLite");
    report.seconds("Indexing and summing all history, once", gateway.until_idle().await?);
    let backup = folder.path().join("backup.db").display().to_string();
    let began = Instant::now();
    gateway.command(&["backup", &backup]).await?;
    report.seconds("`backup`", began.elapsed());
    gateway.stop().await?;
    measure(&mut gateway, &installation, &mut report).await?;
    gateway.stop().await?;

    if let Ok(url) = std::env::var("GATEHOUSE_TEST_POSTGRES") {
        let key = std::fs::read_to_string(gateway.data.join("master.key"))?.trim().into();
        std::fs::remove_dir_all(&gateway.data)?;
        let settings = vec![("DATABASE_URL", url), ("SECRETSTORE_FERNET_KEY", key)];
        let (mut gateway, began) = (Gateway::new(folder.path().join("postgres"), settings)?, Instant::now());
        gateway.command(&["restore", &backup]).await?;
        report.begin("PostgreSQL");
        report.seconds("`restore`", began.elapsed());
        std::fs::remove_file(backup)?;
        measure(&mut gateway, &installation, &mut report).await?;
        gateway.stop().await?;
    }
    println!("{report}");
    Ok(())
}

async fn measure(gateway: &mut Gateway, installation: &Installation, report: &mut Report) -> Result<()> {
    report.milliseconds("The first start", gateway.start().await?);
    gateway.until_idle().await?;
    gateway.stop().await?;
    report.milliseconds("Start until ready", gateway.start().await?);
    gateway.until_idle().await?;
    report.add("Memory when idle", format!("{} MB", gateway.megabytes("VmRSS")?));
    reading::time_pages(gateway, installation, report).await?;
    calls::time_single_requests(gateway, installation, report).await?;
    let peak = gateway.megabytes("VmHWM")?;
    let peak = peak.max(reading::time_commands(gateway, installation, report).await?);
    calls::time_throughput(gateway, installation, report).await?;
    report.add("Memory at the peak", format!("{} MB", peak.max(gateway.megabytes("VmHWM")?)));
    Ok(())
}
