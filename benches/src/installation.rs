//! The organizations, tools, agents and rules, made through the API. The first organization is the busy one.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use hyper::Method;
use rand::{Rng, RngExt};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::client::Client;
use crate::echo;
use crate::gateway::Gateway;

pub const DAYS: i64 = 100;
pub const PLAN: &str = "routine";
pub const PLAN_STEPS: u32 = 10;
pub const STDIO_CONNECTION: &str = "local";
pub const PRICED_CONNECTION: &str = "priced";
const TOOLS_PER_CONNECTION: usize = 50;

/// The busy organization has a fifth of the tools, and half of the rules and of the entries.
#[derive(Clone, Copy)]
pub struct Size {
    pub organizations: usize,
    pub tools: usize,
    pub rules: usize,
    pub entries: i64,
}

pub struct Installation {
    pub size: Size,
    pub organizations: Vec<Organization>,
    /// A service key of the busy organization.
    pub key: String,
    /// Of an agent there that has a budget.
    pub budgeted_token: String,
}

pub struct Organization {
    pub id: Uuid,
    pub name: String,
    pub environment: Uuid,
    pub agents: Vec<Agent>,
    /// As `connection/tool`.
    pub tools: Vec<String>,
}

pub struct Agent {
    pub id: Uuid,
    pub name: String,
    pub token: String,
}

impl Size {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "small" => Some(Self { organizations: 1, tools: 50, rules: 10, entries: 2000 }),
            "tenth" => Some(Self { organizations: 10, tools: 500, rules: 100, entries: 1_000_000 }),
            "large" => Some(Self { organizations: 100, tools: 5000, rules: 1000, entries: 10_000_000 }),
            _ => None,
        }
    }
}

/// Roughly by Zipf's law: the first few are picked most of the time.
pub fn popular<'a, T>(all: &'a [T], random: &mut impl Rng) -> &'a T {
    &all[((all.len() + 1) as f64).powf(random.random()) as usize - 1]
}

impl Installation {
    pub async fn configure(gateway: &Gateway, size: Size, upstream: SocketAddr) -> Result<Self> {
        let mut api = gateway.superuser().await?;
        let busy = document("default", size.tools / 5, size.rules / 2, upstream);
        let mut organizations = vec![Organization::apply(&mut api, busy).await?];
        let others = size.organizations - 1;
        for number in 0..others {
            let share = |total: usize| (total + number) / others;
            let document =
                document(&format!("tenant-{number}"), share(size.tools * 4 / 5), share(size.rules / 2), upstream);
            organizations.push(Organization::apply(&mut api, document).await?);
        }

        let stdio = json!({"command": std::env::current_exe()?, "args": [echo::STDIO_ARGUMENT]});
        let thrifty =
            json!({"calls_per_minute": 100_000_000, "concurrent_calls": 1000, "monthly_budget_usd": 1_000_000});
        let more = json!({
            "connections": {STDIO_CONNECTION: stdio, PRICED_CONNECTION: {"url": format!("http://{upstream}/1")}},
            "agents": {"asker": {}, "thrifty": thrifty},
            "policies": {"asker": {"agents": ["asker"], "approve": ["*"]}, "thrifty": {"agents": ["thrifty"], "allow": ["*"]}},
        });
        api.json(Method::POST, "/api/v1/apply", more).await?;
        let price = json!({"tool": format!("{PRICED_CONNECTION}/{}", echo::tool_name(0)), "cost_per_call": 0.001});
        api.json(Method::POST, "/api/v1/pricing", price).await?;
        api.json(Method::POST, "/api/v1/plans", json!({"source": plan()})).await?;
        // The history copies this run and this request.
        gateway.command(&["plan", "run", PLAN]).await?;
        let call = json!({"tool": organizations[0].tools[0], "agent": "asker", "input": {"query": "all"}});
        api.json(Method::POST, "/api/v1/runs/execute", call).await.err().context("the call did not wait")?;
        let waiting: Value = serde_json::from_str(&gateway.command(&["approvals", "list", "--json"]).await?)?;
        gateway.command(&["approvals", "reject", text(&waiting[0]["id"])?]).await?;
        let key = gateway.command(&["key", "add", "bench", "--role", "admin"]).await?;
        Ok(Self { size, organizations, key, budgeted_token: gateway.command(&["agent", "token", "thrifty"]).await? })
    }

    pub fn busy(&self) -> &Organization {
        &self.organizations[0]
    }

    /// The busy one half of the time.
    pub fn any_organization(&self, random: &mut impl Rng) -> usize {
        if self.organizations.len() == 1 || random.random() {
            0
        } else {
            random.random_range(1..self.organizations.len())
        }
    }
}

impl Organization {
    async fn apply(api: &mut Client, document: Value) -> Result<Self> {
        let applied = api.json(Method::POST, "/api/v1/apply", document).await?;
        let (id, environment) = (text(&applied["organization"]["id"])?, text(&applied["environment"]["id"])?);
        let mut list = async |kind| {
            let mut page =
                api.json(Method::GET, &format!("/api/v1/orgs/{id}/{kind}?page_size=1000"), Value::Null).await?;
            anyhow::Ok(serde_json::from_value::<Vec<Value>>(page["results"].take())?)
        };
        let name = |tool: &Value| Ok(format!("{}/{}", text(&tool["connection"]["name"])?, text(&tool["name"])?));
        let mut tools = list("tools").await?.iter().map(name).collect::<Result<Vec<_>>>()?;
        tools.sort();
        let mut agents = Vec::new();
        for agent in list("agents").await? {
            let tokens = format!("/api/v1/orgs/{id}/agents/{}/tokens", text(&agent["id"])?);
            let token = text(&api.json(Method::POST, &tokens, json!({})).await?["token"])?.into();
            agents.push(Agent { id: text(&agent["id"])?.parse()?, name: text(&agent["name"])?.into(), token });
        }
        let name = text(&applied["organization"]["name"])?.into();
        Ok(Self { id: id.parse()?, name, environment: environment.parse()?, agents, tools })
    }
}

/// Every agent may call every tool, within bounds. Each has a policy of ten rules, and one policy is for all.
fn document(organization: &str, tools: usize, rules: usize, upstream: SocketAddr) -> Value {
    let connections = tools.div_ceil(TOOLS_PER_CONNECTION);
    let connection = |number: usize| {
        let offered = TOOLS_PER_CONNECTION.min(tools - number * TOOLS_PER_CONNECTION);
        (format!("system{number}"), json!({"url": format!("http://{upstream}/{offered}")}))
    };
    let rule = |number: usize| {
        let (system, tool) = (format!("system{}", number % connections), echo::tool_name(number * 7));
        match number % 10 {
            0 => json!({"effect": "allow", "tool": "*", "args": {"limit": {"maximum": 500}}}),
            1 | 2 => {
                json!({"effect": "deny", "tool": format!("{system}/*"), "when": format!("args.limit > {}", 1000 + number)})
            }
            3 => json!({"effect": "deny", "tool": format!("*_purge_{number}")}),
            4 => json!({"effect": "deny", "tool": tool, "args": {"query": {"pattern": "^DROP "}}}),
            _ => json!({"effect": "approve", "tool": format!("{system}/{tool}"), "args": {"limit": {"minimum": 400}}}),
        }
    };
    let (mut agents, mut policies) = (Map::new(), Map::new());
    let numbers: Vec<_> = (0..rules).collect();
    for (agent, numbers) in numbers.chunks(10).enumerate() {
        let name = format!("agent{agent}");
        agents.insert(name.clone(), json!({"calls_per_minute": 100_000_000, "concurrent_calls": 1000}));
        policies.insert(
            name.clone(),
            json!({"agents": [name], "rules": numbers.iter().copied().map(rule).collect::<Vec<_>>()}),
        );
    }
    policies.insert("everyone".into(), json!({"deny": ["*_delete_all"]}));
    let connections: Map<_, _> = (0..connections).map(connection).collect();
    json!({"organization": organization, "connections": connections, "agents": agents, "policies": policies})
}

/// Each step asks its scripted model twice, and calls one tool.
fn plan() -> String {
    let tool = echo::tool_name(0);
    let step = |number| {
        let call = json!({"server": "system0", "tool": tool, "args": {"query": format!("part {number}"), "limit": 5}});
        json!({
            "id": format!("step{number}"), "provider": "simulated", "model": "scripted", "instructions": "Look it up.",
            "tools": [{"server": "system0", "tool": tool, "allowAdditionalArgs": true}],
            "simulation": {"responses": [{"toolCalls": [call]}, {"text": "Done."}]},
        })
    };
    let heading = json!({
        "apiVersion": "openagentix.io/v1alpha1", "kind": "AgentPipeline", "name": PLAN, "version": "1.0.0", "owner": "bench",
        "agents": (0..PLAN_STEPS).map(step).collect::<Vec<_>>(),
    });
    format!("---\n{heading:#}\n---\n")
}

pub fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("{value} is no text"))
}
