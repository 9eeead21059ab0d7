//! Tries every route as everyone. A new route needs a line in `routes.rs`.

use std::path::Path;

use sea_orm::{ConnectionTrait, DatabaseConnection, Statement};

use super::routes::{Attempt, Case, World, cases};
use super::*;

pub const RANKS: [&str; 5] = ["viewer", "analyst", "operator", "admin", "superuser"];
/// The admin of another organization.
pub const STRANGER: &str = "stranger";

#[tokio::test]
async fn every_route_has_a_case() {
    let house = TestHouse::empty().await;
    let document = house.anonymous().get("//openapi.json").await.expect(200);
    let cases = cases();

    let mut missing = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        let routes = operations.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase()));
        missing.extend(routes.filter(|route| cases.iter().all(|case| case.to_string() != *route)));
    }
    let mut undocumented = routes_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(undocumented.contains(&"GET /health".into()));
    let serves_no_data = |route: &str| route.ends_with("/{*rest}") || route.contains(" /assets/");
    let is_case_of = |case: &Case, route: &str| case.to_string() == route || format!("ANY {}", case.path) == route;
    undocumented.retain(|route| !serves_no_data(route) && !cases.iter().any(|case| is_case_of(case, route)));
    assert_eq!([missing, undocumented].concat(), [""; 0]);
}

#[tokio::test]
async fn every_route_admits_exactly_those_it_should_and_records_each_change() {
    let world = World::new().await;
    let (house, log) = (&world.house, world.house.database().await);
    let mut callers = vec![("nobody", house.anonymous()), ("superuser", house.admin())];
    let token = house.admin().post(&format!("/agents/{}/tokens", world.ids["agents"]), "{}").await.expect(201);
    callers.push(("agent", house.rest(&text(&token["token"]))));
    for role in &RANKS[..4] {
        callers.push((role, house.member(role).await));
    }
    let stranger = house.rest(&house.enrol("globex", "stranger@globex.test", "admin").await);
    callers.push((STRANGER, stranger.clone()));

    let mut faults = Vec::new();
    for case in cases() {
        let before = changes(&log, None).await;
        for (name, client) in &callers {
            let Some(refusal) = refusal(&case, name) else { continue };
            let reply = world.aim(&case, &world.home).by(client).await;
            if reply.status != refusal {
                faults.push(format!("{case} as {name}: {} for {refusal}, {:.200}", reply.status, reply.body));
            }
        }
        if case.path.contains("{org_id}") && names_an_object(&case) && case.who != "anyone" {
            let reply = world.aim(&case, &world.neighbour).by(&stranger).await;
            // An id in a body is a field at fault, just like one that does not exist.
            let is_unknown = reply.json["field"].as_str().is_some_and(|field| field.ends_with("_id"));
            if reply.status != 404 && (!is_unknown || case.path.contains("{id}")) {
                faults.push(format!("{case} under the stranger's own path: {} {:.200}", reply.status, reply.body));
            }
        }
        if changes(&log, None).await != before {
            faults.push(format!("{case} changed something while refusing"));
        }

        for (name, client) in callers.iter().filter(|(name, _)| refusal(&case, name).is_none()) {
            let (attempt, client) = match is_on_own_key(&case) {
                true => with_a_spare_key(&world, &case, client).await,
                false => (world.prepare(&case).await, client.clone()),
            };
            let before = changes(&log, case.entry).await;
            let reply = attempt.by(&client).await;
            if !(200..300).contains(&reply.status) {
                faults.push(format!("{case} as {name}: {} {:.200}", reply.status, reply.body));
            } else if (changes(&log, case.entry).await > before) != case.entry.is_some() {
                faults.push(format!("{case} as {name}: the audit entry should be {:?}", case.entry));
            }
            let mut home_ids = world.ids.values().chain([&world.home]);
            if *name == STRANGER && case.who != "anyone" && home_ids.any(|id| reply.body.contains(id)) {
                faults.push(format!("{case} shows the stranger another organization: {:.200}", reply.body));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn another_organizations_run_or_request_is_refused_as_an_unknown_one_is() {
    let world = World::new().await;
    let house = &world.house;
    let token = house.cli(&["agent", "token", "bot", "--org", "globex"]).await.ok();
    let key = house.enrol("globex", "stranger@globex.test", "admin").await;

    for stranger in [house.rest(&token), house.rest(&key)] {
        for (path, collection) in [("/runs", "runs"), ("/plan-runs", "plan-runs"), ("//v1/approvals", "approvals")] {
            let refusal =
                async |id: &str| stranger.get(&format!("{path}/{id}")).await.expect(404).to_string().replace(id, "ID");
            assert_eq!(refusal(&world.ids[collection]).await, refusal(NO_SUCH_ID).await);
        }
    }
}

/// The status with which this caller must be turned away, if any.
fn refusal(case: &Case, caller: &str) -> Option<u16> {
    let least = case.who.trim_end_matches(",agent");
    match caller {
        _ if case.who == "anyone" => None,
        "nobody" => Some(401),
        "agent" => (least == case.who).then_some(403),
        STRANGER if case.path.contains("{org_id}") || names_an_object(case) => Some(404),
        STRANGER => refusal(case, "admin"),
        role => (rank(role) < rank(least)).then_some(403),
    }
}

pub fn rank(name: &str) -> usize {
    RANKS.iter().position(|rank| *rank == name).unwrap()
}

fn names_an_object(case: &Case) -> bool {
    let in_path = case.path.contains("{id}") || case.path.contains("{env_id}");
    let in_body =
        ["$environments", "$connections", "$agents", "$policies", "$plans"].iter().any(|id| case.body.contains(id));
    (in_path || in_body) && !is_on_own_key(case)
}

fn is_on_own_key(case: &Case) -> bool {
    case.path.ends_with("/auth/logout") || case.path.ends_with("/auth/me/keys/{id}")
}

async fn with_a_spare_key(world: &World, case: &Case, client: &Rest) -> (Attempt, Rest) {
    let spare = client.post("/auth/me/keys", json!({"name": "spare"})).await.expect(201);
    let path = case.path.replace("{id}", &text(&spare["id"]));
    (
        Attempt { method: case.method.clone(), path, body: case.body.into(), signature: None },
        world.house.rest(&text(&spare["key"])),
    )
}

/// How many entries of this action all chains hold, or else of any change. Listing tools, the outcome of a
/// call and the steps of a plan are recorded in their own time.
pub async fn changes(log: &DatabaseConnection, action: Option<&str>) -> i64 {
    let wanted = action.map_or("action NOT LIKE 'tool.run.%'".into(), |action| format!("action = '{action}'"));
    let count =
        format!("SELECT COUNT(*) FROM audit_entries WHERE actor <> 'system' AND actor NOT LIKE 'step:%' AND {wanted}");
    let row = log.query_one_raw(Statement::from_string(log.get_database_backend(), count)).await.unwrap();
    row.unwrap().try_get_by_index(0).unwrap()
}

/// Axum cannot list its routes, so they are read from the source. The method is `ANY` where the call names none.
pub fn routes_in(source: &Path) -> Vec<String> {
    if source.is_dir() {
        return source.read_dir().unwrap().flat_map(|entry| routes_in(&entry.unwrap().path())).collect();
    }
    let mut routes = Vec::new();
    for call in std::fs::read_to_string(source).unwrap().split(".route(").skip(1) {
        let Some((path, rest)) = call.trim_start().strip_prefix('"').and_then(|call| call.split_once('"')) else {
            continue;
        };
        let mut depth = 1;
        let is_inside = |character: &char| {
            depth += i32::from(*character == '(') - i32::from(*character == ')');
            depth > 0
        };
        let handlers = rest.chars().take_while(is_inside).collect::<String>().to_uppercase();
        let mut methods = vec!["GET", "POST", "PUT", "PATCH", "DELETE"];
        methods.retain(|method| handlers.contains(&format!("{method}(")));
        methods.extend(methods.is_empty().then_some("ANY"));
        routes.extend(methods.iter().map(|method| format!("{method} {path}")));
    }
    routes
}
