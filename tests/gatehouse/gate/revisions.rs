//! Clients and upstreams of every revision meet at one endpoint.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_client_of_any_revision_reaches_an_upstream_of_either_era() {
    let upstreams = Fixture::of_every_kind().await;
    let house = TestHouse::builder().upstreams(&upstreams).open_to_bot().start().await;
    let token = house.token("bot").await;

    for revision in REVISIONS {
        let client = house.mcp(&token, revision).await;
        assert_eq!(client.tools().await.len(), 2 * upstreams.len());
        for (name, _) in &upstreams {
            let reply = client.call(&format!("{name}__echo"), r#"{"n":1}"#).await;
            assert_eq!(reply.text(), r#"{"n":1}"#);
            let result_type = reply.result().get("resultType").and_then(Value::as_str);
            assert_eq!(result_type, (revision == MODERN).then_some("complete"), "{revision} to {name}");
        }
    }
    for (name, upstream) in &upstreams {
        assert_eq!(upstream.calls().len(), REVISIONS.len());
        let protocol = if upstream.era == Era::Modern { MODERN } else { LEGACY };
        assert_eq!(house.admin().named("/connections", name).await["protocol"], json!(protocol));
    }
}
