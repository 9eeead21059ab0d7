//! Those of AgentxSuite's rule conditions that Gatehouse can enforce.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::Offset;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::call::{Call, Setting};
use super::pattern::{Naming, Pattern};
use super::{Effect, Principal};
use crate::catalog::OfferKind;
use crate::{Error, Result};

const BYTES_PER_MB: f64 = 1024.0 * 1024.0;
const MINUTES_PER_DAY: i16 = 24 * 60;
const DAY_NAMES: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The rule matches only when all of these hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Conditions {
    /// The environment's name.
    #[serde(rename = "env==", skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_window: Option<TimeWindow>,
    /// The size of the arguments' JSON text, in MiB.
    #[serde(rename = "max_size_mb<=", skip_serializing_if = "Option::is_none")]
    pub max_size_mb: Option<f64>,
    /// Patterns, one of which must match the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_tools: Option<Vec<String>>,
    /// The calling agent must have all of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
}

/// From `start` until just before `end`, in UTC. It may wrap midnight.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimeWindow {
    /// `HH:MM`; the start of the day if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    /// `HH:MM`; the end of the day if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
    /// The weekdays on which the call may fall. Monday is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<u32>>)]
    pub days: Option<Vec<u8>>,
}

impl Conditions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Written by hand so that `risk_level<=` is refused as what it is, and not as a misspelling.
impl<'de> Deserialize<'de> for Conditions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Conditions;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a map of conditions")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Conditions, A::Error> {
                let mut conditions = Conditions::default();
                while let Some(key) = map.next_key::<String>()? {
                    let is_repeated = match key.as_str() {
                        "env==" => conditions.environment.replace(map.next_value()?).is_some(),
                        "time_window" => conditions.time_window.replace(map.next_value()?).is_some(),
                        "max_size_mb<=" => conditions.max_size_mb.replace(map.next_value()?).is_some(),
                        "allowed_tools" => conditions.allowed_tools.replace(map.next_value()?).is_some(),
                        "tags" => conditions.tags.replace(map.next_value()?).is_some(),
                        _ => {
                            return Err(de::Error::custom(format_args!(
                                "the condition {key:?} cannot be enforced; \
                                 use env==, time_window, max_size_mb<=, allowed_tools, tags, or the rule's `when`"
                            )));
                        }
                    };
                    if is_repeated {
                        return Err(de::Error::custom(format_args!("the condition {key:?} is repeated")));
                    }
                }
                Ok(conditions)
            }
        }

        deserializer.deserialize_map(Members)
    }
}

/// The compiled form of one of the [`Conditions`]. Its `Display` says what it requires.
#[derive(Debug)]
pub(super) enum Condition {
    Environment(String),
    Tools(Vec<Pattern>),
    Tags(Vec<String>),
    MaxSizeMb(f64),
    Window(Window),
}

#[derive(Debug)]
pub(super) struct Window {
    start_minute: i16,
    end_minute: i16,
    days: Option<Vec<u8>>,
}

impl Condition {
    pub fn compile_all(conditions: &Conditions) -> Result<Vec<Self>> {
        let mut compiled = Vec::new();
        if let Some(name) = &conditions.environment {
            require(!name.is_empty(), "env==", "needs an environment's name")?;
            compiled.push(Self::Environment(name.clone()));
        }
        if let Some(tools) = &conditions.allowed_tools {
            require(!tools.is_empty(), "allowed_tools", "needs at least one tool")?;
            let patterns = tools.iter().enumerate().map(|(index, tool)| {
                Pattern::compile(OfferKind::Tool, tool)
                    .map_err(|message| Error::invalid(format!("allowed_tools[{index}]"), message))
            });
            compiled.push(Self::Tools(patterns.collect::<Result<_>>()?));
        }
        if let Some(tags) = &conditions.tags {
            require(!tags.is_empty(), "tags", "needs at least one tag")?;
            compiled.push(Self::Tags(tags.clone()));
        }
        if let Some(megabytes) = conditions.max_size_mb {
            require(megabytes.is_finite() && megabytes > 0.0, "max_size_mb<=", "must be above zero")?;
            compiled.push(Self::MaxSizeMb(megabytes));
        }
        if let Some(window) = &conditions.time_window {
            compiled.push(Self::Window(Window::compile(window).map_err(|error| error.within("time_window"))?));
        }
        Ok(compiled)
    }

    /// `None` if it depends on the call's time or arguments.
    pub fn holds_in(&self, setting: &Setting, effect: Effect) -> Option<bool> {
        match self {
            Self::Environment(name) => Some(name == setting.environment),
            Self::Tools(patterns) => {
                let least = if effect == Effect::Deny { Naming::Lookalike } else { Naming::Proper };
                Some(patterns.iter().any(|pattern| pattern.names(&setting.tool) >= Some(least)))
            }
            Self::Tags(required) => Some(match setting.principal {
                Principal::Agent { tags, .. } => required.iter().all(|tag| tags.contains(tag)),
                Principal::Person { .. } | Principal::Step { .. } => false,
            }),
            Self::MaxSizeMb(_) | Self::Window(_) => None,
        }
    }

    pub fn holds_for(&self, call: &Call, effect: Effect) -> bool {
        match self {
            Self::MaxSizeMb(megabytes) => call.arguments.text_bytes() as f64 <= megabytes * BYTES_PER_MB,
            Self::Window(window) => window.holds(call.now),
            _ => self.holds_in(&call.setting, effect) == Some(true),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Environment(name) => write!(formatter, "in the environment {name}"),
            Self::Tools(_) => write!(formatter, "for the tools in its allowed_tools"),
            Self::Tags(tags) => write!(formatter, "for agents tagged {}", tags.join(" and ")),
            Self::MaxSizeMb(megabytes) => write!(formatter, "for arguments of at most {megabytes} MiB"),
            Self::Window(Window { start_minute, end_minute, days }) => {
                let clock = |minute| format!("{:02}:{:02}", minute / 60, minute % 60);
                write!(formatter, "from {} to {} UTC", clock(*start_minute), clock(*end_minute))?;
                let Some(days) = days else { return Ok(()) };
                let names: Vec<_> = days.iter().filter_map(|day| DAY_NAMES.get(usize::from(*day)).copied()).collect();
                write!(formatter, " on {}", names.join(", "))
            }
        }
    }
}

impl Window {
    fn compile(window: &TimeWindow) -> Result<Self> {
        require(*window != TimeWindow::default(), "", "needs start, end or days")?;
        let start_minute = window.start.as_deref().map_or(Ok(0), |text| minute_of_day("start", text))?;
        let end_minute = match window.end.as_deref() {
            None | Some("24:00") => MINUTES_PER_DAY,
            Some(text) => minute_of_day("end", text)?,
        };
        require(start_minute != end_minute, "end", "equals start, so the window is empty")?;
        if let Some(days) = &window.days {
            let are_weekdays = !days.is_empty() && days.iter().all(|day| usize::from(*day) < DAY_NAMES.len());
            require(are_weekdays, "days", "needs one or more days from 0 (Monday) to 6 (Sunday)")?;
        }
        Ok(Self { start_minute, end_minute, days: window.days.clone() })
    }

    fn holds(&self, now: Timestamp) -> bool {
        let now = Offset::UTC.to_datetime(now);
        let minute = minutes_since_midnight(now.time());
        let (has_started, has_ended) = (minute >= self.start_minute, minute >= self.end_minute);
        let wraps_midnight = self.end_minute < self.start_minute;
        let is_open = if wraps_midnight { has_started || !has_ended } else { has_started && !has_ended };
        let today = now.weekday().to_monday_zero_offset().unsigned_abs();
        is_open && self.days.as_ref().is_none_or(|days| days.contains(&today))
    }
}

fn minute_of_day(field: &str, text: &str) -> Result<i16> {
    let time = Time::strptime("%H:%M", text).map_err(|_| Error::invalid(field, "must be a time such as 09:30"))?;
    Ok(minutes_since_midnight(time))
}

fn minutes_since_midnight(time: Time) -> i16 {
    i16::from(time.hour()) * 60 + i16::from(time.minute())
}

fn require(holds: bool, field: &str, message: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(field, message)) }
}
