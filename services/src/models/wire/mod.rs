//! Asks a model for its next turn, in its vendor's format. Knows nothing of plans, prices or the database.

mod anthropic;
mod chat;
mod openai;
mod reply;
mod responses;
mod retry;
mod schema;
#[cfg(test)]
mod tests;
mod transcript;
mod transport;

use std::time::Duration;

pub use reply::{Reply, Stop, TokenUsage, ToolCall};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use transcript::{ToolResult, Transcript};
use transport::{Failure, Transport};
use url::Url;

use crate::json::{self, Object};
use crate::upstream::Egress;

const MAX_ERROR_CHARACTERS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Anthropic,
    OpenaiResponses,
    OpenaiChat,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub api: Api,
    /// As the vendor's SDK takes it: without `/v1` for Anthropic, and with it for the others.
    pub base_url: Url,
    pub key: Option<SecretString>,
    pub egress: Egress,
    /// For each attempt.
    pub timeout: Duration,
}

/// What stays the same through a conversation.
#[derive(Clone, Copy, Debug)]
pub struct Prompt<'a> {
    pub model: &'a str,
    pub system: &'a str,
    pub tools: &'a [ToolOffer],
    /// The vendor may enforce a part of it or none, so state it in `system` and validate the answer.
    pub output_schema: Option<&'a Value>,
    pub max_tokens: u32,
    /// Left out for a model that takes none.
    pub temperature: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolOffer {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

/// The model's next turn, or a sentence that says why there is none.
pub async fn complete(endpoint: &Endpoint, prompt: &Prompt<'_>, transcript: &Transcript) -> Result<Reply, String> {
    ask(endpoint, prompt, transcript).await.map_err(|problem| endpoint.sentence(&problem))
}

/// An error completes "the model API at HOST ...", and may quote the key.
async fn ask(endpoint: &Endpoint, prompt: &Prompt<'_>, transcript: &Transcript) -> Result<Reply, String> {
    let transport = Transport::new(endpoint)?;
    let mut request = match endpoint.api {
        Api::Anthropic => anthropic::request(prompt, transcript),
        Api::OpenaiResponses => responses::request(prompt, transcript),
        Api::OpenaiChat => chat::request(prompt, transcript, &endpoint.base_url),
    };
    let answer = loop {
        match transport.post(request.to_json().into()).await {
            Ok(answer) => break answer,
            Err(failure) if give_way(&mut request, &failure) => {}
            Err(failure) => return Err(failure.problem),
        }
    };
    let body = Object::parse(&answer).ok_or("answered with something other than a JSON object; check its base URL")?;
    let reply = match endpoint.api {
        Api::Anthropic => anthropic::reply(&body),
        Api::OpenaiResponses => responses::reply(&body),
        Api::OpenaiChat => chat::reply(&body),
    };
    reply.map_err(|problem| match body.read::<Value>("error") {
        None | Some(Value::Null) => problem,
        Some(_) => format!("reported a failure: {}", transport::vendor_message(&answer)),
    })
}

/// Takes out a setting that the model turned down and the call can do without. A model's name does not tell
/// which settings it takes, and a rejected request costs nothing. Each change can be made only once.
fn give_way(request: &mut Object, failure: &Failure) -> bool {
    if failure.blames("temperature") && request.get("temperature").is_some() {
        request.remove("temperature");
        return true;
    }
    if failure.blames("'max_completion_tokens' instead")
        && let Some(limit) = request.read::<u32>("max_tokens")
    {
        request.remove("max_tokens");
        request.write("max_completion_tokens", &limit);
        return true;
    }
    let blames_format = ["format", "schema", "grammar"].iter().any(|word| failure.blames(word));
    let format = ["output_config", "text", "response_format"].into_iter().find(|field| request.get(field).is_some());
    format.filter(|_| blames_format).map(|field| request.remove(field)).is_some()
}

impl Endpoint {
    fn key(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty())
    }

    /// Hides the key before it shortens the text, so that a cut leaves no part of it.
    fn sentence(&self, problem: &str) -> String {
        let problem = self.key().map_or_else(|| problem.to_owned(), |key| problem.replace(key, "[redacted]"));
        let words = problem.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
        let problem: String = words.take(MAX_ERROR_CHARACTERS).collect();
        let host = self.base_url.host_str().unwrap_or_default();
        format!("the model API at {host}{}", json::spell_out_invisible(&problem))
    }
}
