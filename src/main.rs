//! The `gatehouse` binary. It holds the doors: each parses, calls `gatehouse-services`, and renders.

mod cli;
mod demo;
mod mcp;
mod oauth;
mod rest;
mod server;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main()
}
