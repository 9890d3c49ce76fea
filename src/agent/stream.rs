//! Follows a stream line by line: what the agent is doing, what it has spent, and how it ended.

use super::line::{Cli, Event, Line, Tokens};
use crate::model::{Agent, Millis, text};

/// Of sessions, and of subagents at work.
const MOST_REMEMBERED: usize = 64;
const SHOWN_COLUMNS: usize = 300;

/// What a line is evidence of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Meaning {
    /// A sign of life and no more: a retry, or a beat from inside a tool.
    Alive,
    /// Progress that can also follow the result.
    Progress,
    /// Progress that shows the agent has not finished.
    Work,
    /// Work by an agent that has just started.
    Start,
    Result {
        ok: bool,
    },
}

#[derive(Default)]
pub(crate) struct Stream {
    cli: Option<Cli>,
    agent: Agent,
    sessions: Vec<(Cli, String)>,
    /// Sessions that have started and given no result: a script can run several at once.
    at_work: Vec<String>,
    /// Sessions that have given a result. Claude goes on after one when a background task reports.
    answered: Vec<String>,
    subagents: Vec<String>,
    last_said: Option<String>,
    spending: Spending,
}

impl Stream {
    /// What the line means, and its words. `None` if it is not part of a stream.
    pub fn read(&mut self, line: &str) -> Option<(Meaning, String)> {
        let line = Line::parse(line, self.sessions.last().map(|&(cli, _)| cli))?;
        self.cli = Some(line.cli);
        self.spending.count(&line);
        self.track_sessions(&line);
        let words = line.event.words();
        if !words.is_empty() {
            self.agent.activity = Some(short(&words));
        }
        let meaning = self.apply(line.event);
        if matches!(meaning, Meaning::Work | Meaning::Start) {
            (self.agent.retries, self.agent.result, self.agent.is_error) = (0, None, None);
        }
        Some((meaning, words))
    }

    fn track_sessions(&mut self, line: &Line) {
        for session in &line.sessions {
            remember(&mut self.sessions, (line.cli, session.clone()));
        }
        let session = line.sessions.first();
        let has_answered = session.is_some_and(|session| self.answered.contains(session));
        match (&line.event, session) {
            (Event::Started { .. }, Some(session)) => self.set_to_work(session),
            (Event::Thinking | Event::Said(_) | Event::ToolCall { .. }, Some(session)) if has_answered => {
                self.set_to_work(session);
            }
            // A second result of one session says nothing of the others.
            (Event::Result { .. }, _) if has_answered => {}
            // Codex does not say whose result it is.
            (Event::Result { .. }, _) if !self.at_work.is_empty() => {
                self.at_work.remove(self.at_work.iter().position(|other| Some(other) == session).unwrap_or(0));
                session.into_iter().for_each(|session| remember(&mut self.answered, session.clone()));
            }
            _ => {}
        }
    }

    fn set_to_work(&mut self, session: &str) {
        self.answered.retain(|other| other != session);
        remember(&mut self.at_work, session.to_owned());
    }

    fn apply(&mut self, event: Event) -> Meaning {
        let agent = &mut self.agent;
        match event {
            Event::Started { .. } => {
                (agent.tool, self.last_said) = (None, None);
                return Meaning::Start;
            }
            Event::Said(text) => (agent.tool, self.last_said) = (None, Some(short(&text))),
            Event::Thinking | Event::ToolReturned { error: None } => {
                (agent.tool, agent.activity) = (None, Some("thinking".to_owned()));
            }
            Event::ToolReturned { error: Some(_) } => agent.tool = None,
            Event::ToolCall { tool, .. } => agent.tool = Some(short(&tool)),
            Event::SubagentStarted(task) => remember(&mut self.subagents, task),
            Event::Step => {}
            Event::SubagentEnded(task) => {
                self.subagents.retain(|other| *other != task);
                return Meaning::Progress;
            }
            Event::Aside => return Meaning::Progress,
            Event::Pulse => return Meaning::Alive,
            Event::ToolBeat { tool, seconds } => {
                let time = seconds.map(|seconds| format!(" for {}", Millis::secs(seconds))).unwrap_or_default();
                (agent.activity, agent.tool) = (Some(short(&format!("in {tool}{time}"))), Some(short(&tool)));
                return Meaning::Alive;
            }
            Event::Retry(_) => {
                agent.retries = agent.retries.saturating_add(1);
                return Meaning::Alive;
            }
            Event::Result { ok, text, .. } => {
                agent.result = text.as_deref().map(short).or(self.last_said.take());
                (agent.is_error, agent.tool, agent.retries) = (Some(!ok), None, 0);
                let others = self.at_work.len() + self.subagents.len();
                if others == 0 {
                    return Meaning::Result { ok };
                }
                // This turn is over, but the run is not.
                agent.activity = Some(format!("waiting for {}", text::count(others, "other agent")));
                return Meaning::Progress;
            }
        }
        Meaning::Work
    }

    pub fn agent(&self) -> Option<Agent> {
        let tokens = self.spending.tokens();
        Some(Agent {
            kind: self.cli?.name().to_owned(),
            input_tokens: tokens.map(|tokens| tokens.input),
            output_tokens: tokens.map(|tokens| tokens.output),
            cost_usd: self.spending.cost_usd,
            ..self.agent.clone()
        })
    }

    pub fn is_retrying(&self) -> bool {
        self.agent.retries > 0
    }

    pub fn names_a_session(&self) -> bool {
        !self.sessions.is_empty()
    }

    pub(super) fn sessions(&self) -> &[(Cli, String)] {
        &self.sessions
    }
}

fn short(words: &str) -> String {
    text::fit(&text::inert(words.trim()), SHOWN_COLUMNS).into_owned()
}

/// The oldest makes room.
fn remember<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.drain(..list.len().saturating_sub(MOST_REMEMBERED - 1));
        list.push(item);
    }
}

/// Totals over every turn, and every agent, of the run.
#[derive(Default)]
struct Spending {
    ended_turns: Option<Tokens>,
    /// This turn's messages, until its result gives the true figure.
    earlier_messages: Option<Tokens>,
    message: Option<(Option<String>, Tokens)>,
    cost_usd: Option<f64>,
    /// Each result gives its session's cost so far.
    last_cost: Option<(Vec<String>, f64)>,
}

impl Spending {
    fn count(&mut self, line: &Line) {
        if let Event::Result { cost_usd, .. } = line.event {
            let estimate = sum([self.earlier_messages.take(), self.message.take().map(|(_, tokens)| tokens)]);
            self.ended_turns = sum([self.ended_turns, line.tokens.or(estimate)]);
            if let Some(cost) = cost_usd {
                let before = self.last_cost.replace((line.sessions.clone(), cost));
                let counted = before.filter(|(sessions, before)| *sessions == line.sessions && *before <= cost);
                self.cost_usd = Some(self.cost_usd.unwrap_or(0.0) + cost - counted.map_or(0.0, |(_, cost)| cost))
                    .filter(|total| total.is_finite());
            }
        } else if let Some(tokens) = line.tokens {
            let before = self.message.replace((line.message.clone(), tokens));
            let other = before.filter(|(id, _)| id.is_none() || *id != line.message);
            self.earlier_messages = sum([self.earlier_messages, other.map(|(_, tokens)| tokens)]);
        }
    }

    fn tokens(&self) -> Option<Tokens> {
        sum([self.ended_turns, self.earlier_messages, self.message.as_ref().map(|&(_, tokens)| tokens)])
    }
}

fn sum<const N: usize>(parts: [Option<Tokens>; N]) -> Option<Tokens> {
    parts.into_iter().flatten().reduce(|total, part| total + part)
}
