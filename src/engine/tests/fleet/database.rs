//! A model of the fleet's database. `fleet::tests` checks that the SQL gives the same answers.

use std::collections::BTreeMap;

use super::SILENT_AFTER;
use crate::model::{
    Answer, AskId, Asks, Blocked, Declaration, Hold, ListedHold, LockAsk, Millis, PassCause, Passed, RevokeCause,
    Revoked, SharedReminder, SlotAsk, Terms, Timestamp, Token, guard_name,
};

const MAX_GAP: Millis = Millis::secs(2);
const QUIET: Millis = Millis(SILENT_AFTER.0 / 2);

type BoxName = &'static str;

#[derive(Debug, Clone)]
struct StoredHold {
    owner: BoxName,
    token: Token,
    terms: Terms,
    granted_at: Timestamp,
    is_confirmed: bool,
}

#[derive(Debug, Clone, Default)]
struct StoredReminder {
    declarations: BTreeMap<BoxName, Declaration>,
    paused: bool,
    paused_at: Option<Timestamp>,
    last_slot: Option<Timestamp>,
    /// The latest slot that was decided here, if it was skipped.
    just_skipped: Option<Timestamp>,
}

#[derive(Debug, Clone, Default)]
pub struct Database {
    at: Timestamp,
    started: Timestamp,
    is_new_server: bool,
    awake: Millis,
    quiet_until: Millis,
    token: u64,
    seen: BTreeMap<BoxName, Millis>,
    holds: BTreeMap<String, StoredHold>,
    waits: Vec<(BoxName, AskId, Vec<String>)>,
    revoked: BTreeMap<(BoxName, Token), Revoked>,
    reminders: BTreeMap<String, StoredReminder>,
}

impl StoredReminder {
    /// Of those that changed at the same time, the first box counts.
    fn latest<Key: Ord>(&self, key: impl Fn(&Declaration) -> Key) -> &Declaration {
        self.declarations.values().rev().max_by_key(|declared| key(declared)).unwrap()
    }

    fn merge_pauses(&mut self) {
        if self.declarations.is_empty() {
            (self.paused, self.paused_at) = (false, None);
            return;
        }
        let latest = self.latest(|declared| declared.history.paused_at);
        if latest.history.paused_at >= self.paused_at {
            (self.paused, self.paused_at) = (latest.paused, latest.history.paused_at);
        }
    }
}

impl Database {
    pub fn new(now: Timestamp) -> Self {
        Self::default().promoted(now)
    }

    pub fn promoted(&self, now: Timestamp) -> Self {
        Self { started: now, is_new_server: true, ..self.clone() }
    }

    pub fn has_holds(&self) -> bool {
        !self.holds.is_empty()
    }

    fn advance(&mut self, now: Timestamp) {
        let gap = now.since(std::mem::replace(&mut self.at, now));
        if std::mem::take(&mut self.is_new_server) || gap > MAX_GAP {
            self.quiet_until = self.awake + QUIET;
        } else {
            self.awake += gap;
        }
    }

    fn is_quiet(&self) -> bool {
        self.awake < self.quiet_until
    }

    fn is_silent(&self, name: BoxName) -> bool {
        self.awake - self.seen[name] > SILENT_AFTER
    }

    fn takeover_in(&self, hold: &StoredHold) -> Option<Millis> {
        Some((self.seen[hold.owner] + hold.terms.takeover_ms?).max(self.quiet_until) - self.awake)
    }

    fn revoke_where(&mut self, cause: RevokeCause, is_lost: impl Fn(&Self, &StoredHold) -> bool) {
        for (name, hold) in self.holds.clone() {
            if is_lost(self, &hold) {
                self.holds.remove(&name);
                self.revoked.insert((hold.owner, hold.token), Revoked { name, token: hold.token, cause });
            }
        }
    }

    /// Returns false if the box is up, or not known.
    pub fn forget(&mut self, name: BoxName, now: Timestamp) -> bool {
        let mut advanced = self.clone();
        advanced.advance(now);
        let is_idle = now.since(self.at.max(self.started)) > SILENT_AFTER;
        if !self.seen.contains_key(name) || !(is_idle || advanced.is_silent(name)) {
            return false;
        }
        self.revoke_where(RevokeCause::Operator, |_, hold| hold.owner == name);
        self.seen.remove(name);
        self.waits.retain(|(owner, ..)| *owner != name);
        self.reminders.values_mut().for_each(|reminder| drop(reminder.declarations.remove(name)));
        self.reminders.values_mut().for_each(StoredReminder::merge_pauses);
        true
    }

    pub fn sync(&mut self, me: BoxName, asks: &Asks, now: Timestamp) -> Answer {
        self.advance(now);
        self.seen.insert(me, self.awake);
        self.revoke_where(RevokeCause::Takeover, |database, hold| database.takeover_in(hold) == Some(Millis(0)));
        self.release_unlisted(me, asks);
        asks.holds.iter().for_each(|listed| self.repeat(me, listed));
        self.reminders.values_mut().for_each(|reminder| drop(reminder.declarations.remove(me)));
        for declared in &asks.reminders {
            let reminder = self.reminders.entry(declared.name.clone()).or_default();
            reminder.declarations.insert(me, declared.clone());
            reminder.last_slot = reminder.last_slot.max(declared.history.last_taken);
        }
        self.reminders.values_mut().for_each(StoredReminder::merge_pauses);
        let passed = asks
            .slots
            .iter()
            .filter_map(|ask| Some(Passed { ask: ask.terms.ask, why: self.ask_for_slot(me, ask)? }))
            .collect();
        let blocked = asks.locks.iter().filter_map(|ask| self.ask_for_locks(me, ask)).collect();
        let mut holds: Vec<_> =
            self.holds.keys().filter_map(|name| self.describe(name)).filter(|hold| hold.box_name == me).collect();
        holds.sort_by_key(|hold| hold.token);
        let own = self.reminders.iter().filter(|(_, reminder)| reminder.declarations.contains_key(me));
        Answer {
            is_quiet: self.is_quiet(),
            holds,
            revoked: self.revoked.iter().filter(|((owner, _), _)| *owner == me).map(|(_, it)| it.clone()).collect(),
            blocked,
            passed,
            reminders: own.map(|(name, _)| self.shared(name)).collect(),
        }
    }

    fn release_unlisted(&mut self, me: BoxName, asks: &Asks) {
        let is_listed = |token: Token| asks.holds.iter().any(|listed| listed.token == token);
        let terms = asks.slots.iter().map(|ask| &ask.terms).chain(asks.locks.iter().map(|ask| &ask.terms));
        let asked: Vec<_> = terms.map(|terms| terms.ask).collect();
        let is_asked = |hold: &StoredHold| !hold.is_confirmed && asked.contains(&hold.terms.ask);
        self.holds.retain(|_, hold| hold.owner != me || is_listed(hold.token) || is_asked(hold));
        self.revoked.retain(|(owner, token), _| *owner != me || is_listed(*token));
        self.waits.retain(|(owner, ask, _)| *owner != me || asked.contains(ask));
    }

    fn repeat(&mut self, me: BoxName, ListedHold { name, token, terms }: &ListedHold) {
        if self.revoked.contains_key(&(me, *token)) {
            return;
        }
        let conflict = |token| Revoked { name: name.clone(), token, cause: RevokeCause::Conflict };
        let mut granted_at = self.at;
        match self.holds.get(name) {
            Some(stored) if stored.token > *token || (stored.token == *token && stored.owner != me) => {
                return drop(self.revoked.insert((me, *token), conflict(*token)));
            }
            Some(stored) if stored.token == *token => granted_at = stored.granted_at,
            Some(stored) if stored.owner != me => {
                drop(self.revoked.insert((stored.owner, stored.token), conflict(stored.token)))
            }
            _ => {}
        }
        self.token = self.token.max(token.0);
        let hold = StoredHold { owner: me, token: *token, terms: terms.clone(), granted_at, is_confirmed: true };
        self.holds.insert(name.clone(), hold);
    }

    fn grant(&mut self, me: BoxName, name: &str, terms: &Terms) {
        self.token = (self.token + 1).max(self.at.unix_ms().unsigned_abs() * 1000);
        let hold = StoredHold {
            owner: me,
            token: Token(self.token),
            terms: terms.clone(),
            granted_at: self.at,
            is_confirmed: false,
        };
        self.holds.insert(name.to_owned(), hold);
    }

    fn is_granted(&self, me: BoxName, name: &str, ask: AskId) -> bool {
        self.holds.get(name).is_some_and(|hold| hold.owner == me && hold.terms.ask == ask)
    }

    fn ask_for_slot(&mut self, me: BoxName, ask: &SlotAsk) -> Option<PassCause> {
        let guard = guard_name(&ask.reminder);
        let shared = self.shared(&ask.reminder);
        let reminder = &self.reminders[&ask.reminder];
        if ask.expires_at.is_some_and(|expiry| self.at > expiry) {
            self.holds.retain(|_, hold| (hold.owner, hold.terms.ask) != (me, ask.terms.ask));
            return Some(PassCause::Late);
        }
        match () {
            () if self.is_granted(me, &guard, ask.terms.ask) => return None,
            () if ask.by_operator => {}
            () if shared.paused || shared.schedule != reminder.declarations[me].schedule => {
                return Some(PassCause::SitsOut);
            }
            () if reminder.just_skipped == Some(ask.at) => return Some(PassCause::Skipped),
            () if Some(ask.at) <= reminder.last_slot => return Some(PassCause::Taken),
            () if ask.at > self.at => return Some(PassCause::Early),
            () => {}
        }
        if self.is_quiet() {
            return None;
        }
        let is_held = self.holds.contains_key(&guard);
        let reminder = self.reminders.get_mut(&ask.reminder).unwrap();
        if !ask.by_operator {
            reminder.last_slot = Some(ask.at);
            reminder.just_skipped = Some(ask.at);
        }
        if !is_held {
            reminder.just_skipped = None;
            self.grant(me, &guard, &ask.terms);
        }
        is_held.then_some(PassCause::Skipped)
    }

    fn ask_for_locks(&mut self, me: BoxName, LockAsk { names, is_try, terms }: &LockAsk) -> Option<Blocked> {
        if names.iter().all(|name| self.is_granted(me, name, terms.ask)) {
            return None;
        }
        self.holds.retain(|_, hold| (hold.owner, hold.terms.ask) != (me, terms.ask));
        if !self.waits.iter().any(|(owner, ask, _)| (*owner, *ask) == (me, terms.ask)) {
            self.waits.push((me, terms.ask, names.clone()));
        }
        let mut earlier = self.waits.iter().take_while(|(owner, ask, _)| (*owner, *ask) != (me, terms.ask));
        let is_behind =
            earlier.any(|(owner, _, wanted)| !self.is_silent(owner) && wanted.iter().any(|it| names.contains(it)));
        self.waits.retain(|(owner, ask, _)| !is_try || (*owner, *ask) != (me, terms.ask));
        let behind = names.iter().find_map(|name| self.describe(name));
        if behind.is_some() || is_behind || self.is_quiet() {
            return Some(Blocked { ask: terms.ask, behind });
        }
        self.waits.retain(|(owner, ask, _)| (*owner, *ask) != (me, terms.ask));
        names.iter().for_each(|name| self.grant(me, name, terms));
        None
    }

    fn describe(&self, name: &String) -> Option<Hold> {
        let hold = self.holds.get(name)?;
        let waiting = self.waits.iter().filter(|(owner, _, wanted)| wanted.contains(name) && !self.is_silent(owner));
        let (here, elsewhere): (Vec<_>, Vec<_>) = waiting.partition(|(owner, ..)| *owner == hold.owner);
        Some(Hold {
            name: name.clone(),
            box_name: hold.owner.to_owned(),
            ask: hold.terms.ask,
            token: hold.token,
            holder: hold.terms.holder.clone(),
            age_ms: self.at.since(hold.granted_at),
            is_silent: self.is_silent(hold.owner),
            takeover_in_ms: self.takeover_in(hold).filter(|_| self.is_silent(hold.owner)),
            waiters_here: here.len() as u32,
            waiters_elsewhere: elsewhere.len() as u32,
        })
    }

    fn shared(&self, name: &str) -> SharedReminder {
        let reminder = &self.reminders[name];
        let schedule = &reminder.latest(|declared| declared.history.schedule_at).schedule;
        SharedReminder {
            name: name.to_owned(),
            schedule: schedule.clone(),
            paused: reminder.paused,
            paused_at: reminder.paused_at,
            has_runner: reminder
                .declarations
                .iter()
                .any(|(owner, it)| it.schedule == *schedule && !self.is_silent(owner)),
            last_slot: reminder.last_slot,
            guard: self.describe(&guard_name(name)),
        }
    }
}
