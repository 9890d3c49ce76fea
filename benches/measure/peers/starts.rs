//! `unstuck run` beside `pueue add`, the one peer that also takes a call for each job.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::pueue::Pueue;
use super::unstuck::Unstuck;
use super::{JOBS, Supervisor, job, keep_files, sleepers};
use crate::rig::report::{Figure, row, table, target};
use crate::rig::{Samples, output, timed};
use crate::support::{World, wait_until};

const CALLERS: usize = 8;
const ROUNDS: usize = 6;

/// A tool's world, and the command that starts each of its jobs.
type Calls<'a> = (&'a World, Vec<Command>);

pub fn measure(kept: &Path) {
    let parallel = median_of_rounds(kept, |tools| tools.map(from_many_callers));
    let back_to_back = median_of_rounds(kept, |tools| tools.map(one_after_another));
    let interleaved = median_of_rounds(kept, taking_turns);

    println!();
    row("Starting 200 jobs, a call for each", ["unstuck", "pueue"]);
    row("  all of them, from 8 callers at once", parallel.map(Figure::text));
    row("  one call, back to back", back_to_back.map(Figure::text));
    row("  one call, interleaved", interleaved.map(Figure::text));
    table("unstuck against its targets");
    target("200 starts from 8 callers: pueue's time", parallel[0], parallel[1]);
    target("`run`, back to back: 1.5 times pueue's", back_to_back[0], back_to_back[1].mul_f64(1.5));
    target("`run`, interleaved: 1.5 times pueue's", interleaved[0], interleaved[1].mul_f64(1.5));
}

/// Our time and pueue's. Each round has new daemons, and the two take turns to go first.
fn median_of_rounds(kept: &Path, time: impl Fn([Calls; 2]) -> [Duration; 2]) -> [Duration; 2] {
    let round = |round: usize| {
        let ours = Unstuck::new();
        let pueue = Pueue::new();
        let mut tools = [
            (ours.world(), (0..JOBS).map(|number| ours.start_command(&job(number))).collect()),
            (pueue.world(), (0..JOBS).map(|number| pueue.start_command(&job(number))).collect()),
        ];
        tools.rotate_left(round % 2);
        let mut times = time(tools);
        times.rotate_left(round % 2);
        [ours.world(), pueue.world()].into_iter().for_each(|world| keep_files(world, kept));
        times
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    [0, 1].map(|tool| rounds.iter().map(|times| times[tool]).collect::<Samples<_>>().median())
}

/// Until the last call has returned.
fn from_many_callers((world, mut commands): Calls) -> Duration {
    let took = timed(|| {
        std::thread::scope(|scope| {
            for _ in 0..CALLERS {
                let share: Vec<_> = commands.drain(..JOBS / CALLERS).collect();
                scope.spawn(|| share.into_iter().for_each(|command| drop(output(command))));
            }
        });
    });
    await_jobs(world);
    took
}

fn one_after_another((world, commands): Calls) -> Duration {
    let calls: Samples<_> = commands.into_iter().map(|command| timed(|| output(command))).collect();
    await_jobs(world);
    calls.median()
}

fn taking_turns([(first, firsts), (second, seconds)]: [Calls; 2]) -> [Duration; 2] {
    let turn = |(one, other)| [one, other].map(|command| timed(|| output(command)));
    let turns: Vec<_> = firsts.into_iter().zip(seconds).map(turn).collect();
    [first, second].into_iter().for_each(await_jobs);
    [0, 1].map(|tool| turns.iter().map(|times| times[tool]).collect::<Samples<_>>().median())
}

/// pueue answers before its task starts, and that work must not fall into the next timing.
fn await_jobs(world: &World) {
    wait_until("every job to run", || sleepers(world).len() == JOBS);
}
