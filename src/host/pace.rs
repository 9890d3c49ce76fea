//! Under a steady stream of beats, takes them a few at a time: waking for each costs more than handling it.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(2);
/// This many light batches in a row, each within half a pause of the last, make a stream.
const STREAM: u32 = 8;

#[derive(Default)]
pub(super) struct Pace {
    streak: u32,
    last: Option<Instant>,
}

impl Pace {
    /// How long to let the next batch gather. `newest` is when this one's last change was asked for,
    /// and is `None` if the batch did anything more than beats do.
    pub fn pause_after(&mut self, newest: Option<Instant>, now: Instant) -> Option<Duration> {
        // Clients that went quiet during a pause were only waiting for their answers, and must not be slowed.
        let mark = if self.streak >= STREAM { newest } else { newest.and(self.last) };
        self.streak = if mark.is_some_and(|mark| now - mark < PAUSE / 2) { (self.streak + 1).min(STREAM) } else { 0 };
        self.last = Some(now);
        (self.streak == STREAM).then_some(PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stream_that_keeps_coming_is_gathered() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let at = |micros| start + Duration::from_micros(micros);
        let pauses: Vec<_> = (0..=8).map(|beat| pace.pause_after(Some(at(beat * 500)), at(beat * 500))).collect();
        assert_eq!(pauses.iter().position(Option::is_some), Some(8));
        assert_eq!(pace.pause_after(Some(at(5900)), at(6000)), Some(PAUSE));
        assert_eq!(pace.pause_after(Some(at(6100)), at(8000)), None);
        assert!((0..20).all(|write| pace.pause_after(None, at(8000 + write)).is_none()));
    }
}
