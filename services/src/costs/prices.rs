//! An organization's dated prices, for models by the token and for tools by the call.

use std::collections::BTreeMap;

use sea_orm::EntityTrait;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Money, list_prices};
use crate::change::Change;
use crate::database::AsJson;
use crate::database::rows::price::{Entity, Model};
use crate::ids::PriceId;
use crate::resource::{Editable, Facets, Resource, overwrite, required};
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::{Error, Result};

const CURRENCY: &str = "USD";
/// Keeps every sum within 64 bits.
const HIGHEST_TOKEN_PRICE: Money = Money(10_000_000_000);
const HIGHEST_CALL_PRICE: Money = Money(10_000_000_000_000);

/// For a thousand tokens.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    pub input: Money,
    pub output: Money,
    pub cache_read: Money,
    pub cache_write: Money,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PriceTerms {
    pub model_name: Option<String>,
    /// A label.
    pub provider: String,
    pub input_cost_per_1k: Option<Money>,
    pub output_cost_per_1k: Option<Money>,
    /// The input price, if null.
    pub cache_read_cost_per_1k: Option<Money>,
    /// The input price, if null.
    pub cache_write_cost_per_1k: Option<Money>,
    /// `connection/tool`
    pub tool: Option<String>,
    pub cost_per_call: Option<Money>,
    pub is_active: bool,
    pub effective_from: Time,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Price {
    pub id: PriceId,
    pub created_at: Time,
    pub updated_at: Time,
    pub currency: &'static str,
    /// When the next active price of the same model or tool takes over.
    pub effective_until: Option<Time>,
    #[serde(flatten)]
    pub terms: PriceTerms,
}

/// Either a model with its token prices, by the thousand or by the million, or a tool with `cost_per_call`.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PriceInput {
    pub model_name: Option<String>,
    pub provider: Option<String>,
    pub input_cost_per_1k: Option<Money>,
    pub output_cost_per_1k: Option<Money>,
    pub cache_read_cost_per_1k: Option<Money>,
    pub cache_write_cost_per_1k: Option<Money>,
    pub input_cost_per_1m: Option<Money>,
    pub output_cost_per_1m: Option<Money>,
    pub tool: Option<String>,
    pub cost_per_call: Option<Money>,
    /// Only `USD`.
    pub currency: Option<String>,
    pub is_active: Option<bool>,
    /// Now by default. A date means its midnight in UTC. Calls that have been made keep the cost that they had.
    #[serde(default, deserialize_with = "crate::time::moment_or_date")]
    pub effective_from: Option<Time>,
}

impl PriceTerms {
    fn name(&self) -> &str {
        self.model_name.as_deref().or(self.tool.as_deref()).unwrap_or_default()
    }
}

impl Resource for Price {
    const KIND: &'static str = "price";
    type Id = PriceId;
    type Row = Model;

    fn rows(snapshot: &Snapshot) -> &BTreeMap<PriceId, Model> {
        &snapshot.prices
    }

    fn facets(row: &Model) -> Facets<'_> {
        Facets { name: Some(row.terms.name()), is_active: Some(row.terms.is_active), ..Facets::default() }
    }

    fn view(row: &Model, snapshot: &Snapshot) -> Self {
        let is_later = |other: &&Model| {
            (&other.terms.model_name, &other.terms.tool) == (&row.terms.model_name, &row.terms.tool)
                && (other.terms.effective_from, other.id) > (row.terms.effective_from, row.id)
        };
        let later = snapshot.prices.values().filter(|other| other.terms.is_active).filter(is_later);
        Self {
            id: row.id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            currency: CURRENCY,
            effective_until: later.map(|other| other.terms.effective_from).min(),
            terms: row.terms.0.clone(),
        }
    }

    async fn delete(change: &mut Change<'_>, row: &Model) -> Result<()> {
        Entity::delete_by_id(row.id).exec(&change.transaction).await?;
        change.record("price.delete", row.terms.name(), None, &*row.terms);
        Ok(())
    }
}

impl Editable for Price {
    type Input = PriceInput;

    async fn save(change: &mut Change<'_>, existing: Option<&Model>, input: PriceInput) -> Result<PriceId> {
        if input.currency.is_some_and(|currency| currency != CURRENCY) {
            return Err(Error::invalid("currency", "Gatehouse counts only in USD"));
        }
        let now = change.now;
        let old = existing.map_or_else(
            || PriceTerms { is_active: true, effective_from: now, ..PriceTerms::default() },
            |row| row.terms.0.clone(),
        );
        let mut terms = PriceTerms {
            model_name: input.model_name.or(old.model_name.clone()),
            input_cost_per_1k: per_thousand("input_cost_per_1m", input.input_cost_per_1m)?
                .or(input.input_cost_per_1k)
                .or(old.input_cost_per_1k),
            output_cost_per_1k: per_thousand("output_cost_per_1m", input.output_cost_per_1m)?
                .or(input.output_cost_per_1k)
                .or(old.output_cost_per_1k),
            cache_read_cost_per_1k: input.cache_read_cost_per_1k.or(old.cache_read_cost_per_1k),
            cache_write_cost_per_1k: input.cache_write_cost_per_1k.or(old.cache_write_cost_per_1k),
            tool: input.tool.or(old.tool.clone()),
            cost_per_call: input.cost_per_call.or(old.cost_per_call),
            ..old
        };
        overwrite(&mut terms.provider, input.provider);
        overwrite(&mut terms.is_active, input.is_active);
        overwrite(&mut terms.effective_from, input.effective_from);
        let tool_called = |name: &String| {
            let mut tools = change.before.catalog.tools.values().filter(|tool| tool.is_tool());
            tools.find(|tool| *tool.full_name == **name || tool.row.exposed_name == *name)
        };
        // Without a prefix, a tool may well have the name of the model that it asks.
        let is_mistaken = |name: &&String| name.contains('/') || name.contains("__");
        if let Some(tool) = terms.model_name.as_ref().filter(is_mistaken).and_then(tool_called) {
            return Err(Error::invalid(
                "model_name",
                format!("{} is a tool, which is priced by the call", tool.full_name),
            ));
        }
        terms.tool = terms.tool.map(|name| tool_called(&name).map_or(name, |tool| tool.full_name.to_string()));
        check(&terms)?;
        let (id, created_at) = existing.map_or((PriceId::generate(), now), |row| (row.id, row.created_at));
        if existing.is_none_or(|row| *row.terms != terms) {
            let row = Model {
                id,
                created_at,
                updated_at: now,
                organization_id: change.organization(),
                terms: AsJson(terms.clone()),
            };
            let verb = change.put(row, existing.is_none()).await?;
            change.record(&format!("price.{verb}"), terms.name(), None, &terms);
        }
        Ok(id)
    }
}

fn per_thousand(field: &str, per_million: Option<Money>) -> Result<Option<Money>> {
    per_million.map(Money::for_a_thousandth).transpose().map_err(|problem| Error::invalid(field, problem))
}

fn check(terms: &PriceTerms) -> Result<()> {
    let by_token = [
        terms.input_cost_per_1k,
        terms.output_cost_per_1k,
        terms.cache_read_cost_per_1k,
        terms.cache_write_cost_per_1k,
    ];
    match (&terms.model_name, &terms.tool) {
        (Some(_), None) if terms.cost_per_call.is_none() => {
            required("input_cost_per_1k", terms.input_cost_per_1k)
                .and(required("output_cost_per_1k", terms.output_cost_per_1k))?;
            if by_token.iter().flatten().any(|price| *price > HIGHEST_TOKEN_PRICE) {
                return Err(Error::invalid(
                    "input_cost_per_1k",
                    "a thousand tokens may cost at most $10; is this a price for a million?",
                ));
            }
        }
        (None, Some(tool)) if by_token == [None; 4] => {
            if !tool.contains('/') {
                return Err(Error::invalid("tool", "must be connection/tool"));
            }
            if required("cost_per_call", terms.cost_per_call)? > HIGHEST_CALL_PRICE {
                return Err(Error::invalid("cost_per_call", "may be at most $10,000"));
            }
        }
        _ => {
            return Err(Error::invalid(
                "model_name",
                "give a model with its token prices, or a tool with cost_per_call",
            ));
        }
    }
    Ok(())
}

impl Snapshot {
    /// `None` for a model that is unpriced, which is not the same as free.
    pub(super) fn rates(&self, model: &str, input_tokens: u64, at: Time) -> Option<Rates> {
        let Some(terms) = self.price_in_force(at, |terms| terms.model_name.as_deref() == Some(model)) else {
            return list_prices::rates(model, input_tokens);
        };
        let input = terms.input_cost_per_1k?;
        let (cache_read, cache_write) =
            (terms.cache_read_cost_per_1k.unwrap_or(input), terms.cache_write_cost_per_1k.unwrap_or(input));
        Some(Rates { input, output: terms.output_cost_per_1k?, cache_read, cache_write })
    }

    pub(crate) fn is_priced(&self, model: &str) -> bool {
        self.rates(model, 0, Time::now()).is_some()
    }

    pub(crate) fn price_of_call(&self, tool: &str, at: Time) -> Money {
        self.price_in_force(at, |terms| terms.tool.as_deref() == Some(tool))
            .and_then(|terms| terms.cost_per_call)
            .unwrap_or_default()
    }

    fn price_in_force(&self, at: Time, is_wanted: impl Fn(&PriceTerms) -> bool) -> Option<&PriceTerms> {
        let in_force = self
            .prices
            .values()
            .map(|row| &row.terms.0)
            .filter(|terms| terms.is_active && terms.effective_from <= at && is_wanted(terms));
        in_force.max_by_key(|terms| terms.effective_from)
    }
}
