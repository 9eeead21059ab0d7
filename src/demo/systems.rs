//! The demo's three systems, with their tools and their made-up data.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum System {
    /// Customers and their orders
    Crm,
    /// Support tickets
    Helpdesk,
    /// Documents, one of them poisoned
    Knowledge,
}

#[derive(Deserialize)]
pub struct Data {
    customers: Vec<Value>,
    orders: Vec<Value>,
    tickets: Vec<Value>,
    pub documents: Vec<Value>,
    /// Where new tickets are kept.
    #[serde(skip)]
    file: Option<PathBuf>,
}

impl System {
    pub fn tools(self) -> Vec<Value> {
        let text = |most: u32| json!({"type": "string", "minLength": 1, "maxLength": most});
        let search = json!({"query": text(200), "limit": {"type": "integer", "minimum": 1, "maximum": 20}});
        let customer = json!({"customer_id": text(64)});
        let ticket = json!({
            "customer_id": text(64), "subject": text(200), "description": {"type": "string", "maxLength": 8000},
            "priority": {"type": "string", "enum": ["low", "normal", "high"]},
        });
        let tool = |name, description, properties: &Value, is_read| {
            let required: Vec<_> = ["query", "customer_id", "subject", "description"]
                .into_iter()
                .filter(|name| properties.get(name).is_some())
                .collect();
            json!({
                "name": name, "description": description,
                "inputSchema": {"type": "object", "properties": properties, "required": required, "additionalProperties": false},
                "annotations": {"readOnlyHint": is_read, "destructiveHint": false, "openWorldHint": false},
            })
        };
        match self {
            Self::Crm => vec![
                tool("search_customers", "Finds customers by name, email address or id.", &search, true),
                tool("get_customer_orders", "Lists a customer's orders.", &customer, true),
                tool("export_customer_snapshot", "Exports all that the CRM holds of a customer.", &customer, false),
            ],
            Self::Helpdesk => vec![
                tool("get_support_tickets", "Lists a customer's support tickets.", &customer, true),
                tool("create_support_ticket", "Opens a support ticket.", &ticket, false),
            ],
            Self::Knowledge => {
                vec![tool("search_knowledge", "Finds the documents that hold every word of the query.", &search, true)]
            }
        }
    }
}

impl Data {
    pub fn load(tenant: &str, file: Option<PathBuf>) -> Result<Self> {
        let mut tenants: std::collections::HashMap<String, Self> = serde_json::from_str(include_str!("data.json"))?;
        let mut data = tenants.remove(tenant).context("the demo's tenants are acme and globex")?;
        let kept = file.as_ref().and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
        data.tickets.extend(kept.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
        Ok(Self { file, ..data })
    }

    pub fn call(&mut self, tool: &str, arguments: &Value) -> Result<Value> {
        match tool {
            "search_customers" => return Ok(json!({"customers": search(&self.customers, arguments)})),
            "search_knowledge" => return Ok(json!({"documents": search(&self.documents, arguments)})),
            _ => {}
        }
        let id = arguments.get("customer_id");
        let customer = self
            .customers
            .iter()
            .find(|customer| customer.get("id") == id)
            .context("there is no customer with that id")?;
        let own = |rows: &[Value]| rows.iter().filter(|row| row.get("customer_id") == id).cloned().collect::<Vec<_>>();
        Ok(match tool {
            "get_customer_orders" => json!({"orders": own(&self.orders)}),
            "get_support_tickets" => json!({"tickets": own(&self.tickets)}),
            "export_customer_snapshot" => json!({"customer": customer, "orders": own(&self.orders)}),
            _ => json!({"ticket": self.open_ticket(arguments)?}),
        })
    }

    fn open_ticket(&mut self, arguments: &Value) -> Result<Value> {
        let ticket = json!({
            "id": format!("T-{}", self.tickets.len() + 1), "customer_id": arguments.get("customer_id"),
            "subject": arguments.get("subject"), "description": arguments.get("description"),
            "priority": arguments.get("priority").unwrap_or(&json!("normal")), "status": "open",
        });
        if let Some(file) = &self.file {
            writeln!(std::fs::File::options().create(true).append(true).open(file)?, "{ticket}")?;
        }
        self.tickets.push(ticket.clone());
        Ok(ticket)
    }
}

fn search<'a>(rows: &'a [Value], arguments: &Value) -> Vec<&'a Value> {
    let query = arguments.get("query").and_then(Value::as_str).unwrap_or_default().to_lowercase();
    let limit = arguments.get("limit").and_then(Value::as_u64).unwrap_or(5);
    let matches = |row: &&Value| query.split_whitespace().all(|word| row.to_string().to_lowercase().contains(word));
    rows.iter().filter(matches).take(limit as usize).collect()
}
