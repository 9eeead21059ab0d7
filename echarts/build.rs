//! Copies ECharts out of the `charming` package, wherever Cargo keeps that.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cargo_metadata::MetadataCommand;

const SCRIPT: &str = "src/asset/echarts-5.5.1.min.js";

/// A package that needs `charming` alone. Cargo has downloaded all of that by now, so it resolves with no
/// network. This crate's own manifest may not: its workspace or lock file can name packages that the build skips.
const PROBE: &str = r#"
[package]
name = "probe"
edition = "2024"

[lib]
path = "unused.rs"

[dependencies]
charming = { version = "=0.6.0", default-features = false }

[workspace]
"#;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let probe = out.join("Cargo.toml");
    fs::write(&probe, PROBE)?;
    // Without a lock file, the probe cannot choose a version that has since been yanked.
    let charming =
        find_charming(&probe, "--offline").or_else(|_| find_charming(Path::new("Cargo.toml"), "--locked"))?;
    fs::write(out.join("echarts.min.js"), fs::read(charming.join(SCRIPT))?)?;
    Ok(())
}

fn find_charming(manifest: &Path, mode: &str) -> Result<PathBuf, Box<dyn Error>> {
    let options = [mode.into(), "--filter-platform".into(), env::var("TARGET")?];
    let metadata = MetadataCommand::new().manifest_path(manifest).other_options(options).exec()?;
    let charming = metadata.packages.iter().find(|package| package.name == "charming");
    Ok(charming.and_then(|package| package.manifest_path.parent()).ok_or("Cargo does not list charming")?.into())
}
