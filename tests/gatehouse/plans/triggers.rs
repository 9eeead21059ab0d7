//! Webhooks and the clock.

use futures_util::future::join_all;

use super::*;

fn triggered_by(trigger: Value) -> String {
    plan(json!({"triggers": [trigger]}), &[step("tell", &[], &[says("{{input}}")])])
}

async fn listening() -> (TestHouse, Value) {
    let house = TestHouse::empty().await;
    let hook = publish(&house, &triggered_by(json!({"type": "webhook", "source": "shop"}))).await["hooks"][0].take();
    (house, hook)
}

#[tokio::test]
async fn a_repeated_delivery_runs_once() {
    let (mut house, hook) = listening().await;
    let order = json!({"order": 1});
    let copies = join_all((0..8).map(|age| deliver(&house, &hook, "one", &order, age))).await;
    let copies: Vec<_> = copies.into_iter().map(|copy| copy.expect(200)).collect();
    assert_eq!(copies.iter().filter(|copy| copy["duplicate"] == false).count(), 1);
    assert!(copies.iter().all(|copy| copy["runs"] == copies[0]["runs"]));
    assert_eq!(
        house.until_run_is(&string(&copies[0]["runs"][0]), "succeeded").await["outputs"]["tell"],
        order.to_string()
    );

    house.restart().await;
    assert_eq!(deliver(&house, &hook, "one", &order, 0).await.expect(200)["duplicate"], true);
    assert_eq!(deliver(&house, &hook, "two", &order, 200).await.expect(200)["duplicate"], false);
    assert_eq!(house.admin().list("/plan-runs").await.len(), 2);
}

#[tokio::test]
async fn a_replay_under_another_id_is_known_by_its_signature() {
    let (house, hook) = listening().await;
    let signature = format!("sha256={}", hmac_sha256(&string(&hook["secret"]), "{}"));
    for (delivery, is_duplicate) in [("a", false), ("b", true)] {
        let github =
            house.anonymous().with_header("x-hub-signature-256", &signature).with_header("x-github-delivery", delivery);
        assert_eq!(github.post(&path_of(&hook), "{}").await.expect(200)["duplicate"], is_duplicate);
    }
}

#[tokio::test]
async fn only_a_fresh_signature_by_the_current_secret_starts_a_run() {
    let (house, hook) = listening().await;
    let (admin, body) = (house.admin(), json!({}));
    admin.post(&path_of(&hook), &body).await.expect(401);
    deliver(&house, &with(hook.clone(), json!({"secret": "a guess"})), "a", &body, 0).await.expect(401);
    assert_contains(&deliver(&house, &hook, "b", &body, 600).await.body, "within five minutes");

    let version = admin.id_of("/plans", "job").await;
    let renewed = admin.post(&format!("/plans/{version}/hooks"), "{}").await.expect(200)["hooks"][0].take();
    deliver(&house, &hook, "c", &body, 0).await.expect(401);
    assert!(admin.list("/plan-runs").await.is_empty());
    deliver(&house, &renewed, "d", &body, 0).await.expect(200);
    assert_lacks(&admin.get("/audit/export").await.body, &string(&renewed["secret"]));

    publish(&house, &plan(json!({"version": "2.0.0"}), &[step("tell", &[], &[says("Retired.")])])).await;
    assert_contains(
        &deliver(&house, &renewed, "e", &json!([]), 0).await.body,
        "no plan's latest version listens to shop",
    );
}

#[tokio::test]
async fn a_tick_that_passed_during_a_restart_runs_once() {
    let mut house = TestHouse::empty().await;
    let tick = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() / 60 * 60 - 600).unwrap();
    let local = jiff::tz::Offset::constant(9).to_datetime(tick);
    let schedule = format!("{} {} * * *", local.minute(), local.hour());
    publish(&house, &triggered_by(json!({"type": "cron", "schedule": schedule, "timezone": "Asia/Tokyo"}))).await;
    house.sql("UPDATE plan_versions SET created_at = 0").await;

    for starts in 1..=2 {
        house.restart().await;
        // The clock is looked at before any run is taken up.
        let by_hand = house.admin().post("/plan-runs", json!({"plan": "job"})).await.expect(201);
        house.until_run_is(&string(&by_hand["id"]), "succeeded").await;
        let runs = house.admin().list("/plan-runs").await;
        assert_eq!(runs.len(), starts + 1);
        let scheduled = runs.iter().find(|run| run["started_by"] == "cron").unwrap();
        let run = house.until_run_is(&string(&scheduled["id"]), "succeeded").await;
        assert_eq!(run["outputs"]["tell"], json!({"scheduled_for": tick.to_string()}).to_string());
    }
}

#[tokio::test]
async fn a_cloud_event_is_known_by_its_source_and_its_id() {
    let (house, hook) = listening().await;
    for (source, data, is_duplicate) in [("/eu", 1, false), ("/us", 2, false), ("/us", 3, true)] {
        let event = json!({"specversion": "1.0", "id": "1", "source": source, "type": "order", "data": data});
        let signature = format!("sha256={}", hmac_sha256(&string(&hook["secret"]), &event.to_string()));
        let sender = house.anonymous().with_header("x-hub-signature-256", &signature);
        assert_eq!(sender.post(&path_of(&hook), event).await.expect(200)["duplicate"], is_duplicate);
    }
}

#[tokio::test]
async fn a_publisher_is_behind_a_triggered_run_whoever_they_claimed_to_be() {
    let crm = Fixture::http().await;
    let rules = "policies: {rules: {rules: [{effect: approve, tool: echo, independent: true}]}}";
    let house = TestHouse::builder().upstream("crm", &crm).config(rules).start().await;
    let source = plan(json!({"triggers": [{"type": "webhook", "source": "shop"}]}), &[asking_step("crm/echo")]);
    let claiming = house.admin().with_header("x-actor-id", "someone else");
    let hook = claiming.post("/plans", json!({"source": source})).await.expect(201)["hooks"][0].take();

    let run = string(&deliver(&house, &hook, "one", &json!({}), 0).await.expect(200)["runs"][0]);
    let waiting = house.until_run_is(&run, "awaiting_approval").await;
    assert_contains(&string(&decide(&house.admin(), &waiting, "approve").await.expect(403)["error"]), "independent");
}

#[tokio::test]
async fn a_hooks_secret_cannot_be_given_to_a_connection() {
    let (crm, (house, hook)) = (Fixture::http().await, listening().await);
    let id = path_of(&hook).replace("//v1/hooks/", "");
    let connection = json!({"name": "crm", "endpoint": crm.url(), "auth_method": "bearer", "secret_ref": id});
    assert_eq!(house.admin().post("/connections", connection).await.expect(400)["field"], "secret_ref");
}
