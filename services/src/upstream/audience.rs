//! Who hears what a server says beside its answers.
//!
//! On a call's own stream that is plain. On a channel that all calls share, a question or a log message names no
//! call, so it is passed on only while it cannot be meant for another caller.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{Answer, ProgressSender};
use crate::access::CredentialId;

const QUEUED_REMARKS: usize = 1024;
const MAX_OPEN_QUESTIONS: usize = 16;
/// How long after a call's end the server may still be speaking of it.
const ECHO: Duration = Duration::from_secs(60);

/// Those who wait on one call.
#[derive(Clone)]
pub struct Audience {
    pub caller: CredentialId,
    pub progress: Option<ProgressSender>,
    pub attendant: Option<Arc<Attendant>>,
}

/// The gate's ear, for a call whose client takes questions or log messages.
pub struct Attendant {
    remarks: mpsc::Sender<Remark>,
    open_questions: AtomicUsize,
    has_just_answered: AtomicBool,
}

/// Neither is redacted yet.
pub enum Remark {
    /// The `params` of a log message.
    Log(String),
    Question(Question),
}

pub struct Question {
    pub method: String,
    pub params: String,
    pub answer: oneshot::Sender<Answer>,
    _open: OpenQuestion,
}

struct OpenQuestion(Arc<Attendant>);

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        self.0.has_just_answered.store(true, Ordering::Relaxed);
        self.0.open_questions.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Attendant {
    pub fn new() -> (Arc<Self>, mpsc::Receiver<Remark>) {
        let (remarks, heard) = mpsc::channel(QUEUED_REMARKS);
        (Arc::new(Self { remarks, open_questions: 0.into(), has_just_answered: false.into() }), heard)
    }

    pub(super) fn log(&self, params: String) {
        _ = self.remarks.try_send(Remark::Log(params));
    }

    /// `None` if too many wait already.
    pub(super) fn ask(self: Arc<Self>, method: String, params: String) -> Option<oneshot::Receiver<Answer>> {
        let earlier = self.open_questions.fetch_add(1, Ordering::Relaxed);
        let (answer, answered) = oneshot::channel();
        let question = Question { method, params, answer, _open: OpenQuestion(self.clone()) };
        (earlier < MAX_OPEN_QUESTIONS && self.remarks.try_send(Remark::Question(question)).is_ok()).then_some(answered)
    }

    /// Whether the server has been waiting for the client since this was last asked.
    pub(super) fn excuses_delay(&self) -> bool {
        self.has_just_answered.swap(false, Ordering::Relaxed) || !self.is_idle()
    }

    fn is_idle(&self) -> bool {
        self.open_questions.load(Ordering::Relaxed) == 0
    }
}

/// The calls on one shared channel.
#[derive(Default)]
pub struct Calls(Mutex<State>);

#[derive(Default)]
struct State {
    running: HashMap<u64, Audience>,
    ended: Latest,
    /// Cancelled or timed out, so the server may still be at work on them.
    abandoned: Latest,
}

/// The last two different callers, each with their latest moment.
#[derive(Default)]
struct Latest([Option<(CredentialId, Instant)>; 2]);

pub struct Presence<'a> {
    calls: &'a Calls,
    id: u64,
    pub is_answered: bool,
}

impl Calls {
    pub fn enter(&self, id: u64, audience: Audience) -> Presence<'_> {
        self.0.lock().running.insert(id, audience);
        Presence { calls: self, id, is_answered: false }
    }

    pub fn report_progress(&self, id: u64, params: &str) {
        let progress = self.0.lock().running.get(&id).and_then(|audience| audience.progress.clone());
        // A client that lags far behind loses frames, and holds nobody up.
        progress.iter().for_each(|progress| progress.send_or_drop(params));
    }

    pub fn attendant_for_question(&self) -> Option<Arc<Attendant>> {
        let state = self.0.lock();
        state.sole_attendant(&state.abandoned)
    }

    /// Stricter, because servers also log what they did for a call after they have answered it.
    pub fn attendant_for_log(&self) -> Option<Arc<Attendant>> {
        let state = self.0.lock();
        state.sole_attendant(&state.ended)
    }
}

impl State {
    /// Of the one caller's calls, the latest that has no question open.
    fn sole_attendant(&self, lately: &Latest) -> Option<Arc<Attendant>> {
        let caller = &self.running.values().next()?.caller;
        if self.running.values().any(|other| other.caller != *caller) || lately.has_another_than(caller) {
            return None;
        }
        let attendants = self.running.iter().filter_map(|(id, audience)| Some((id, audience.attendant.as_ref()?)));
        attendants.max_by_key(|(id, attendant)| (attendant.is_idle(), **id)).map(|(_, attendant)| attendant.clone())
    }
}

impl Latest {
    fn note(&mut self, caller: CredentialId) {
        let [last, before] = &mut self.0;
        if let Some(other) = last.take_if(|(other, _)| *other != caller) {
            *before = Some(other);
        }
        *last = Some((caller, Instant::now()));
    }

    fn has_another_than(&self, caller: &CredentialId) -> bool {
        self.0.iter().flatten().any(|(other, at)| other != caller && at.elapsed() < ECHO)
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        let mut state = self.calls.0.lock();
        let Some(Audience { caller, .. }) = state.running.remove(&self.id) else { return };
        state.ended.note(caller);
        if !self.is_answered {
            state.abandoned.note(caller);
        }
    }
}
