//! Replaces the chains of a stopped gateway with a hundred days of made-up calls. No gateway can date an entry back,
//! so this writes the format of docs/audit.md itself, and `audit verify` checks the result.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use ed25519_dalek::{Signer, SigningKey};
use hmac::{Hmac, KeyInit, Mac};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};
use uuid::{Builder, Uuid};

use crate::installation::{Agent, DAYS, Installation, Organization, popular};

const MINUTE: i64 = 60_000_000;
const DAY: i64 = 1440 * MINUTE;
const WORDS: [&str; 12] = [
    "late",
    "refund",
    "parcel",
    "renewal",
    "Lisbon",
    "overdue",
    "draft",
    "quarterly",
    "urgent",
    "closed",
    "invoice",
    "Osaka",
];
const MODELS: [&str; 3] = ["claude-haiku-5-5", "claude-sonnet-5-6", "homemade"];

struct Chain<'a> {
    organization: &'a Organization,
    sequence: i64,
    hash: [u8; 32],
    time: i64,
    signed_at: i64,
}

struct Call<'a> {
    agent: &'a Agent,
    subject: String,
    tool: &'a str,
    run: Uuid,
}

/// By organization, environment, day, caller, tool, model and subject: calls, successes and tokens.
type Usage<'a> = BTreeMap<(Uuid, Uuid, i64, Uuid, &'a str, &'a str, String), [i64; 3]>;

pub fn write(folder: &Path, installation: &Installation) -> Result<()> {
    let database = Connection::open(folder.join("gatehouse.db"))?;
    database.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000; BEGIN;
        DELETE FROM audit_entries; DELETE FROM audit_checkpoints; DELETE FROM usage_days",
    )?;
    let (signing, seals) =
        (SigningKey::from_bytes(&secret(folder, &database, "checkpoints")?), secret(folder, &database, "seals")?);
    let now = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros())?;
    let (start, step) = (now - DAYS * DAY, DAYS * DAY / installation.size.entries);
    let new_chain = |organization| Chain { organization, sequence: 0, hash: [0; 32], time: 0, signed_at: 0 };
    let mut chains: Vec<_> = installation.organizations.iter().map(new_chain).collect();
    let (mut random, mut usage, mut time) = (SmallRng::seed_from_u64(1), Usage::new(), start);

    while time < now {
        let place = installation.any_organization(&mut random);
        let chain = &mut chains[place];
        chain.time = time;
        time += step * chain.add_call(&database, &mut usage, &mut random)?;
        // Only the busy chain is verified, so the others are spared most of their checkpoints.
        if chain.time - chain.signed_at >= if place == 0 { MINUTE } else { DAY } {
            chain.sign(&database, &signing)?;
        }
    }
    chains.iter().try_for_each(|chain| chain.seal(&database, &seals))?;
    for ((organization, environment, day, caller, tool, model, subject), [calls, successes, tokens]) in usage {
        let sql = "INSERT INTO usage_days (organization_id, environment_id, day, caller_id, tool, model, subject, runs,
            successful_runs, input_tokens, output_tokens, unpriced_tokens, input_cost, output_cost, call_cost)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?10, 0, 0, ?10 * 1000, 0, 0)";
        let row = params![organization, environment, day, caller, tool, model, subject, calls, successes, tokens];
        database.prepare_cached(sql)?.execute(row)?;
    }
    let moments: Vec<_> =
        (start..now).step_by(400 * step as usize).map(|time| (time, id_at(time, &mut random))).collect();
    copy_only_row(&database, "approvals", &moments)?;
    copy_only_row(&database, "plan_runs", &moments)?;
    database.execute("UPDATE organizations SET created_at = ?", [start])?;
    Ok(database.execute_batch("COMMIT")?)
}

impl<'a> Chain<'a> {
    /// Gives the number of entries that it took.
    fn add_call(&mut self, database: &Connection, usage: &mut Usage<'a>, random: &mut SmallRng) -> Result<i64> {
        let Organization { id, name, environment, agents, tools } = self.organization;
        let (agent, tool, first) = (popular(agents, random), popular(tools, random), self.sequence);
        let call =
            Call { agent, subject: format!("agent:{}@{name}/dev", agent.name), tool, run: id_at(self.time, random) };
        let query: Vec<_> = (0..random.random_range(2..20)).map(|_| *popular(&WORDS, random)).collect();
        let (query, limit) = (query.join(" "), random.random_range(1..300));
        let arguments = format!(r#"{{"query":"{query} {}","limit":{limit}}}"#, random.random::<u32>());
        let opening = format!(r#""tool_id":"{}","arguments":{arguments}"#, id_at(0, random));
        let (kind, ending, day) = (random.random_range(0..100), random.random_range(0..10_000), self.time / DAY);
        let (model, tokens) = match random.random_bool(0.1) {
            true => (*popular(&MODELS, random), random.random_range(100..20_000)),
            false => ("", 0),
        };
        let mut add = |action, decision, members: &str| self.add(database, &call, action, decision, members, random);
        match kind {
            0..3 => {
                add(
                    "tool.run.denied",
                    Some("deny"),
                    &format!(r#"{opening},"code":"policy_denied","reason":"Denied.""#),
                )?;
                return Ok(1);
            }
            3 => {
                add("approval.request", Some("approve"), &format!(r#"{opening},"policy":"approve""#))?;
                add("approval.approve", Some("allow"), r#""comment":"""#)?;
                add("approval.execute", Some("allow"), r#""comment":"""#)?;
            }
            _ => add("tool.run", Some("allow"), &opening)?,
        }
        let action = match ending {
            0 => "tool.run.unknown",
            1..300 => "tool.run.failed",
            _ => "tool.run.success",
        };
        let result = format!(r#"{{"content":[{{"type":"text","text":"Found {limit} records for {query}."}}]}}"#);
        add(action, None, &format!(r#""duration_ms":{limit},"result":{result}"#))?;
        let sums = usage.entry((*id, *environment, day, agent.id, tool, model, call.subject)).or_default();
        *sums = [sums[0] + 1, sums[1] + i64::from(action == "tool.run.success"), sums[2] + tokens];
        Ok(self.sequence - first)
    }

    fn add(
        &mut self,
        database: &Connection,
        Call { agent, subject, tool, run }: &Call,
        action: &str,
        decision: Option<&str>,
        members: &str,
        random: &mut SmallRng,
    ) -> Result<()> {
        self.sequence += 1;
        let Self { organization: Organization { id, environment, .. }, sequence, time, .. } = *self;
        let payload = format!(r#"{{"salt":"{:032x}",{members}}}"#, random.random::<u128>());
        let rule = decision.map(|decision| format!("{}: {decision} *", agent.name));
        let digest: [u8; 32] = Sha256::digest(&payload).into();
        let fields: [Option<&[u8]>; 15] = [
            Some(&self.hash),
            Some(&1_i32.to_be_bytes()),
            Some(id.as_ref()),
            Some(&sequence.to_be_bytes()),
            Some(environment.as_ref()),
            Some(&time.to_be_bytes()),
            Some(agent.id.as_ref()),
            Some(subject.as_ref()),
            Some(subject.as_ref()),
            Some(action.as_ref()),
            Some(tool.as_ref()),
            decision.map(str::as_bytes),
            rule.as_deref().map(str::as_bytes),
            Some(run.as_ref()),
            Some(&digest),
        ];
        let with_length = |hash: Sha256, field: Option<&[u8]>| {
            let length = field.map_or(u32::MAX, |bytes| bytes.len() as u32);
            hash.chain_update(length.to_be_bytes()).chain_update(field.unwrap_or_default())
        };
        self.hash = fields.into_iter().fold(Sha256::new(), with_length).finalize().into();
        let sql =
            "INSERT INTO audit_entries (version, organization_id, sequence, environment_id, time, caller_id, subject,
            actor, action, target, decision, rule, run_id, payload_digest, hash, payload)
            VALUES (1, ?, ?, ?, ?, ?, ?6, ?6, ?, ?, ?, ?, ?, ?, ?, ?)";
        let row = params![
            id,
            sequence,
            environment,
            time,
            agent.id,
            subject,
            action,
            tool,
            decision,
            rule,
            run,
            digest,
            self.hash,
            payload
        ];
        Ok(database.prepare_cached(sql)?.execute(row).map(drop)?)
    }

    fn sign(&mut self, database: &Connection, key: &SigningKey) -> Result<()> {
        let Self { organization: Organization { id, .. }, sequence, hash, time, .. } = *self;
        let signature =
            key.sign(format!("gatehouse checkpoint 1 {id} {sequence} {} {time}", hex::encode(hash)).as_bytes());
        let sql = "INSERT INTO audit_checkpoints (organization_id, sequence, hash, time, public_key, signature)
            VALUES (?, ?, ?, ?, ?, ?)";
        let row = params![id, sequence, hash, time, key.verifying_key().to_bytes(), signature.to_bytes()];
        self.signed_at = time - time % MINUTE;
        Ok(database.prepare_cached(sql)?.execute(row).map(drop)?)
    }

    fn seal(&self, database: &Connection, key: &[u8]) -> Result<()> {
        let Self { organization: Organization { id, .. }, sequence, hash, time, .. } = *self;
        let parts: [&[u8]; 4] = [b"audit head", id.as_ref(), &sequence.to_be_bytes(), &hash];
        let with_length =
            |mac: Hmac<Sha256>, part: &[u8]| mac.chain_update(part.len().to_be_bytes()).chain_update(part);
        let seal = parts.into_iter().fold(Hmac::new_from_slice(key)?, with_length).finalize().into_bytes();
        let sql = "UPDATE audit_heads SET sequence = ?, hash = ?, time = ?, seal = ? WHERE organization_id = ?";
        Ok(database.execute(sql, params![sequence, hash, time, &seal[..16], id]).map(drop)?)
    }
}

/// One of the installation's signing keys.
fn secret(folder: &Path, database: &Connection, purpose: &str) -> Result<[u8; 32]> {
    let master = fernet::Fernet::new(std::fs::read_to_string(folder.join("master.key"))?.trim()).context("no key")?;
    let sql = "SELECT ciphertext FROM signing_keys WHERE purpose = ?";
    let plain = master.decrypt(&database.query_one(sql, [purpose], |row| row.get::<_, String>(0))?)?;
    Ok(hex::FromHex::from_hex(plain.last_chunk::<64>().context("the key is too short")?)?)
}

/// Once for each moment, with its id.
fn copy_only_row(database: &Connection, table: &str, moments: &[(i64, Uuid)]) -> Result<()> {
    let sql =
        "SELECT group_concat(name), group_concat(iif(name = 'id', '?2', name LIKE '%!_at' ESCAPE '!', '?1', name))
        FROM pragma_table_info(?)";
    let (columns, values): (String, String) = database.query_one(sql, [table], |row| row.try_into())?;
    let mut copy =
        database.prepare(&format!("INSERT INTO {table} ({columns}) SELECT {values} FROM {table} WHERE rowid = 1"))?;
    Ok(moments.iter().try_for_each(|moment| copy.execute(*moment).map(drop))?)
}

pub fn id_at(micros: i64, random: &mut SmallRng) -> Uuid {
    Builder::from_unix_timestamp_millis(micros.unsigned_abs() / 1000, &random.random()).into_uuid()
}
