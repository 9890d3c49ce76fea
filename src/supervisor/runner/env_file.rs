//! Reads the file that `--env-file` names.

use std::path::Path;

use crate::model::{Error, Result, dotenv, text};
use crate::os;

const MAX_BYTES: u64 = 1 << 20;

pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>> {
    let parsed: Result<_> = read_bytes(path).and_then(|bytes| dotenv::entries(&text::decode(&bytes)?).collect());
    parsed.map_err(|cause| Error::invalid(format!("can't read the env file {path:?}: {cause}")))
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    // Opening a pipe could wait for ever.
    if !path.metadata().map_err(Error::invalid)?.is_file() {
        return Err(Error::invalid("it is not a regular file"));
    }
    let read = std::fs::File::open(path).and_then(|file| os::read_at_most(file, MAX_BYTES));
    read.map_err(Error::invalid)?.ok_or_else(|| Error::invalid("it is over 1 MiB"))
}
