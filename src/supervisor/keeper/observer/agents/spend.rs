//! What a session has spent during the run. Its stream and its transcript each miss some of it, so both are counted.

use std::collections::VecDeque;

use crate::agent::{Event, Tokens};

/// Subagents write concurrently, so the lines of one message may be mixed with those of others.
const MAX_RECENT_MESSAGES: usize = 32;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Spend {
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
}

impl std::ops::Add for Spend {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            tokens: either(self.tokens, other.tokens, |one, other| one + other),
            cost_usd: either(self.cost_usd, other.cost_usd, |one, other| (one + other).min(f64::MAX)),
        }
    }
}

fn either<T>(one: Option<T>, other: Option<T>, both: impl FnMut(T, T) -> T) -> Option<T> {
    one.into_iter().chain(other).reduce(both)
}

#[derive(Default)]
pub(super) struct SessionSpend {
    pub stream: SourceSpend,
    pub transcript: SourceSpend,
    /// The session's cost before the run began, which its running totals include.
    pub earlier_cost: f64,
}

impl SessionSpend {
    pub fn total(&self) -> Spend {
        let stream = self.stream.total(self.earlier_cost);
        let transcript = self.transcript.total(self.earlier_cost);
        let larger = |one: Tokens, other: Tokens| Tokens {
            input: one.input.max(other.input),
            output: one.output.max(other.output),
        };
        Spend {
            // A running total may include earlier runs, so it is the last resort.
            tokens: either(stream.tokens, transcript.tokens, larger).or(self.stream.session_tokens),
            cost_usd: either(stream.cost_usd, transcript.cost_usd, f64::max),
        }
    }
}

/// The figures from one source.
#[derive(Default)]
pub(crate) struct SourceSpend {
    ended_turns: Spend,
    /// The messages of the current turn that no longer fit in `recent_messages`.
    older_messages: Spend,
    recent_messages: VecDeque<(String, Spend)>,
    session_tokens: Option<Tokens>,
    /// The first and the latest running total of the cost.
    session_cost: Option<(f64, f64)>,
    /// Some CLI versions reset the running total on a resume. This is the sum of the totals before each reset.
    cost_before_restarts: f64,
}

impl SourceSpend {
    pub fn add(&mut self, event: &Event) {
        match *event {
            Event::MessageUsage { id, tokens, cost_usd } => self.message(id, Spend { tokens: Some(tokens), cost_usd }),
            Event::TurnUsage(tokens) => self.end_turn(tokens),
            Event::SessionUsage(tokens) => self.session_tokens = Some(tokens),
            Event::SessionCost(total) => {
                let (first, latest) = self.session_cost.unwrap_or((total, total));
                self.cost_before_restarts += if total < latest { latest } else { 0.0 };
                self.session_cost = Some((first, total));
            }
            _ => {}
        }
    }

    /// The tokens and the cost of everything that was added.
    pub fn whole(&self) -> (Option<Tokens>, Option<f64>) {
        let Spend { tokens, cost_usd } = self.total(0.0);
        (tokens, cost_usd)
    }

    fn message(&mut self, id: &str, spend: Spend) {
        match self.recent_messages.iter_mut().rev().find(|(other, _)| other == id && !id.is_empty()) {
            Some((_, earlier)) => *earlier = spend,
            None => self.recent_messages.push_back((id.to_owned(), spend)),
        }
        if self.recent_messages.len() > MAX_RECENT_MESSAGES {
            self.older_messages = self.older_messages + self.recent_messages.pop_front().unwrap_or_default().1;
        }
    }

    /// An interrupted agent reports zero tokens for its turn. The sum of the turn's messages is then used instead.
    fn end_turn(&mut self, tokens: Tokens) {
        let messages = self.messages();
        let tokens = messages.tokens.filter(|_| tokens == Tokens::default()).or(Some(tokens));
        self.ended_turns = self.ended_turns + Spend { tokens, ..messages };
        self.older_messages = Spend::default();
        self.recent_messages.clear();
    }

    fn messages(&self) -> Spend {
        self.recent_messages.iter().fold(self.older_messages, |total, (_, spend)| total + *spend)
    }

    fn total(&self, earlier_cost: f64) -> Spend {
        let cost_usd = self.session_cost.map(|(first, latest)| {
            let included = if first >= earlier_cost { earlier_cost } else { 0.0 };
            (self.cost_before_restarts + latest - included).min(f64::MAX)
        });
        self.ended_turns + self.messages() + Spend { tokens: None, cost_usd }
    }
}
