//! What the agents of many sessions have used, added up.

use serde::{Deserialize, Serialize};

use super::{Dollars, SessionRow, TokenCount};

/// The sum over each session's current run, or else its last. A found session counts its whole conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TotalSpend {
    pub tokens: Option<u64>,
    /// It leaves out the agents that report no cost.
    pub cost_usd: Option<f64>,
}

impl<'a> FromIterator<&'a SessionRow> for TotalSpend {
    fn from_iter<I: IntoIterator<Item = &'a SessionRow>>(rows: I) -> Self {
        rows.into_iter().filter_map(SessionRow::agent).fold(Self::default(), |total, agent| Self {
            tokens: total.tokens.into_iter().chain(agent.tokens()).reduce(u64::saturating_add),
            cost_usd: total.cost_usd.into_iter().chain(agent.cost_usd).reduce(|sum, cost| (sum + cost).min(f64::MAX)),
        })
    }
}

impl TotalSpend {
    /// As in `1.2M tokens, $4.10`.
    pub fn summary(self) -> Option<String> {
        let tokens = self.tokens.map(|tokens| format!("{} tokens", TokenCount(tokens).rounded()));
        let cost = self.cost_usd.map(|cost| Dollars::from_usd(cost).rounded());
        tokens.into_iter().chain(cost).reduce(|tokens, cost| format!("{tokens}, {cost}"))
    }
}
