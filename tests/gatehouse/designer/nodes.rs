//! Adding and removing nodes, and what the graph shows.

use super::*;

#[tokio::test]
async fn a_whole_session_can_be_undone_and_redone() {
    let (house, mut designer) = house_with("").await;
    let (untouched, mut stack) = (exported(&house).await, Vec::new());
    let (newcomer, policy) = ("agent:dev/newcomer", "policy:dev/shared");
    for fields in [
        [("do", "add"), ("kind", "environment"), ("name", "prod")],
        [("do", "add"), ("kind", "agent"), ("name", "newcomer")],
        [("do", "add"), ("kind", "policy"), ("name", "shared")],
        [("do", "join"), ("from", policy), ("to", ECHO)],
        [("do", "join"), ("from", policy), ("to", "tool:dev/crm/hold")],
        [("do", "join"), ("from", newcomer), ("to", policy)],
        [("do", "part"), ("edge", &format!("allow {policy} > {ECHO}")), ("", "")],
    ] {
        let review = designer.post(&[&fields[..], &[("environment", "dev")]].concat()).await;
        stack.push(designer.apply(review).await);
        // A new policy covers nobody, whatever is drawn from it.
        assert!(house.agent("bot").await.tools().await.is_empty());
    }
    let finished = exported(&house).await;

    for (expected, environments) in [(untouched, 1), (finished, 2)] {
        for done in std::mem::take(&mut stack).into_iter().rev() {
            stack.push(designer.undo(done).await);
        }
        assert_eq!(exported(&house).await, expected);
        assert_eq!(house.admin().list("/environments").await.len(), environments);
    }
    assert_eq!(house.agent("newcomer").await.tools().await, ["crm__hold"]);
}

#[tokio::test]
async fn only_what_an_undo_can_bring_back_is_removed() {
    let policies =
        "policies: {cap: {agents: [bot], roles: [admin], rules: [{effect: allow, tool: echo, when: 'args.n < 5'}]}}";
    let (house, mut designer) = house_with(policies).await;
    let untouched = exported(&house).await;
    house.token("other").await;

    designer.remove("agent:dev/other").await.refuses("would lose its tokens");
    designer.remove("environment:dev").await.refuses("only environment");
    designer.remove(CRM).await.refuses("its own page");
    designer.post(&[("do", "add"), ("kind", "agent"), ("name", "bot")]).await.refuses("Another agent is called");

    let review = designer.remove("policy:dev/cap").await;
    review.says("bot calls crm/echo Depends → Denied").says("bound to users or roles");
    let done = designer.apply(review).await;
    designer.undo(done).await;
    assert_eq!(exported(&house).await, untouched);
}

#[tokio::test]
async fn a_wildcard_is_one_edge_and_filters_take_nodes_out() {
    let (house, designer) = house_with("policies: {open: {agents: [bot], allow: ['*']}}").await;
    house.apply("{environment: prod, agents: {far: {}}}").await;
    let keys = async |query: &str| -> Vec<String> {
        let graph = designer.json(&format!("only=json&{query}")).await;
        graph["nodes"].as_array().unwrap().iter().map(|node| node["key"].as_str().unwrap().into()).collect()
    };

    assert_eq!(
        designer.edges().await,
        [format!("allow policy:dev/open > {CRM}"), format!("bound {BOT} > policy:dev/open")]
    );
    assert_eq!(keys("within=prod&hide=system").await, ["environment:prod", "agent:prod/far"]);
    assert_eq!(keys("hide=system,environment,agent,policy").await, [CRM]);
    assert_eq!(designer.http.get("//designer?hide=nonsense").await.status, 400);
}
