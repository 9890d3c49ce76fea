//! An in-memory store. `load` round-trips every record through JSON, as the real store does.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::state::records::{Claim, Counters, Lease, Reminder, Run, Session, Watcher};
use crate::engine::state::table::Table;
use crate::engine::{Saved, Write};
use crate::model::{ClaimId, Message, PastRun, ReminderId, RunId, SessionId, Token, WatcherId};

#[derive(Default)]
pub struct Disk {
    pub counters: Counters,
    pub sessions: BTreeMap<SessionId, Session>,
    pub reminders: BTreeMap<ReminderId, Reminder>,
    pub runs: BTreeMap<RunId, Run>,
    pub leases: BTreeMap<Token, Lease>,
    pub claims: BTreeMap<ClaimId, Claim>,
    pub watchers: BTreeMap<WatcherId, Watcher>,
    pub messages: BTreeMap<(SessionId, u64), Message>,
    pub history: BTreeMap<RunId, PastRun>,
}

impl Disk {
    pub fn commit(&mut self, writes: &[Write]) {
        for write in writes {
            match write {
                Write::Counters(counters) => self.counters = counters.clone(),
                Write::Session(id, record) => put(&mut self.sessions, *id, record),
                Write::Reminder(id, record) => put(&mut self.reminders, *id, record),
                Write::Run(id, record) => put(&mut self.runs, *id, record),
                Write::Lease(id, record) => put(&mut self.leases, *id, record),
                Write::Claim(id, record) => put(&mut self.claims, *id, record),
                Write::Watcher(id, record) => put(&mut self.watchers, *id, record),
                Write::Message(session, message) => {
                    let earlier = self.messages.insert((*session, message.seq), message.clone());
                    assert!(earlier.is_none(), "message {} was overwritten", message.seq);
                }
                Write::Finished(finished) => {
                    let earlier = self.history.insert(finished.id, finished.run.clone());
                    assert!(earlier.is_none(), "{} ended twice", finished.id);
                }
                Write::Launch(..) | Write::Event { .. } => {}
            }
        }
    }

    pub fn load(&self) -> Saved {
        Saved {
            counters: reread(&self.counters),
            sessions: table(&self.sessions),
            reminders: table(&self.reminders),
            runs: table(&self.runs),
            leases: table(&self.leases),
            claims: table(&self.claims),
            watchers: table(&self.watchers),
        }
    }
}

fn put<Id: Ord, Record: Clone>(records: &mut BTreeMap<Id, Record>, id: Id, record: &Option<Record>) {
    match record {
        Some(record) => records.insert(id, record.clone()),
        None => records.remove(&id),
    };
}

fn table<Id: Copy + Ord, Record: Serialize + DeserializeOwned>(records: &BTreeMap<Id, Record>) -> Table<Id, Record> {
    records.iter().map(|(id, record)| (*id, reread(record))).collect()
}

fn reread<Record: Serialize + DeserializeOwned>(record: &Record) -> Record {
    serde_json::from_str(&serde_json::to_string(record).unwrap()).unwrap()
}
