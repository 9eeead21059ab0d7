# Try it:  CRM_TOKEN=... gatehouse apply examples/gatehouse.yaml --dry-run
# docs/configuration.md describes every key.

connections:
  files:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem", /srv/work]
  crm:
    url: ${CRM_URL:-http://127.0.0.1:9000/mcp}
    headers:
      Authorization: Bearer ${CRM_TOKEN} # goes into the secret store
    timeout_seconds: 10
    tools:
      refund: {class: destructive}

agents:
  writer: {calls_per_minute: 120, concurrent_calls: 8}

policies:
  writer-rules:
    description: Reads freely, writes to one folder, and asks before a refund.
    agents: [writer]
    allow: ["files/read_*", "files/list_*", "crm/*"]
    approve: [crm/refund]
    deny: ["*_delete_all"]
    rules:
      - {effect: allow, tool: files/write_file, args: {path: {under: /srv/work/out}}}
      - {effect: deny, tool: crm/refund, when: "args.amount > 500"}
