//! Saved positions and groups, and arranging.

use serde_json::json;

use super::*;

async fn save(designer: &mut Designer, layout: Value) -> Answer {
    designer.post(&[("do", "layout"), ("layout", &layout.to_string())]).await
}

/// Each card's key, and its left, top, right and bottom.
fn boxes(graph: &Value, positions: &Value) -> Vec<(String, [i64; 4])> {
    let of = |node: &Value| {
        let (key, rows) = (node["key"].as_str().unwrap(), node["rows"].as_array().map_or(0, Vec::len) as i64);
        let [x, y] = ["x", "y"].map(|axis| positions[key][axis].as_i64().unwrap());
        (key.into(), [x, y, x + 200, y + 52 + rows * 28])
    };
    graph["nodes"].as_array().unwrap().iter().map(of).collect()
}

#[track_caller]
fn assert_apart(boxes: &[(String, [i64; 4])]) {
    for (place, (key, one)) in boxes.iter().enumerate() {
        for (other_key, other) in &boxes[..place] {
            let is_apart = one[2] <= other[0] || other[2] <= one[0] || one[3] <= other[1] || other[3] <= one[1];
            assert!(is_apart, "{key} at {one:?} covers {other_key} at {other:?}");
        }
    }
}

#[tokio::test]
async fn a_layout_outlasts_a_restart_and_a_new_name_and_makes_room_for_a_newcomer() {
    let (mut house, mut designer) = house_with("").await;
    let positions = designer.graph().await["positions"].clone();
    assert_eq!(save(&mut designer, json!({"positions": positions, "groups": []})).await.status, 204);
    let groups = json!([{"name": "Support", "members": [BOT, "agent:dev/unknown"]}]);
    save(&mut designer, json!({"positions": {BOT: {"x": -400, "y": 8}}, "groups": groups})).await;

    let bot = house.admin().id_of("/agents", "bot").await;
    house.admin().patch(&format!("/agents/{bot}"), json!({"name": "renamed"})).await.expect(200);
    house.apply("agents: {third: {}, fourth: {}}").await;
    house.restart().await;

    let graph = Designer::open(&house).await.graph().await;
    assert_eq!(graph["positions"]["agent:dev/renamed"], json!({"x": -400, "y": 8}));
    assert_eq!(graph["positions"][CRM], positions[CRM]);
    assert_eq!(graph["groups"], json!([{"name": "Support", "members": ["agent:dev/renamed"]}]));
    assert_apart(&boxes(&graph, &graph["positions"]));
}

#[tokio::test]
async fn a_bad_layout_is_refused() {
    let (_house, mut designer) = house_with("").await;
    for (layout, why) in [
        (json!({"positions": {BOT: {"x": i32::MIN, "y": 0}}, "groups": []}), "from the origin"),
        (json!({"positions": {}, "groups": [{"name": "", "members": [BOT]}]}), "name has 1 to"),
        (json!([]), "not JSON"),
    ] {
        assert_eq!(save(&mut designer, layout).await.says(why).status, 400);
    }
}

#[tokio::test]
async fn three_hundred_nodes_are_arranged_apart_with_each_group_by_itself() {
    let (house, mut designer) = house_with("").await;
    let agents: Value = (0..150).map(|number| (format!("a{number}"), json!({}))).collect();
    let policy = |number: usize| {
        let (first, second) = (format!("a{number}"), format!("a{}", number * 7 % 150));
        (format!("p{number}"), json!({"agents": [first, second], "allow": [(["echo", "hold", "*"][number % 3])]}))
    };
    house.apply(&json!({"agents": agents, "policies": (0..150).map(policy).collect::<Value>()}).to_string()).await;
    let members = ["agent:dev/a3", "agent:dev/a140", "policy:dev/p77"];
    save(&mut designer, json!({"positions": {}, "groups": [{"name": "Apart", "members": members}]})).await;

    let boxes = boxes(&designer.graph().await, &designer.json("only=arranged").await);
    assert!(boxes.len() > 300);
    assert_apart(&boxes);
    let (inside, outside): (Vec<_>, Vec<_>) = boxes.iter().partition(|(key, _)| members.contains(&key.as_str()));
    let (top, bottom) =
        (inside.iter().map(|it| it.1[1]).min().unwrap(), inside.iter().map(|it| it.1[3]).max().unwrap());
    assert!(outside.iter().all(|(_, it)| it[3] < top || bottom < it[1]));
}
