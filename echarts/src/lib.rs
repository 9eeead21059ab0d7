//! [Apache ECharts](https://echarts.apache.org) (Apache-2.0), as the `charming` crate ships it.
//!
//! This crate depends on none of its siblings, so that `cargo metadata` can resolve it before they are published.

/// Carries the version, so that browsers may keep the file for good.
pub const FILE_NAME: &str = "echarts-5.5.1.min.js";

pub const SCRIPT: &str = include_str!(concat!(env!("OUT_DIR"), "/echarts.min.js"));
