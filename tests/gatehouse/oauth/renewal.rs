//! An upstream's token runs out: one refresh, no call sent twice, and else a link to sign in again.

use futures_util::future::join_all;

use super::protected::{Protected, whoami};
use super::*;

async fn in_parallel(clients: &[&Mcp]) -> Vec<Reply> {
    join_all((0..20).map(|number| clients[number % clients.len()].call("crm__echo", json!({"n": number})))).await
}

#[tokio::test]
async fn parallel_calls_share_one_renewal_and_each_runs_once() {
    for (mode, era, grant_type, before) in [
        ("shared", Era::Legacy, "refresh_token", 0),
        ("shared", Era::Modern, "refresh_token", 0),
        ("client_credentials", Era::Modern, "client_credentials", 1),
    ] {
        let crm = Protected::start(era).await;
        let house = if mode == "shared" { crm.connected_house(mode).await.0 } else { crm.house(mode).await };
        let bot = house.agent("bot").await;
        bot.call("crm__echo", "{}").await.text();

        for round in 1..=2 {
            crm.expire_tokens();
            in_parallel(&[&bot]).await.iter().for_each(|reply| _ = reply.text());
            assert_eq!(crm.provider.times_asked(grant_type), before + round, "{mode}");
            assert_eq!(crm.fixture.calls().len(), 1 + 20 * round, "{mode}");
        }
        assert!(crm.provider.records().asked.iter().all(|form| form["resource"] == crm.url));
    }
}

#[tokio::test]
async fn replicas_share_one_renewal() {
    let crm = Protected::start(Era::Modern).await;
    let (house, _) = crm.connected_house("shared").await;
    let token = house.token("bot").await;
    let bot = house.mcp(&token, MODERN).await;
    if is_postgres() {
        let replica = TestHouse::builder().env("DATABASE_URL", &house.env["DATABASE_URL"]).start().await;
        let twin = replica.mcp(&token, MODERN).await;
        crm.expire_tokens();
        in_parallel(&[&bot, &twin]).await.iter().for_each(|reply| _ = reply.text());
    } else {
        // SQLite has no replicas, so this takes the lease as one would, and lets it run out.
        house.sql(&format!("UPDATE upstream_accounts SET renewal_ends_at = {}", i64::MAX)).await;
        crm.expire_tokens();
        let waiting = bot.start_call("crm__echo", "{}");
        until("the call is on record", async || !house.entries("tool.run").await.is_empty()).await;
        assert_eq!(crm.provider.times_asked("refresh_token"), 0);
        house.sql("UPDATE upstream_accounts SET renewal_ends_at = 0").await;
        waiting.await.unwrap().text();
    }
    assert_eq!(crm.provider.times_asked("refresh_token"), 1);
}

#[tokio::test]
async fn a_token_that_says_when_it_expires_is_renewed_before_it_is_refused() {
    let crm = Protected::start(Era::Modern).await;
    crm.provider.records().expires_in = Some(1);
    let (house, _) = crm.connected_house("shared").await;
    let bot = house.agent("bot").await;

    until("the token is renewed", async || {
        whoami(&bot).await == "team" && crm.provider.times_asked("refresh_token") > 0
    })
    .await;
}

#[tokio::test]
async fn a_refused_refresh_asks_to_sign_in_again_and_an_outage_does_not() {
    let crm = Protected::start(Era::Legacy).await;
    let (house, admin) = crm.connected_house("shared").await;
    let bot = house.agent("bot").await;

    crm.expire_tokens();
    crm.provider.records().is_down = true;
    assert_lacks(bot.call("crm__echo", "{}").await.refused("upstream_unavailable"), "sign in again");
    crm.provider.records().is_down = false;
    assert_eq!(whoami(&bot).await, "team");

    crm.expire_tokens();
    crm.provider.records().refresh_tokens.clear();
    let link = format!("sign in again at {}/linked?org={}", house.url, house.admin().id_of("/orgs", "default").await);
    for reply in in_parallel(&[&bot]).await {
        assert_contains(reply.refused("upstream_unavailable"), &link);
        assert_contains(&reply.body, "The call did not run");
    }
    assert_eq!((crm.provider.times_asked("refresh_token"), crm.fixture.calls().len()), (2, 1));
    assert_contains(&admin.open("/linked").await.body, "Sign in again");

    crm.connect(&house, &admin, "second", true).await;
    assert_eq!(whoami(&bot).await, "second");
}

#[tokio::test]
async fn a_401_that_may_follow_the_work_is_never_sent_again() {
    let crm = Protected::start(Era::Modern).await;
    let house = crm.house("client_credentials").await;
    let bot = house.agent("bot").await;

    for (calls, tool) in ["crm__late_401", "crm__bare_401"].into_iter().enumerate() {
        assert_contains(bot.call(tool, "{}").await.refused("outcome_unknown"), "will not send it again");
        assert_eq!(crm.fixture.calls().len(), 2 * calls + 1);
        bot.call("crm__echo", "{}").await.text();
    }
}

#[tokio::test]
async fn a_wider_scope_is_asked_for_at_the_next_sign_in() {
    let crm = Protected::start(Era::Modern).await;
    let (house, admin) = crm.connected_house("shared").await;
    let bot = house.agent("bot").await;

    assert_contains(bot.call("crm__wide", "{}").await.refused("upstream_unavailable"), "wider scope (more)");
    assert_eq!(whoami(&bot).await, "team");
    assert_eq!(param(&crm.connect(&house, &admin, "team", true).await, "scope"), "basic more");
    bot.call("crm__wide", "{}").await.text();
}

#[tokio::test]
async fn no_token_is_shown_or_stored_in_the_clear_and_all_outlast_a_new_master_key() {
    const KEYS: [&str; 2] =
        ["b2xkLW9sZC1vbGQtb2xkLW9sZC1vbGQtb2xkLW9sZC0=", "bmV3LW5ldy1uZXctbmV3LW5ldy1uZXctbmV3LW5ldy0="];
    let crm = Protected::start(Era::Modern).await;
    let builder = TestHouse::builder().env("SECRETSTORE_FERNET_KEY", KEYS[0]);
    let mut house = builder.connection("crm", crm.spec("shared")).open_to_bot().start().await;
    let admin = Person::signed_in(&house, &house.admin()).await;
    crm.connect(&house, &admin, "team", true).await;
    let mut shown = admin.open("/linked").await.body;

    // The second answer quotes a token that was made during that very call.
    for _ in 0..2 {
        assert_eq!(house.agent("bot").await.call("crm__leak", "{}").await.text(), "Bearer [redacted]");
        crm.expire_tokens();
    }
    house.env.insert("SECRETSTORE_FERNET_KEY".into(), format!("{},{}", KEYS[1], KEYS[0]));
    house.restart().await;
    house.admin().post("/master-key/rotate", "{}").await.expect(200);
    house.env.insert("SECRETSTORE_FERNET_KEY".into(), KEYS[1].into());
    house.restart().await;
    assert_eq!(house.agent("bot").await.call("crm__leak", "{}").await.text(), "Bearer [redacted]");

    for path in ["/audit/export", "/export", "/connections"] {
        shown += &house.admin().get(path).await.body;
    }
    let stored: String = house.rows("SELECT sealed FROM upstream_accounts").await[0].try_get_by_index(0).unwrap();
    let all = [shown, stored, house.log()].concat();
    crm.provider.records().given.iter().for_each(|token| assert_lacks(&all, token));
}
