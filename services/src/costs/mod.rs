//! What calls cost: prices, usage, budgets and reports. Money is exact, in integers.

mod budgets;
mod forecast;
mod list_prices;
mod money;
mod prices;
mod reports;
mod rollup;
mod spend;
mod spending;
mod summaries;

pub(crate) use budgets::Budgets;
pub(crate) use forecast::{FirstCall, Forecast};
pub use list_prices::list_prices;
pub use money::Money;
pub(crate) use prices::PriceTerms;
pub use prices::{Price, PriceInput};
pub use reports::{Breakdown, CostFilter, CostSummary, Dimension, Totals};
pub use rollup::SampleDay;
pub(crate) use rollup::roll_up;
pub use spend::Spend;
