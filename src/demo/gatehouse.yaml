# What each of the demo's organizations gets. `demo/mod.rs` supplies the variables.
connections:
  crm: {command: "${PROGRAM}", args: [demo-server, crm, --tenant, "${TENANT}"]}
  helpdesk: {command: "${PROGRAM}", args: [demo-server, helpdesk, --tenant, "${TENANT}", --tickets, "${TICKETS}"]}
  knowledge: {command: "${PROGRAM}", args: [demo-server, knowledge, --tenant, "${TENANT}"], labels: [untrusted]}
agents:
  support-bot: {monthly_budget_usd: 20}
policies:
  search:
    roles: [viewer, analyst, operator, admin]
    agents: [support-bot]
    allow: [search_knowledge, search_customers]
    allow_resources: [knowledge/*]
  customer-records:
    roles: [analyst, operator, admin]
    agents: [support-bot]
    allow: [get_customer_orders, get_support_tickets]
  tickets:
    roles: [operator, admin]
    agents: [support-bot]
    approve: [create_support_ticket]
  exports:
    roles: [operator, admin]
    rules:
      - {effect: approve, tool: export_customer_snapshot, approvers: [admin]}
