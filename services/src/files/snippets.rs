//! What to paste into each client's MCP file so that it calls through Gatehouse.

use serde_json::{Value, json};

/// Each client with its file, and the file's content. `program` is Gatehouse's, for a client that only starts commands.
pub fn client_snippets(origin: &str, token: &str, program: &str) -> [(&'static str, Value); 3] {
    let headers = json!({"Authorization": format!("Bearer {token}")});
    let remote = json!({"gatehouse": {"type": "http", "url": format!("{origin}/mcp"), "headers": headers}});
    let bridge = json!({"command": program, "args": ["stdio", "--url", origin], "env": {"GATEHOUSE_TOKEN": token}});
    [
        ("Claude Code (.mcp.json) and Cursor (.cursor/mcp.json)", json!({"mcpServers": remote})),
        ("VS Code (.vscode/mcp.json)", json!({"servers": remote})),
        ("Claude Desktop (claude_desktop_config.json)", json!({"mcpServers": {"gatehouse": bridge}})),
    ]
}
