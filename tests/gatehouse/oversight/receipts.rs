//! A decision's receipt verifies with no server.

use super::*;

#[tokio::test]
async fn a_receipt_verifies_offline_and_no_part_of_it_can_be_changed() {
    let crm = Fixture::http().await;
    let mut house = asking(without_holding(), &crm).await;
    let id = house.agent("bot").await.call("crm__echo", "{}").await.request_id();
    assert_contains(&house.cli(&["approvals", "receipt", &id]).await.error(), "nobody has decided");
    house.cli(&["approvals", "approve", &id, "-m", "Agreed with Zoë"]).await.ok();
    let receipt = house.cli(&["approvals", "receipt", &id]).await.json();
    let checkpoint = house.cli(&["audit", "checkpoint"]).await.json();
    assert_eq!(house.admin().list("/audit?action=approval.approve").await[0]["details"]["receipt"], receipt);
    house.stop().await;

    let statement = &receipt["statement"];
    let digest_of_no_arguments = "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a";
    assert_eq!([&statement["comment"], &statement["arguments_sha256"]], ["Agreed with Zoë", digest_of_no_arguments]);
    house.write("checkpoint.json", &checkpoint.to_string());
    let verify = async |receipt: &Value, trust: [&str; 2]| {
        house.write("receipt.json", &format!("{receipt:#}"));
        house.cli(&["approvals", "verify", "receipt.json", trust[0], trust[1]]).await
    };
    let by_checkpoint = ["--checkpoint", "checkpoint.json"];
    assert_contains(&verify(&receipt, by_checkpoint).await.ok(), "approved crm/echo for agent:bot");
    verify(&receipt, ["--key", &string(&checkpoint["public_key"])]).await.ok();

    let another_key = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
    assert_contains(&verify(&receipt, ["--key", another_key]).await.error(), "NOT valid");
    for field in statement.as_object().unwrap().keys() {
        let mut forged = receipt.clone();
        forged["statement"][field] = match field.as_str() {
            "decision" => "rejected".into(),
            "decided_at" => "2020-01-01T00:00:00Z".into(),
            _ => uuid::Uuid::now_v7().to_string().into(),
        };
        assert_contains(&verify(&forged, by_checkpoint).await.error(), "NOT valid");
    }
}
