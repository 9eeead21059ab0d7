//! Questions to an older client: requests on its call's stream, whose replies it posts within its session.

use std::collections::HashMap;
use std::sync::Arc;

use gatehouse_services::gate::{Answers, Questions};
use gatehouse_services::json::{self, Object};
use gatehouse_services::protocol::{self, ELICITATION, Message};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::{Door, Exchange, Session};

/// By session and request. Here an `Answers` holds one result.
#[derive(Default)]
pub struct Awaited(Mutex<HashMap<(Uuid, Uuid), oneshot::Sender<Answers>>>);

struct Question {
    door: Arc<Door>,
    session: Uuid,
    id: Uuid,
    key: String,
    answered: oneshot::Receiver<Answers>,
}

impl Question {
    /// Whether it was still open.
    fn withdraw(&self) -> bool {
        self.door.awaited.0.lock().remove(&(self.session, self.id)).is_some()
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl Door {
    /// Gives the requests, and the work of handing their answers to the gate. That ends with the messages which
    /// withdraw any that are no longer wanted.
    pub fn ask(
        self: &Arc<Self>,
        session: Session,
        Questions { requests, mut answers }: Questions,
    ) -> (Vec<String>, impl Future<Output = Vec<String>> + use<>) {
        let (mut messages, mut questions) = (Vec::new(), Vec::new());
        for (key, request) in Object::parse(&requests).unwrap_or_default().iter() {
            let (request, id) = (Object::parse(request.get()).unwrap_or_default(), Uuid::now_v7());
            let (method, mut params): (String, Object) =
                (request.read("method").unwrap_or_default(), request.read("params").unwrap_or_default());
            // Only the older era has this id, and needs it.
            if method == ELICITATION && params.get("url").is_some() && params.get("elicitationId").is_none() {
                params.write("elicitationId", &id);
            }
            messages.push(protocol::request(json::text(&id), &method, &params));
            let (answer, answered) = oneshot::channel();
            self.awaited.0.lock().insert((session.id, id), answer);
            questions.push(Question { door: self.clone(), session: session.id, id, key: key.into(), answered });
        }
        let answering = async move {
            let gathered = tokio::select! {
                gathered = gather(&mut questions) => gathered,
                () = answers.closed() => None,
            };
            if let Some(gathered) = gathered {
                _ = answers.send(gathered);
            }
            let open = questions.iter().filter(|question| question.withdraw());
            open.map(|it| protocol::notification("notifications/cancelled", &json!({"requestId": it.id}))).collect()
        };
        (messages, answering)
    }
}

/// One error is the answer to all.
async fn gather(questions: &mut [Question]) -> Option<Answers> {
    let (mut all, mut by) = (Object::default(), None);
    for Question { key, answered, .. } in questions {
        let answer = answered.await.ok()?;
        let Ok(result) = &answer.responses else { return Some(answer) };
        all.write(key, &Object::parse(result).unwrap_or_default());
        by = Some(answer.by);
    }
    Some(Answers { by: by?, responses: Ok(all.to_json()) })
}

impl Exchange {
    /// A reply to nothing that this session was asked is dropped.
    pub fn take_reply(&self, session: Session, reply: &Message) {
        let Some(id) = reply.id.and_then(|id| serde_json::from_str(id.get()).ok()) else { return };
        let responses = match (reply.error, reply.result) {
            (Some(error), _) => Err(error.get().into()),
            (None, result) => Ok(result.unwrap_or(json::empty_object()).get().into()),
        };
        if let Some(answer) = self.door.awaited.0.lock().remove(&(session.id, id)) {
            _ = answer.send(Answers { by: self.requester.clone(), responses });
        }
    }
}
