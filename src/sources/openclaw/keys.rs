//! OpenClaw's session key formats. A job can appear in a key in four forms.

const MAX_SLUG: usize = 64;

fn slugify(text: &str) -> String {
    let lower = text.to_lowercase();
    let parts = lower.split(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '_' | '-')));
    let joined = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-");
    joined.trim_matches('-').chars().take(MAX_SLUG).collect()
}

/// A job's id as the JSON generation writes it in the key of a `main` job's run.
pub(super) fn slug(id: &str) -> String {
    Some(slugify(id)).filter(|slug| !slug.is_empty()).unwrap_or_else(|| "job".to_owned())
}

pub(super) fn agent_id(name: &str) -> String {
    Some(slugify(name)).filter(|id| !id.is_empty()).unwrap_or_else(|| "main".to_owned())
}

/// The key under which `key` is stored for `agent`.
pub(super) fn stored(agent: &str, key: &str) -> String {
    let key = key.trim().to_lowercase();
    if key.starts_with("agent:") { key } else { format!("agent:{}:{key}", agent_id(agent)) }
}

/// The agent and the rest of a stored key.
pub(super) fn split(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix("agent:")?.split_once(':')
}

/// The part before `:run:` in the key of a cron run or of one of its subagents.
pub(super) fn base_of_run(key: &str) -> Option<&str> {
    let (base, _) = key.rsplit_once(":run:")?;
    split(base)?.1.starts_with("cron:").then_some(base)
}

/// Like `base_of_run`, but not for a subagent, which is a run of its own.
pub(super) fn own_base_of_run(key: &str) -> Option<&str> {
    base_of_run(key).filter(|_| !cleanup_job_segment(key).is_some_and(|(_, is_descendant)| is_descendant))
}

/// Parses a cron run's key as OpenClaw's cleanup does. Returns the job segment, and whether the key belongs to a
/// descendant of the run.
pub(super) fn cleanup_job_segment(key: &str) -> Option<(&str, bool)> {
    let mut parts = split(key)?.1.split(':');
    match [parts.next()?, parts.next()?, parts.next()?, parts.next()?] {
        ["cron", job, "run", run] if !job.is_empty() && !run.is_empty() => Some((job, parts.next().is_some())),
        _ => None,
    }
}
