//! Kill switches.

use super::*;

#[tokio::test]
async fn each_switch_stops_the_next_call_of_what_it_names_and_no_apply_clears_it() {
    let (crm, wiki) = (Fixture::http().await, Fixture::http().await);
    let config = "agents: {bot: {}, other: {}}\npolicies: {open: {allow: ['*']}}";
    let house = TestHouse::builder().upstream("crm", &crm).upstream("wiki", &wiki).config(config).start().await;
    let (bot, other) = (house.agent("bot").await, house.agent("other").await);
    let halted = async || {
        let mut halted = Vec::new();
        for (agent, tool) in [(&bot, "crm__echo"), (&bot, "wiki__echo"), (&other, "crm__echo")] {
            let sent = crm.calls().len() + wiki.calls().len();
            let reply = agent.call(tool, "{}").await;
            let is_halted = crm.calls().len() + wiki.calls().len() == sent;
            if is_halted {
                assert_lacks(reply.refused("halted"), "under investigation");
            }
            halted.push(is_halted);
        }
        halted
    };

    for (switch, expected) in [
        (&["agent", "bot"][..], [true, true, false]),
        (&["connection", "crm"], [true, false, true]),
        (&["organization"], [true, true, true]),
    ] {
        house.cli(&[&["halt", "--reason", "under investigation"], switch].concat()).await.ok();
        assert_eq!(halted().await, expected, "{switch:?}");
        house.cli(&["apply", "start.yaml", "--prune"]).await.ok();
        assert_eq!(halted().await, expected, "{switch:?}");
        house.cli(&[&["resume"], switch].concat()).await.ok();
        assert_eq!(halted().await, [false; 3]);
        let entries = house.admin().list(&format!("/audit?action={}.halt", switch[0])).await;
        assert_contains(&entries[0]["details"].to_string(), "under investigation");
    }
}

#[tokio::test]
async fn an_operator_halts_only_an_admin_resumes_and_an_approval_is_no_way_round() {
    let crm = Fixture::http().await;
    let mut house = asking(without_holding(), &crm).await;
    let id = house.agent("bot").await.call("crm__echo", "{}").await.request_id();
    house.approve(&id).await;

    let path = format!("/agents/{}", house.admin().id_of("/agents", "bot").await);
    house.rest(&house.key("analyst").await).post(&format!("{path}/halt"), "{}").await.expect(403);
    let operator = house.rest(&house.key("operator").await);
    assert_eq!(operator.post(&format!("{path}/halt"), "{}").await.expect(200)["by"], "key:operator");
    operator.post(&format!("{path}/resume"), "{}").await.expect(403);

    house.restart().await;
    assert!(house.agent("bot").await.tools().await.is_empty());
    assert_eq!(house.admin().act_on(&id, "execute").await.expect(400)["code"], "halted");
    assert!(crm.calls().is_empty());
}
