//! From a key to a change: pin the targets, preview, confirm, act, and say what was seen.

use super::intent::{ActionValue, action_for};
use super::{App, Modal, PromptKind, StatusLevel};
use crate::model::{Action, Awake, Done, Millis, Preview, Result, RunId, Verb, text};
use crate::ui::console::calls::{ProposalId, ProviderCall, SourceAction};
use crate::ui::console::commands::{ActionKey, Command};
use crate::ui::console::rows::{RowInContext, Trouble};

/// A healthy row that slid under the cursor this recently may not be the one that was meant.
const ROW_CHANGE_GUARD: Millis = Millis(700);
/// A confirmation typed ahead of its preview counts for this long.
const HOLD: Millis = Millis::secs(5);

/// One preview of one or several rows.
pub(in crate::ui::console) struct Proposal {
    id: ProposalId,
    pub action_key: ActionKey,
    orders: Vec<SourceAction>,
    /// What was wrong with the targets when the key was pressed.
    pub(super) grounds: Vec<Trouble>,
    /// One for each order, once they have arrived.
    pub previews: Option<Vec<Result<Preview>>>,
    /// Why other marked rows are left alone.
    pub left_out: Vec<String>,
    /// Until then it takes no confirmation, so that it is read first.
    deaf_until: Awake,
    /// When it was confirmed, if that was before the previews arrived.
    confirmed_at: Option<Awake>,
}

impl Proposal {
    pub fn is_single(&self) -> bool {
        self.orders.len() == 1 && self.left_out.is_empty()
    }

    fn chosen(&self, choice: usize) -> Vec<SourceAction> {
        let pairs = self.orders.iter().zip(self.previews.iter().flatten());
        let pick = |(order, preview): (&SourceAction, &Result<Preview>)| {
            Some(SourceAction {
                source: order.source.clone(),
                action: preview.as_ref().ok()?.choices.get(choice)?.action.clone(),
            })
        };
        pairs.filter_map(pick).collect()
    }

    /// Every preview is about the very run or lease that was on screen.
    fn is_on_target(&self) -> bool {
        let pairs = self.orders.iter().zip(self.previews.iter().flatten());
        pairs
            .filter_map(|(order, preview)| Some((order, preview.as_ref().ok()?.choices.first()?)))
            .all(|(order, choice)| target(&choice.action).is_none_or(|named| target(&order.action) == Some(named)))
    }
}

/// The run or the lease that it would end.
fn target(action: &Action) -> Option<&str> {
    match action {
        Action::Kill { run, .. }
        | Action::Archive { run, .. }
        | Action::Retry { run, .. }
        | Action::Fire { run, .. } => run.as_deref().filter(|run| run.parse() != Ok(RunId::NONE)),
        Action::Unlock { lease, .. } => lease.as_deref(),
        _ => None,
    }
}

impl App {
    pub(super) fn begin(&mut self, action_key: ActionKey) {
        if self.options.read_only {
            let why =
                if self.options.as_of.is_some() { "this is a saved snapshot" } else { "this console was opened so" };
            return self
                .show_status(StatusLevel::Note, format!("read-only: {why}, and nothing can be changed from it"));
        }
        let subjects = self.targets();
        let possible = subjects.iter().any(|subject| action_for(action_key, subject, &ActionValue::None).is_ok());
        match action_key {
            ActionKey::Unarchive if !possible && !self.undo.is_empty() => {
                let orders = std::mem::take(&mut self.undo);
                self.act(orders);
            }
            _ if possible && let Some(input) = action_key.value_prompt() => {
                self.prompt(PromptKind::Value { action_key, input, subjects });
            }
            _ => self.propose(action_key, &subjects, &ActionValue::None),
        }
    }

    /// The marked rows, or else the selected one.
    fn targets(&self) -> Vec<RowInContext> {
        let marks = &self.listing().marks;
        if marks.is_empty() || !self.shows_table() {
            return self.subject().into_iter().collect();
        }
        marks.iter().filter_map(|key| self.subject_of(self.view, key)).collect()
    }

    pub(super) fn propose(&mut self, action_key: ActionKey, subjects: &[RowInContext], value: &ActionValue) {
        let mut orders = Vec::new();
        let mut grounds = Vec::new();
        let mut left_out = Vec::new();
        for subject in subjects {
            match action_for(action_key, subject, value) {
                Ok(order) if orders.contains(&order) => {}
                Ok(order) => {
                    grounds.extend(subject.troubles_behind(&order.action));
                    orders.push(order);
                }
                Err(why) => left_out.push(why.message),
            }
        }
        if orders.is_empty() {
            left_out.extend(subjects.is_empty().then(|| "no row is selected".to_owned()));
            return self.show_status_lines(StatusLevel::Note, left_out);
        }
        let in_doubt = self.shifted_at.is_some_and(|at| self.now.awake.since(at) < ROW_CHANGE_GUARD)
            && !subjects.iter().all(RowInContext::is_troubled);
        let deaf_until = self.now.awake + if in_doubt { ROW_CHANGE_GUARD } else { Millis(0) };
        self.latest_proposal.0 += 1;
        self.outbox.calls.push(ProviderCall::Preview(self.latest_proposal, orders.clone()));
        let proposal = Proposal {
            id: self.latest_proposal,
            action_key,
            orders,
            grounds,
            previews: None,
            left_out,
            deaf_until,
            confirmed_at: None,
        };
        if proposal.is_single() && action_key.is_usually_harmless() {
            self.await_off_screen(proposal);
        } else {
            self.modal = Some(Modal::Confirm(proposal));
        }
    }

    fn await_off_screen(&mut self, proposal: Proposal) {
        self.show_status(
            StatusLevel::Busy,
            format!("{}: asking the source…", Command::Act(proposal.action_key).name()),
        );
        self.proposals.push(proposal);
    }

    pub(super) fn answer(&mut self, mut proposal: Proposal, answer: Option<Command>) {
        match answer {
            Some(Command::Choose(_)) if self.now.awake < proposal.deaf_until => {
                self.show_status(StatusLevel::Note, "this had only just changed: check the target, then confirm again");
                self.modal = Some(Modal::Confirm(proposal));
            }
            Some(Command::Choose(0)) if proposal.previews.is_none() => {
                proposal.confirmed_at = Some(self.now.awake);
                self.await_off_screen(proposal);
            }
            Some(Command::Choose(choice))
                if !proposal.chosen(choice).is_empty() && (choice == 0 || proposal.is_single()) =>
            {
                self.carry_out(&proposal, choice);
            }
            _ => self.show_status(StatusLevel::Note, "cancelled; nothing was changed"),
        }
    }

    pub(super) fn on_previews(&mut self, id: ProposalId, previews: Vec<Result<Preview>>) {
        let on_screen = self.modal.take_if(|modal| matches!(modal, Modal::Confirm(proposal) if proposal.id == id));
        let mut proposal = match (on_screen, self.proposals.iter().position(|proposal| proposal.id == id)) {
            (Some(Modal::Confirm(proposal)), _) => proposal,
            (_, Some(at)) => self.proposals.remove(at),
            _ => return,
        };
        if previews.iter().all(Result::is_err) {
            let causes = previews.into_iter().filter_map(Result::err).map(|cause| cause.message);
            return self.show_status_lines(StatusLevel::Failed, causes.collect());
        }
        let is_harmless = proposal.is_single() && previews.iter().flatten().all(|preview| !preview.needs_confirmation);
        proposal.previews = Some(previews);
        let is_confirmed =
            proposal.confirmed_at.is_some_and(|at| self.now.awake.since(at) <= HOLD) && proposal.is_on_target();
        if is_harmless || is_confirmed {
            self.carry_out(&proposal, 0);
        } else if self.modal.is_some() {
            self.show_status(
                StatusLevel::Note,
                format!("{} was not confirmed; nothing was changed", Command::Act(proposal.action_key).name()),
            );
        } else {
            // A second, impatient confirmation was typed for the old question.
            if proposal.confirmed_at.is_some() || !proposal.is_on_target() {
                proposal.deaf_until = self.now.awake + ROW_CHANGE_GUARD;
            }
            self.message.take_if(|message| message.tone == StatusLevel::Busy);
            self.modal = Some(Modal::Confirm(proposal));
        }
    }

    fn carry_out(&mut self, proposal: &Proposal, choice: usize) {
        if self.shows_table() {
            self.listing_mut().marks.clear();
        }
        self.act(proposal.chosen(choice));
        if let Some([Ok(preview)]) = proposal.previews.as_deref() {
            self.show_status(StatusLevel::Busy, format!("{}…", preview.title));
        }
    }

    fn act(&mut self, orders: Vec<SourceAction>) {
        self.show_status(StatusLevel::Busy, format!("acting on {}…", text::count(orders.len(), "row")));
        self.under_way += 1;
        self.outbox.calls.push(ProviderCall::Act(orders));
    }

    /// Opening a session is looking at it.
    pub(super) fn mark_seen(&mut self) {
        let Some(RowInContext { session: Some(session), source, .. }) = self.subject() else { return };
        if session.unseen && !self.options.read_only && !source.cannot.contains_key(Verb::MarkSeen.as_str()) {
            self.under_way += 1;
            let action = Action::MarkSeen { session: session.name };
            self.outbox.calls.push(ProviderCall::Act(vec![SourceAction { source: source.name, action }]));
        }
    }

    pub(super) fn on_acted(&mut self, results: Vec<(SourceAction, Result<Done>)>) {
        self.under_way = self.under_way.saturating_sub(1);
        let total = results.len();
        let mut done = Vec::new();
        let mut warnings = Vec::new();
        let mut failures = Vec::new();
        let mut undo = Vec::new();
        for (SourceAction { source, action }, result) in results {
            match (action, result) {
                (Action::MarkSeen { .. }, Ok(_)) => return,
                (_, Err(cause)) => failures.push(cause.message),
                (action, Ok(result)) => {
                    if let Action::Archive { session, .. } = action {
                        undo.push(SourceAction { source, action: Action::Unarchive { session } });
                    }
                    done.push(result.message);
                    warnings.extend(result.warnings);
                }
            }
        }
        if total > 1 {
            done = vec![format!("{} of {total} done", done.len())];
        }
        if let Some(line) = done.first_mut().filter(|_| !undo.is_empty()) {
            *line += &format!(" ({} undoes it)", self.keymap.key_hint(Command::Act(ActionKey::Unarchive)));
            self.undo = undo;
        }
        let tone = match (failures.is_empty(), warnings.is_empty()) {
            (false, _) => StatusLevel::Failed,
            (true, false) => StatusLevel::Note,
            (true, true) => StatusLevel::Done,
        };
        self.show_status_lines(tone, [done, failures, warnings].concat());
    }
}
