//! What the tests of plans share with the walk.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{TestHouse, until};

/// In hex, by RFC 2104, for a key of at most 64 bytes.
pub fn hmac_sha256(key: &str, message: &str) -> String {
    let padded = |pad: u8| key.bytes().chain(std::iter::repeat(0)).take(64).map(|byte| byte ^ pad).collect::<Vec<_>>();
    let inner = Sha256::new().chain_update(padded(0x36)).chain_update(message).finalize();
    hex::encode(Sha256::new().chain_update(padded(0x5c)).chain_update(inner).finalize())
}

impl TestHouse {
    /// Gives the plan's run once it has this status. It fails at once if the run ends in another.
    pub async fn until_run_is(&self, id: &str, status: &str) -> Value {
        let (admin, mut run) = (self.admin(), Value::Null);
        until(&format!("the run is {status}"), async || {
            run = admin.get(&format!("/plan-runs/{id}")).await.expect(200);
            let is_open = ["queued", "running", "awaiting_approval"].iter().any(|open| run["status"] == *open);
            assert!(is_open || run["status"] == status, "the run is {}, not {status}: {}", run["status"], run["error"]);
            run["status"] == status
        })
        .await;
        run
    }
}
