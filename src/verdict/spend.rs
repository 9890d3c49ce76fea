//! Caps on what a run spends and on the memory that it holds.

use serde::{Deserialize, Serialize};

use crate::model::{Agent, ByteSize, Dollars, Limits, TokenCount};

/// What agents have spent, as they report it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spend {
    tokens: u64,
    millionths_of_a_dollar: u64,
}

/// A cap that a run has passed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ExceededCap {
    /// The `cause` of the event that is recorded when this cap ends a run.
    pub cause: &'static str,
    pub why: String,
}

impl Spend {
    pub fn plus(self, agent: Option<&Agent>) -> Self {
        let Some(agent) = agent else { return self };
        let tokens = [agent.input_tokens, agent.output_tokens].into_iter().flatten();
        let cost = Dollars::from_usd(agent.cost_usd.unwrap_or_default());
        Self {
            tokens: tokens.fold(self.tokens, u64::saturating_add),
            millionths_of_a_dollar: self.millionths_of_a_dollar.saturating_add(cost.0),
        }
    }

    pub fn exceeded_cap(self, limits: &Limits) -> Option<ExceededCap> {
        let tokens = TokenCount(self.tokens);
        if let Some(cap) = limits.max_tokens.filter(|cap| tokens > *cap) {
            return Some(ExceededCap {
                cause: "max_tokens",
                why: format!("spent {} tokens, max-tokens {cap}", tokens.0),
            });
        }
        let cost = Dollars(self.millionths_of_a_dollar);
        let cap = limits.max_cost.filter(|cap| cost > *cap)?;
        Some(ExceededCap { cause: "max_cost", why: format!("spent {cost}, max-cost {cap}") })
    }
}

impl ExceededCap {
    pub fn of_memory(held: ByteSize, limits: &Limits) -> Option<Self> {
        let cap = limits.max_memory.filter(|cap| held > *cap)?;
        Some(Self { cause: "max_memory", why: format!("holding {}MiB, max-memory {cap}", held.0.div_ceil(1 << 20)) })
    }
}
