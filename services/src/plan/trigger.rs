//! What starts a run.

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::problem::Problems;
use super::read::check_slug;
use super::spec::TriggerSpec;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum Trigger {
    Manual,
    Webhook { source: String },
    Cron(Schedule),
}

/// Five cron fields, read in a time zone.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub expression: String,
    pub timezone: String,
    cron: Box<Cron>,
    zone: TimeZone,
}

impl Trigger {
    pub(super) fn compile_all(specs: &[TriggerSpec], problems: &mut Problems) -> Vec<Self> {
        if specs.is_empty() {
            return vec![Self::Manual];
        }
        let compile = |(index, spec)| Self::compile(spec, &format!("triggers[{index}]"), problems);
        specs.iter().enumerate().filter_map(compile).collect()
    }

    fn compile(spec: &TriggerSpec, key: &str, problems: &mut Problems) -> Option<Self> {
        let kind = spec.kind.as_str();
        let trigger = match kind {
            "manual" => Some(Self::Manual),
            "webhook" => {
                let source = spec.source.clone().unwrap_or_default();
                check_slug(&source, &format!("{key}.source"), problems);
                Some(Self::Webhook { source })
            }
            "cron" => problems.take(key, Schedule::compile(spec)).map(Self::Cron),
            _ => {
                let fault =
                    if kind.is_empty() { "is required".into() } else { format!("Gatehouse has no {kind} trigger") };
                problems.add(format!("{key}.type"), format!("{fault}; use manual, webhook or cron"));
                return None;
            }
        };
        let fields = [
            ("source", &spec.source, "webhook"),
            ("topic", &spec.topic, "kafka"),
            ("schedule", &spec.schedule, "cron"),
            ("timezone", &spec.timezone, "cron"),
        ];
        for (field, _, owner) in fields.into_iter().filter(|(_, value, owner)| value.is_some() && *owner != kind) {
            problems.add(format!("{key}.{field}"), format!("belongs to a {owner} trigger"));
        }
        trigger
    }
}

impl Schedule {
    /// The first time that is strictly later.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole_second = Timestamp::from_second(time.as_second()).ok()?;
        let local = whole_second.to_zoned_datetime(self.zone.clone());
        self.cron.find_next_occurrence(&local, false).ok().map(|next| next.timestamp())
    }

    fn compile(spec: &TriggerSpec) -> Result<Self> {
        let expression = spec.schedule.clone().unwrap_or_default();
        if expression.split_whitespace().count() != 5 {
            return Err(Error::invalid("schedule", "must have five fields: minute, hour, day, month and weekday"));
        }
        let cron = expression.parse::<Cron>().map_err(|error| Error::invalid("schedule", error))?;
        let timezone = spec.timezone.clone().unwrap_or_else(|| "UTC".into());
        let zone = TimeZone::get(&timezone).map_err(|_| {
            Error::invalid("timezone", format!("there is no time zone {timezone}; use a name such as Europe/Berlin"))
        })?;
        let schedule = Self { expression, timezone, cron: Box::new(cron), zone };
        match schedule.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(schedule),
            None => Err(Error::invalid("schedule", "names a day that never comes")),
        }
    }
}
