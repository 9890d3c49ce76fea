//! Registered runs that each beat every five seconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Engine, Http, session_name};

const PERIOD: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 100;

pub struct Beats {
    stop: Arc<AtomicBool>,
    sender: JoinHandle<f64>,
}

impl Beats {
    pub fn start(engine: &Engine, count: u64) -> Self {
        let mut connections: Vec<_> = (0..CONNECTIONS).map(|_| engine.connect()).collect();
        let runs: Vec<String> = thread::scope(|scope| {
            let register = |(first, http): (u64, &mut Http)| -> Vec<String> {
                let asked = (first..count).step_by(CONNECTIONS).map(|number| json!({"session": session_name(number)}));
                asked.map(|asked| http.post("/v1/runs/register", &asked)["run"].as_str().unwrap().to_owned()).collect()
            };
            let shares: Vec<_> =
                (0..).zip(&mut connections).map(|share| scope.spawn(move || register(share))).collect();
            shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
        });
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        Self { stop, sender: thread::spawn(move || send(&runs, connections, &stopped)) }
    }

    /// Returns the beats that were answered, for each second.
    pub fn stop(self) -> u64 {
        self.stop.store(true, Ordering::Relaxed);
        self.sender.join().unwrap().round() as u64
    }
}

/// Evenly spaced and one at a time, so that no two share a wake-up of the engine.
fn send(runs: &[String], mut connections: Vec<Http>, stop: &AtomicBool) -> f64 {
    let began = Instant::now();
    let gap = PERIOD / runs.len() as u32;
    let mut sent = 0;
    while !stop.load(Ordering::Relaxed) {
        thread::sleep((gap * sent as u32).saturating_sub(began.elapsed()));
        connections[sent % CONNECTIONS].post(&format!("/v1/runs/{}/beat", runs[sent % runs.len()]), &json!({}));
        sent += 1;
    }
    sent as f64 / began.elapsed().as_secs_f64()
}
