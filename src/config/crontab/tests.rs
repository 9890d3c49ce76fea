//! Tests that crontabs are read as cron reads them.

use std::process::Command;

use super::{Context, Import, parse};
use crate::model::{Leftovers, Span, Zone};

fn context() -> Context {
    let env = [("HOME", "/"), ("LOGNAME", "ops"), ("SHELL", "/bin/sh"), ("PATH", "/usr/bin:/bin")];
    let env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    Context { system: false, env, zone: Zone::UTC, now: "2026-12-25T00:00:00Z".parse().unwrap() }
}

fn read(text: &str) -> Import {
    parse(text, &context())
}

fn output(text: &str) -> String {
    let launch = read(text).jobs.remove(0).spec.launch.unwrap();
    let mut command = Command::new(&launch.command[0]);
    command.args(&launch.command[1..]).env_clear().envs(launch.env).current_dir(launch.cwd);
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn a_job_is_paused_and_no_limit_ends_it() {
    let import = read("# nightly\n\n  30 2 * * *\t/usr/bin/backup.sh --all\n");
    let job = &import.jobs[0];
    assert_eq!((job.line, &*job.text, job.spec.paused), (3, "30 2 * * *\t/usr/bin/backup.sh --all", true));
    let limits = job.spec.limits.resolve(true);
    assert_eq!([limits.auto_kill, limits.timeout, limits.max_wait], [Span::NEVER; 3]);
    assert_eq!(limits.leftovers, Leftovers::Keep);
}

#[test]
fn schedules_fire_when_cron_would() {
    // The 25th is a Friday.
    for (schedule, expected) in [
        ("@weekly", ["12-27 00:00", "01-03 00:00", "01-10 00:00"]),
        ("@midnight", ["12-26 00:00", "12-27 00:00", "12-28 00:00"]),
        ("0 9 1 * Mon", ["12-28 09:00", "01-01 09:00", "01-04 09:00"]),
        ("0 9 */2 * 1", ["01-11 09:00", "01-25 09:00", "02-01 09:00"]),
        ("0 9 1-7 * */7", ["01-03 09:00", "02-07 09:00", "03-07 09:00"]),
        ("0 9 */10 * *", ["12-31 09:00", "01-01 09:00", "01-11 09:00"]),
        ("0 9 1-31 * 1", ["12-25 09:00", "12-26 09:00", "12-27 09:00"]),
        ("0 9 * * 6-7", ["12-26 09:00", "12-27 09:00", "01-02 09:00"]),
        ("0 9 * * 6-0", ["12-26 09:00", "12-27 09:00", "01-02 09:00"]),
        ("0 9 * * 3,5-0/2", ["12-25 09:00", "12-27 09:00", "12-30 09:00"]),
        ("0 9 * * 0-0", ["12-27 09:00", "01-03 09:00", "01-10 09:00"]),
        ("0 9 * * 0-7", ["12-25 09:00", "12-26 09:00", "12-27 09:00"]),
        ("0 9 * * sat-sun", ["12-26 09:00", "12-27 09:00", "01-02 09:00"]),
        ("05 09 1 jan,JUL *", ["01-01 09:05", "07-01 09:05", "01-01 09:05"]),
        ("*/60 */24 * * *", ["12-26 00:00", "12-27 00:00", "12-28 00:00"]),
        ("*/90 1-5/2 * * *", ["12-25 01:00", "12-25 03:00", "12-25 05:00"]),
        ("CRON_TZ=Asia/Tokyo\n0 10 * * *", ["12-25 01:00", "12-26 01:00", "12-27 01:00"]),
        ("TZ=Asia/Tokyo\n0 10 * * *", ["12-25 10:00", "12-26 10:00", "12-27 10:00"]),
    ] {
        let import = read(&format!("{schedule} job"));
        assert!(import.left.is_empty(), "{schedule}: {:?}", import.left);
        let mut slot = context().now;
        let slots = [(); 3].map(|()| {
            slot = import.jobs[0].spec.schedule.after(slot).unwrap();
            slot.utc().format("%m-%d %H:%M").to_string()
        });
        assert_eq!(slots, expected, "{schedule}");
    }
}

#[test]
fn percent_signs_and_variables_reach_the_job_as_under_cron() {
    assert_eq!(output(r"@daily echo 100\% '\d' # not a comment to cron"), "100% \\d\n");
    assert_eq!(output(r"@daily cat%it's $HOME%5\% done"), "it's $HOME\n5% done\n");
    let variables = "A = ' padded '\n\"B\"=$A # kept  \nLOGNAME=other\nHOME=/usr\n";
    let job = "* * * * * C=1 && echo \"[$A][$B][$LOGNAME][$LATER]$(pwd)\"\nLATER=1";
    assert_eq!(output(&format!("{variables}{job}")), "[ padded ][$A # kept][ops][]/usr\n");
    assert_eq!(output("SHELL=/bin/echo\n@daily job"), "-c job\n");
}

#[test]
fn a_skipped_line_is_reported_and_affects_no_other_line() {
    for (line, why, is_mistake) in [
        ("MAILTO=hush@example.org", "MAILTO", false),
        ("@reboot start", "@reboot", false),
        ("0 0 31 2 * job", "never fires", true),
        ("61 * * * * job", "not a cron line", true),
        ("30~10 * * * * job", "not a cron line", true),
        ("* * * * *", "no command", true),
        ("0 * * * * * job", "more than the five", true),
        ("@daily root job", "--system", true),
        ("export KEY=hush a b c d e", "neither a job", true),
        ("CRON_TZ=Mars/Olympus\n@daily job", "CRON_TZ", true),
    ] {
        let import = read(&format!("@daily good\n{line}"));
        let [left] = &import.left[..] else { panic!("{line}: {import:?}") };
        assert!(left.why.contains(why) && !left.why.contains("hush") && left.is_mistake == is_mistake, "{left:?}");
        assert_eq!(import.jobs.len(), 1, "{line}");
    }
}

#[test]
fn a_system_crontab_gives_only_this_users_jobs() {
    let import = parse("@daily ops mine\n0 1 * * * www theirs", &Context { system: true, ..context() });
    assert_eq!(import.jobs[0].spec.launch.as_ref().unwrap().command, ["/bin/sh", "-c", "mine"]);
    assert!(import.jobs.len() == 1 && import.left[0].why.contains("runs as www"));
}

#[test]
fn names_are_readable_distinct_and_independent_of_order() {
    let lines = [
        "@daily cd /srv && nice -n 10 python3 tools/Daily_Report.py >log 2>&1",
        "@daily KEY=hush flock -n /tmp/a.lock /opt/sync",
        "@hourly KEY=hush flock -n /tmp/a.lock /opt/sync",
    ];
    let names = |text: String| read(&text).jobs.iter().map(|job| job.spec.name.to_string()).collect::<Vec<_>>();
    let all = names(lines.join("\n"));
    assert!(all[0].starts_with("daily-report-") && all[1].starts_with("sync-") && all[1] != all[2], "{all:?}");
    assert_eq!(names([lines[2], lines[2]].join("\n")), [all[2].clone(), format!("{}-2", all[2])]);
}

#[test]
fn jobs_that_share_a_program_are_named_by_what_differs_and_known_by_their_earlier_names() {
    let lines = [
        "0 1 * * * ~/bin/cron-runner.sh --env prod jobs/backup.py >> /var/log/cron.log 2>&1",
        "0 2 * * * ~/bin/cron-runner.sh --env prod --job=digest >> /var/log/cron.log 2>&1",
        "0 3 * * * ~/bin/cron-runner.sh --env prod --token hush API_KEY=hush -phush -u ops:hush rotate-keys",
    ];
    let jobs = read(&lines.join("\n")).jobs;
    for ((job, line), expected) in jobs.iter().zip(lines).zip(["backup", "digest", "rotate-keys"]) {
        let name = job.spec.name.as_str();
        assert!(name.starts_with(&format!("cron-runner-{expected}-")), "{name}");
        let alone = read(line).jobs.remove(0).spec.name;
        assert_eq!(alone.as_str().len(), "cron-runner-123456".len());
        assert!(jobs.iter().all(|other| other.identity.matches(alone.as_str()) == (other.line == job.line)));
    }
}

#[test]
fn a_tilde_picks_one_value_in_its_range_and_the_same_one_each_time() {
    let fields = |job: u32| {
        let schedule = read(&format!("~ 3~5 ~ * * job-{job}")).jobs.remove(0).spec.schedule.to_string();
        schedule.split(' ').filter_map(|field| field.parse::<u8>().ok()).collect::<Vec<_>>()
    };
    let all: Vec<_> = (0..100).map(fields).collect();
    assert!(all.iter().all(|fields| matches!(fields[..], [0..=59, 3..=5, 1..=31])), "{all:?}");
    assert!((3..=5).all(|hour| all.iter().any(|fields| fields[1] == hour)) && all[7] == fields(7));
    let stepped = read("10~40/20 * * * * job").jobs.remove(0).spec.schedule.to_string();
    assert!((10..30).any(|first| stepped.contains(&format!(" {first}-40/20 "))), "{stepped}");
}

#[test]
fn what_differs_may_be_a_module_a_folder_or_an_address() {
    for (command, expected) in [
        ("python3 -m app.jobs.NAME", "app-jobs-NAME-"),
        ("curl -fsS https://a.test/0b5e77c1-9d/NAME", "curl-NAME-"),
        ("runner jobs/NAME/run.yml", "runner-NAME-"),
        ("/srv/NAME/run.sh", "run-NAME-"),
        ("mysqldump -uroot -pNAMEx -p NAMEy NAME", "mysqldump-NAME-"),
    ] {
        let names = ["billing", "reports"];
        let jobs =
            read(&names.map(|name| format!("0 0 * jan~mar fri~sun {}", command.replace("NAME", name))).join("\n")).jobs;
        assert_eq!(jobs.len(), 2);
        for (job, name) in jobs.iter().zip(names) {
            assert!(job.spec.name.as_str().starts_with(&expected.replace("NAME", name)), "{}", job.spec.name);
        }
    }
}
