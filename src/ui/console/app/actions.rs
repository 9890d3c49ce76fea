//! The steps of an action: pick the targets, preview, confirm, act, and show the result.

use super::key_action::{ActionValue, action_for};
use super::{App, Modal, PromptKind, StatusLevel};
use crate::model::{Action, Awake, Done, Millis, Preview, Result, RunId, Verb, text};
use crate::ui::console::calls::{ProposalId, ProviderCall, SourceAction};
use crate::ui::console::commands::{ActionKey, Command};
use crate::ui::console::rows::{Problem, RowInContext};

/// Confirmations are ignored for this long after a healthy row moved under the cursor, since the operator may have
/// meant the row that was there before.
const ROW_CHANGE_DELAY: Millis = Millis(700);
/// How long a confirmation that was typed before its preview arrived stays valid.
const EARLY_CONFIRM_TIMEOUT: Millis = Millis::secs(5);

/// An action on one or more rows that waits for its previews or its confirmation.
pub(in crate::ui::console) struct Proposal {
    id: ProposalId,
    pub action_key: ActionKey,
    actions: Vec<SourceAction>,
    /// Those of `actions` whose session was stuck when the key was pressed.
    stuck: Vec<SourceAction>,
    /// What was wrong with the targets when the key was pressed.
    pub(super) problems: Vec<Problem>,
    /// One for each of `actions`, once they have arrived.
    pub previews: Option<Vec<Result<Preview>>>,
    /// The reason for each marked row that the action does not apply to.
    pub excluded: Vec<String>,
    /// Gives the operator time to read a preview that may not be the expected one.
    ignore_confirm_until: Awake,
    /// When it was confirmed, if that was before the previews arrived.
    confirmed_at: Option<Awake>,
}

impl Proposal {
    pub fn is_single(&self) -> bool {
        self.actions.len() == 1 && self.excluded.is_empty()
    }

    fn chosen(&self, choice: usize) -> Vec<SourceAction> {
        let pairs = self.actions.iter().zip(self.previews.iter().flatten());
        let confirmed = |(requested, preview): (&SourceAction, &Result<Preview>)| {
            let action = preview.as_ref().ok()?.choices.get(choice)?.action.clone();
            // The screen lags behind the source, where a run that was stuck may have recovered.
            let action = if self.stuck.contains(requested) { action.only_if_stuck() } else { action };
            Some(SourceAction { source: requested.source.clone(), action })
        };
        pairs.filter_map(confirmed).collect()
    }

    /// Whether every preview names the same run or lease that was on screen.
    fn previews_match_targets(&self) -> bool {
        let mut pairs = self.actions.iter().zip(self.previews.iter().flatten());
        pairs.all(|(requested, preview)| {
            let named = preview.as_ref().ok().and_then(|preview| target_id(&preview.choices.first()?.action));
            named.is_none_or(|named| target_id(&requested.action) == Some(named))
        })
    }
}

/// The id of the run or the lease that the action would end.
fn target_id(action: &Action) -> Option<&str> {
    match action {
        Action::Kill { run, .. }
        | Action::Close { run, .. }
        | Action::Archive { run, .. }
        | Action::Retry { run, .. }
        | Action::Fire { run, .. } => run.as_deref().filter(|run| run.parse() != Ok(RunId::NONE)),
        Action::Unlock { lease, .. } => lease.as_deref(),
        _ => None,
    }
}

impl App {
    pub(super) fn begin_action(&mut self, action_key: ActionKey) {
        if self.options.read_only {
            let why =
                if self.options.as_of.is_some() { "this is a saved snapshot" } else { "this console was opened so" };
            return self
                .show_status(StatusLevel::Note, format!("read-only: {why}, and nothing can be changed from it"));
        }
        let targets = self.targets();
        let possible = targets.iter().any(|target| action_for(action_key, target, &ActionValue::None).is_ok());
        match action_key {
            ActionKey::Unarchive if !possible && !self.undo.is_empty() => {
                let actions = std::mem::take(&mut self.undo);
                self.act(actions);
            }
            _ if possible && let Some(input) = action_key.value_prompt() => {
                self.open_prompt(PromptKind::Value { action_key, input, targets });
            }
            _ => self.propose(action_key, &targets, &ActionValue::None),
        }
    }

    /// The marked rows, or else the selected one.
    fn targets(&self) -> Vec<RowInContext> {
        let marks = &self.listing().marks;
        if marks.is_empty() || !self.shows_table() {
            return self.current_row().into_iter().collect();
        }
        marks.iter().filter_map(|key| self.row_in_context(self.view, key)).collect()
    }

    pub(super) fn propose(&mut self, action_key: ActionKey, targets: &[RowInContext], value: &ActionValue) {
        let mut actions = Vec::new();
        let mut problems = Vec::new();
        let mut stuck = Vec::new();
        let mut excluded = Vec::new();
        for target in targets {
            match action_for(action_key, target, value) {
                Ok(requested) if actions.contains(&requested) => {}
                Ok(requested) => {
                    let behind = target.problems_behind(&requested.action);
                    stuck.extend(
                        behind.iter().any(|it| matches!(it, Problem::StuckSession(_))).then(|| requested.clone()),
                    );
                    problems.extend(behind);
                    actions.push(requested);
                }
                Err(why) => excluded.push(why.message),
            }
        }
        if actions.is_empty() {
            excluded.extend(targets.is_empty().then(|| "no row is selected".to_owned()));
            return self.show_status_lines(StatusLevel::Note, excluded);
        }
        let may_be_wrong_row = self.cursor_row_changed_at.is_some_and(|at| self.now.awake.since(at) < ROW_CHANGE_DELAY)
            && !targets.iter().all(RowInContext::has_problem);
        let ignore_confirm_until = self.now.awake + if may_be_wrong_row { ROW_CHANGE_DELAY } else { Millis(0) };
        self.latest_proposal.0 += 1;
        self.outbox.calls.push(ProviderCall::Preview(self.latest_proposal, actions.clone()));
        let proposal = Proposal {
            id: self.latest_proposal,
            action_key,
            actions,
            stuck,
            problems,
            previews: None,
            excluded,
            ignore_confirm_until,
            confirmed_at: None,
        };
        if proposal.is_single() && action_key.is_usually_harmless() {
            self.wait_without_dialog(proposal);
        } else {
            self.modal = Some(Modal::Confirm(proposal));
        }
    }

    fn wait_without_dialog(&mut self, proposal: Proposal) {
        self.show_status(
            StatusLevel::Busy,
            format!("{}: asking the source…", Command::Act(proposal.action_key).name()),
        );
        self.proposals.push(proposal);
    }

    pub(super) fn on_confirm_key(&mut self, mut proposal: Proposal, answer: Option<Command>) {
        match answer {
            Some(Command::Choose(_)) if self.now.awake < proposal.ignore_confirm_until => {
                self.show_status(StatusLevel::Note, "this had only just changed: check the target, then confirm again");
                self.modal = Some(Modal::Confirm(proposal));
            }
            Some(Command::Choose(0)) if proposal.previews.is_none() => {
                proposal.confirmed_at = Some(self.now.awake);
                self.wait_without_dialog(proposal);
            }
            Some(Command::Choose(choice))
                if !proposal.chosen(choice).is_empty() && (choice == 0 || proposal.is_single()) =>
            {
                self.execute(&proposal, choice);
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
        let is_confirmed = proposal.confirmed_at.is_some_and(|at| self.now.awake.since(at) <= EARLY_CONFIRM_TIMEOUT)
            && proposal.previews_match_targets();
        if is_harmless || is_confirmed {
            self.execute(&proposal, 0);
        } else if self.modal.is_some() {
            self.show_status(
                StatusLevel::Note,
                format!("{} was not confirmed; nothing was changed", Command::Act(proposal.action_key).name()),
            );
        } else {
            // A repeated confirmation, typed before this preview could be read, must not confirm it.
            if proposal.confirmed_at.is_some() || !proposal.previews_match_targets() {
                proposal.ignore_confirm_until = self.now.awake + ROW_CHANGE_DELAY;
            }
            self.message.take_if(|message| message.level == StatusLevel::Busy);
            self.modal = Some(Modal::Confirm(proposal));
        }
    }

    fn execute(&mut self, proposal: &Proposal, choice: usize) {
        if self.shows_table() {
            self.listing_mut().marks.clear();
        }
        self.act(proposal.chosen(choice));
        if let Some([Ok(preview)]) = proposal.previews.as_deref() {
            self.show_status(StatusLevel::Busy, format!("{}…", preview.title));
        }
    }

    fn act(&mut self, actions: Vec<SourceAction>) {
        self.show_status(StatusLevel::Busy, format!("acting on {}…", text::count(actions.len(), "row")));
        self.in_flight += 1;
        self.outbox.calls.push(ProviderCall::Act(actions));
    }

    /// Marks the current row's session as seen. Called when its page or log is opened.
    pub(super) fn mark_seen(&mut self) {
        let Some(RowInContext { session: Some(session), source, .. }) = self.current_row() else { return };
        if session.unseen && !self.options.read_only && !source.cannot.contains_key(Verb::MarkSeen.as_str()) {
            self.in_flight += 1;
            let action = Action::MarkSeen { session: session.name };
            self.outbox.calls.push(ProviderCall::Act(vec![SourceAction { source: source.name, action }]));
        }
    }

    pub(super) fn on_acted(&mut self, results: Vec<(SourceAction, Result<Done>)>) {
        self.in_flight = self.in_flight.saturating_sub(1);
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
        let level = match (failures.is_empty(), warnings.is_empty()) {
            (false, _) => StatusLevel::Failed,
            (true, false) => StatusLevel::Note,
            (true, true) => StatusLevel::Done,
        };
        self.show_status_lines(level, [done, failures, warnings].concat());
    }
}
