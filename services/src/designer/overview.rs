//! Draws an organization: Gatehouse's own parts, and each environment's agents, plans, policies and tools.

use std::sync::Arc;

use super::graph::{Basis, COLUMNS};
use super::layout::OVERVIEW;
use super::rule_edges::{self, RuleEdges};
use super::{Edge, EdgeKind, Flag, Graph, Node, NodeKind, counted};
use crate::access::{Agent, Caller, LiveAgent, Right, Stage};
use crate::catalog::{Connection, ConnectionStatus, LiveConnection, LiveTool};
use crate::database::rows::environment;
use crate::ids::{EnvironmentId, OrganizationId};
use crate::plans::LivePlan;
use crate::policies::{BindingScope, LivePolicy};
use crate::resource::Resource;
use crate::snapshot::Snapshot;
use crate::{Gatehouse, Result};

/// In the order in which a call meets them.
const SYSTEM: [(&str, &str, &str, &str); 4] = [
    ("gate", "Gate", "Denies by default", "Identifies the caller, and decides each call by policy, limits and budget."),
    ("safeguards", "Safeguards", "Screening, flow control", "May flag, hold or block a call that policy allows."),
    ("approvals", "Approval queue", "Asks a person", "Holds a call until a person approves or rejects it."),
    ("audit", "Audit log", "Records every call", "A call leaves for its server only after its entry is stored."),
];
pub(super) const BUILT_IN: &str = "every call passes through Gatehouse's own parts, so their edges are fixed";
const AT_HOME: &str = "an agent or a plan stays in the environment in which it was made";
const UNBOUND: &str =
    "a policy that is bound to nobody covers every agent. Join an agent to it to narrow it, or turn it off";
const GRANTED: &str = "a plan's grants are part of its file. Open the plan to change them";

impl Gatehouse {
    pub async fn overview(&self, caller: &Caller, organization: OrganizationId) -> Result<Graph> {
        let snapshot = self.authorize(caller, organization, Right::ReadConfiguration).await?;
        let mut graph = draw(&snapshot);
        if caller.require(&snapshot, Right::Explain).is_ok() {
            rule_edges::mark_overruled(&mut graph, &snapshot);
        }
        self.lay_out(&mut graph, organization, OVERVIEW).await?;
        Ok(graph)
    }
}

/// With no positions.
pub(super) fn draw(snapshot: &Snapshot) -> Graph {
    let mut drawing = Drawing { snapshot, graph: Graph::default() };
    drawing.system();
    snapshot.environments.values().for_each(|environment| drawing.environment(environment));
    snapshot.agents.values().for_each(|agent| drawing.agent(agent));
    snapshot.latest_plans().for_each(|plan| drawing.plan(plan));
    let rule_edges = RuleEdges::new(snapshot);
    for policy in snapshot.policies.all.values() {
        let (edges, needs_card) = rule_edges.of(policy);
        drawing.graph.edges.extend(edges);
        if needs_card {
            drawing.policy(policy);
        }
    }
    snapshot.catalog.connections.values().for_each(|connection| drawing.connection(connection));
    drawing.graph
}

impl Snapshot {
    pub(super) fn node_key(&self, kind: NodeKind, environment: Option<EnvironmentId>, name: &str) -> String {
        kind.key(environment.map(|id| self.environment_name(id)), name)
    }

    pub(super) fn tool_key(&self, tool: &LiveTool) -> String {
        self.node_key(NodeKind::Tool, Some(tool.row.environment_id), &tool.full_name)
    }
}

struct Drawing<'a> {
    snapshot: &'a Snapshot,
    graph: Graph,
}

impl Drawing<'_> {
    fn system(&mut self) {
        for ((key, name, detail, job), column) in SYSTEM.into_iter().zip(COLUMNS) {
            let node = Node { name: name.into(), column, ..Node::new(NodeKind::System, None, key, detail) };
            if let Some(previous) = self.graph.nodes.last() {
                self.graph.edges.push(Edge::new(EdgeKind::Passes, &previous.key, &node.key, Basis::Fixed(BUILT_IN)));
            }
            let is_halted = key == "gate" && self.snapshot.halts.contains_key(&self.snapshot.id().0);
            self.graph.nodes.push(Node { flag: is_halted.then_some(Flag::Halted), ..node.with("Job", job) });
        }
    }

    fn environment(&mut self, row: &environment::Model) {
        let stage = match row.stage {
            Stage::Dev => "Development",
            Stage::Staging => "Staging",
            Stage::Prod => "Production",
        };
        let node = Node::new(NodeKind::Environment, None, &row.name, "Environment").with("Stage", stage);
        let gate = NodeKind::System.key(None, "gate");
        self.graph.edges.push(Edge::new(EdgeKind::Guards, &gate, &node.key, Basis::Fixed(BUILT_IN)));
        self.graph.nodes.push(Node { id: Some(row.id.0), environment: Some(row.name.clone()), ..node });
    }

    fn agent(&mut self, agent: &LiveAgent) {
        let agent = Agent::view(agent, self.snapshot);
        let detail = ["Agent".into(), agent.tags.join(", ")].join(" · ");
        let node =
            Node::new(NodeKind::Agent, Some(&agent.environment.name), &agent.name, detail.trim_end_matches(" · "))
                .with(
                    "Limits",
                    format!("{} calls a minute, {} at once", agent.calls_per_minute, agent.concurrent_calls),
                )
                .with(
                    "Budget",
                    agent.monthly_budget_usd.map(|dollars| format!("${dollars} a month")).unwrap_or_default(),
                )
                .with("Tags", agent.tags.join(", "));
        let flag = agent.halted.map(|_| Flag::Halted).or((!agent.enabled).then_some(Flag::Off));
        self.resident(Node { id: Some(agent.id.0), flag, ..node });
    }

    fn plan(&mut self, live: &Arc<LivePlan>) {
        let (LivePlan { row, plan, .. }, snapshot) = (&**live, self.snapshot);
        let detail = format!("Plan · {}", counted(plan.steps.len(), "step"));
        let node = Node::new(NodeKind::Plan, Some(snapshot.environment_name(row.environment_id)), &row.name, detail)
            .with("Version", plan.version.to_string())
            .with("Purpose", snapshot.catalog.redactor.text(plan.description.as_deref().unwrap_or_default()));
        for tool in snapshot.catalog.tools_in(row.environment_id) {
            let (server, name) = (&tool.connection.row.name, &tool.row.name);
            let grants =
                plan.steps.iter().filter_map(|step| step.grant_for(&row.pinned_tools, server, name, tool.class()).ok());
            let grants: Vec<_> = grants.collect();
            if !grants.is_empty() {
                let kind = if grants.iter().all(|it| it.needs_approval) { EdgeKind::Approve } else { EdgeKind::Allow };
                let edge = Edge::new(kind, &node.key, &snapshot.tool_key(tool), Basis::Fixed(GRANTED));
                self.graph.edges.push(Edge { rules: grants.iter().map(|it| it.label.to_string()).collect(), ..edge });
            }
        }
        self.resident(Node { id: Some(row.id.0), ..node });
    }

    fn resident(&mut self, node: Node) {
        let home = NodeKind::Environment.key(None, node.environment.as_deref().unwrap_or_default());
        self.graph.edges.push(Edge::new(EdgeKind::Contains, &home, &node.key, Basis::Fixed(AT_HOME)));
        self.graph.nodes.push(node);
    }

    fn policy(&mut self, LivePolicy { row, rules, bindings, .. }: &LivePolicy) {
        let snapshot = self.snapshot;
        let environment = row.environment_id.map(|id| snapshot.environment_name(id));
        let detail = format!(
            "{} · {}",
            if environment.is_some() { "Policy" } else { "Org policy" },
            counted(rules.len(), "rule")
        );
        let node = Node::new(NodeKind::Policy, environment, &row.name, detail);
        let everyone_in = |wanted: Option<EnvironmentId>, basis: Basis| {
            let covered = snapshot
                .environments
                .values()
                .filter(|it| [wanted, row.environment_id].iter().flatten().all(|id| *id == it.id));
            let edge = |it: &environment::Model| {
                Edge::new(EdgeKind::Covers, &NodeKind::Environment.key(None, &it.name), &node.key, basis.clone())
            };
            covered.map(edge).collect::<Vec<_>>()
        };
        let (edges, mut others) = (&mut self.graph.edges, Vec::new());
        if bindings.is_empty() && row.enabled {
            edges.extend(everyone_in(None, Basis::Fixed(UNBOUND)));
        }
        for binding in bindings {
            let basis = Basis::Binding(binding.id);
            match binding.scope.0 {
                BindingScope::Agent(id) => edges.extend(snapshot.agents.get(&id).map(|agent| {
                    let agent = snapshot.node_key(NodeKind::Agent, Some(agent.row.environment_id), &agent.row.name);
                    Edge::new(EdgeKind::Bound, &agent, &node.key, basis)
                })),
                BindingScope::Organization => edges.extend(everyone_in(None, basis)),
                BindingScope::Environment(id) => edges.extend(everyone_in(Some(id), basis)),
                BindingScope::Role(role) => others.push(format!("the role {role}")),
                BindingScope::User(id) => {
                    others
                        .extend(snapshot.members.values().find(|it| it.user.id == id).map(|it| it.user.email.clone()));
                }
                BindingScope::Tool(id) => {
                    others.extend(
                        snapshot.catalog.tools.get(&id).map(|tool| format!("any agent that calls {}", tool.full_name)),
                    );
                }
            }
        }
        let lines: Vec<_> = rules.iter().filter_map(|rule| rule_edges::describe_any(rule.action, &rule.spec)).collect();
        let node = node
            .with("Purpose", &row.description)
            .with("Rules", lines.join("\n"))
            .with("Also covers", others.join(", "));
        self.graph.nodes.push(Node { id: Some(row.id.0), flag: (!row.enabled).then_some(Flag::Off), ..node });
    }

    fn connection(&mut self, live: &Arc<LiveConnection>) {
        let connection = Connection::view(live, self.snapshot);
        let rows: Vec<_> = self.snapshot.catalog.tools_of(&live.row).map(|tool| self.tool(tool)).collect();
        let flag = match connection.status {
            _ if connection.halted.is_some() => Some(Flag::Halted),
            _ if !connection.enabled => Some(Flag::Off),
            ConnectionStatus::Fail => Some(Flag::Failing),
            _ => None,
        };
        let detail = format!("Connection · {}", counted(rows.len(), "tool"));
        let node = Node::new(NodeKind::Connection, Some(&connection.environment.name), &connection.name, detail)
            .with("Transport", if connection.command.is_some() { "stdio" } else { "HTTP" })
            .with("Problem", connection.problem.unwrap_or_default());
        self.graph.nodes.push(Node { id: Some(connection.id.0), flag, rows, ..node });
    }

    fn tool(&self, tool: &LiveTool) -> Node {
        let environment = tool.row.environment_id;
        let screening = self.snapshot.safeguards(environment).screening.descriptions;
        // A connection's own fault is on its card.
        let problem = tool.upstream(screening).err().filter(|_| tool.connection.upstream.is_ok());
        let flag =
            problem.as_ref().map(|_| if tool.held_version(screening).is_some() { Flag::Held } else { Flag::Off });
        let node = Node::new(
            NodeKind::Tool,
            Some(self.snapshot.environment_name(environment)),
            &tool.full_name,
            tool.class().to_string(),
        )
        .with("Connection", &tool.connection.row.name)
        .with("Class", tool.class().to_string())
        .with("Clients see", &tool.row.exposed_name)
        .with("Problem", problem.unwrap_or_default());
        Node { id: Some(tool.row.id.0), name: tool.row.name.clone(), flag, ..node }
    }
}
