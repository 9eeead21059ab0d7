//! Checks a chain, entry by entry and in constant memory. Reads no database, so it also works offline.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::chain::GENESIS;
use super::{Checkpoint, Entry, action};
use crate::ids::OrganizationId;
use crate::secrets::digest;

const MAX_FLAWS_LISTED: usize = 100;

/// What the verifier believes, given apart from the chain. A forger can put any key into an export.
#[derive(Default)]
pub struct Trust {
    pub public_key: Option<Vec<u8>>,
    /// The chain must pass through each that is its organization's. The first one's key is trusted too, unless
    /// another is given.
    pub checkpoints: Vec<Checkpoint>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub valid: bool,
    pub entries: u64,
    /// Checkpoints signed by a trusted key.
    pub checkpoints: u64,
    pub head_sequence: i64,
    /// Entries after the last trusted checkpoint.
    pub unsigned_entries: i64,
    /// Entries whose payload retention has erased.
    pub expired_payloads: u64,
    /// The first hundred.
    pub flaws: Vec<Flaw>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Flaw {
    pub sequence: i64,
    pub kind: FlawKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FlawKind {
    Unreadable,
    Gap,
    HashMismatch,
    PayloadMismatch,
    UnknownKey,
    CheckpointSignature,
    CheckpointMismatch,
    CutOff,
    Tampering,
    IndexMismatch,
}

/// How a checkpoint stands among an export's entries.
#[derive(Serialize, Deserialize)]
pub(super) struct CheckpointLine {
    pub checkpoint: Checkpoint,
}

/// A line of an export.
#[expect(clippy::large_enum_variant, reason = "nearly every link is an entry")]
pub enum Link {
    Entry(Entry),
    /// With whether its signature is good, if that has been checked ahead.
    Checkpoint(Checkpoint, Option<bool>),
    Unreadable(String),
}

impl Link {
    /// `None` for a blank line.
    pub fn read(line: &str) -> Option<Self> {
        let link = match line.trim_start_matches('\u{feff}').trim_ascii() {
            "" => return None,
            line if line.starts_with(r#"{"checkpoint""#) => {
                serde_json::from_str(line).map(|CheckpointLine { checkpoint }| Self::Checkpoint(checkpoint, None))
            }
            line => serde_json::from_str(line).map(Self::Entry),
        };
        Some(link.unwrap_or_else(|cause| Self::Unreadable(cause.to_string())))
    }

    /// A signature takes as long as fifty entries, and unlike them can be checked in any order.
    pub(super) fn check_ahead(&mut self) {
        if let Self::Checkpoint(checkpoint, is_signed) = self {
            *is_signed = Some(checkpoint.has_valid_signature());
        }
    }
}

pub struct Verifier {
    trust: Trust,
    organization: Option<OrganizationId>,
    hash: Vec<u8>,
    signed_through: i64,
    /// The last entry that has no payload, and the last that may have none.
    last_bare: i64,
    expired_through: i64,
    report: Verification,
}

impl Verifier {
    pub fn new(mut trust: Trust) -> Self {
        trust.public_key = trust.public_key.or_else(|| Some(trust.checkpoints.first()?.public_key.clone()));
        trust.checkpoints.sort_by_key(|checkpoint| std::cmp::Reverse(checkpoint.sequence));
        Self {
            trust,
            organization: None,
            hash: GENESIS.into(),
            signed_through: 0,
            last_bare: 0,
            expired_through: 0,
            report: Verification::default(),
        }
    }

    /// Takes the next link. A checkpoint comes right after the entry that it signs.
    pub fn take(&mut self, link: Link) {
        let after = self.report.head_sequence;
        match link {
            Link::Entry(entry) => self.entry(entry),
            Link::Checkpoint(checkpoint, is_signed) => self.checkpoint(&checkpoint, is_signed),
            Link::Unreadable(cause) => {
                self.flaw(
                    after + 1,
                    FlawKind::Unreadable,
                    format!("the line after entry {after} is no entry: {cause}"),
                );
            }
        }
    }

    pub(super) fn entries(&self) -> u64 {
        self.report.entries
    }

    fn entry(&mut self, entry: Entry) {
        let (sequence, expected) = (entry.sequence, self.report.head_sequence.saturating_add(1));
        if sequence != expected {
            let message = format!("entry {sequence} stands where {expected} should: entries were removed or reordered");
            self.flaw(sequence, FlawKind::Gap, message);
        } else if entry.hash_after(&self.hash) != entry.hash {
            let message = format!("entry {sequence} does not match its hash: it was edited, moved or replaced");
            self.flaw(sequence, FlawKind::HashMismatch, message);
        }
        match &entry.payload {
            None => (self.last_bare, self.report.expired_payloads) = (sequence, self.report.expired_payloads + 1),
            Some(payload) if digest(payload) != entry.payload_digest => {
                self.flaw(sequence, FlawKind::PayloadMismatch, format!("the payload of entry {sequence} was edited"));
            }
            Some(_) => {}
        }
        if entry.action == action::EXPIRE {
            self.expired_through = self.expired_through.max(entry.target.parse().unwrap_or(0));
        }
        if entry.action == action::TAMPERING {
            self.flaw(
                sequence,
                FlawKind::Tampering,
                format!("Gatehouse found the chain rebuilt or cut off before entry {sequence}"),
            );
        }
        self.report.entries += 1;
        (self.report.head_sequence, self.hash) = (sequence, entry.hash);
        let is_ours = |given: &Checkpoint| given.organization_id == entry.organization_id;
        // With none of ours, the others stay and are reported.
        if self.organization.replace(entry.organization_id).is_none() && self.trust.checkpoints.iter().any(is_ours) {
            self.trust.checkpoints.retain(is_ours);
        }
        while let Some(given) = self.trust.checkpoints.pop_if(|given| given.sequence <= sequence) {
            self.checkpoint(&given, None);
        }
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint, is_signed: Option<bool>) {
        let (sequence, head) = (checkpoint.sequence, self.report.head_sequence);
        let is_trusted = self.trust.public_key.as_ref().map(|key| *key == checkpoint.public_key);
        let (kind, problem) = if !is_signed.unwrap_or_else(|| checkpoint.has_valid_signature()) {
            (FlawKind::CheckpointSignature, "has a wrong signature".into())
        } else if is_trusted == Some(false) {
            (FlawKind::UnknownKey, "is signed by another key".into())
        } else if self.organization.is_some_and(|ours| ours != checkpoint.organization_id) {
            (FlawKind::CheckpointMismatch, "belongs to another organization".into())
        } else if sequence > head {
            (FlawKind::CutOff, format!("lies beyond entry {head}: the tail was cut off"))
        } else if sequence < head || checkpoint.hash != self.hash {
            (
                FlawKind::CheckpointMismatch,
                "signs another history: the chain was rebuilt, or has lost that entry".into(),
            )
        } else {
            if is_trusted.is_some() && sequence > self.signed_through {
                self.report.checkpoints += 1;
                self.signed_through = sequence;
            }
            return;
        };
        self.flaw(sequence, kind, format!("the checkpoint at entry {sequence} {problem}"));
    }

    pub(super) fn ends_at(&self, sequence: i64, hash: &[u8]) -> bool {
        self.report.head_sequence == sequence && self.hash == hash
    }

    pub(super) fn flaw(&mut self, sequence: i64, kind: FlawKind, message: String) {
        if self.report.flaws.len() < MAX_FLAWS_LISTED {
            self.report.flaws.push(Flaw { sequence, kind, message });
        }
    }

    pub fn finish(mut self) -> Verification {
        if let Some(furthest) = std::mem::take(&mut self.trust.checkpoints).first() {
            self.checkpoint(furthest, None);
        }
        if self.last_bare > self.expired_through {
            let sequence = self.last_bare;
            self.flaw(sequence, FlawKind::PayloadMismatch, format!("the payload of entry {sequence} was removed"));
        }
        if self.report.entries == 0 {
            self.flaw(
                1,
                FlawKind::CutOff,
                "there is no entry, though every chain begins with its organization's creation".into(),
            );
        }
        let unsigned_entries = self.report.head_sequence.saturating_sub(self.signed_through);
        Verification { valid: self.report.flaws.is_empty(), unsigned_entries, ..self.report }
    }
}
