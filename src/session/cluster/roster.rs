//! Who is in the cluster, and whether they all run this version of lalian.
//!
//! Ballista's protocol has no call that asks this. So a client submits [`QUESTION`] in place of a
//! plan, and the scheduler refuses it with the [`Roster`] as its reason. An executor's id holds its
//! version and its threads. These forms must stay the same in every version.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The version that every process of a cluster must have.
pub(super) const VERSION: &str = concat!("lalian ", env!("CARGO_PKG_VERSION"));

/// The operator that asks for the roster.
pub(super) const QUESTION: &[u8] = b"who is there?";

/// A scheduler's version, and the ids of its live executors.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Roster {
    pub version: String,
    pub executors: BTreeSet<String>,
}

/// A new id for an executor of this version.
pub(super) fn executor_id(threads: usize) -> String {
    format!("{VERSION}/{threads}/{:016x}", rand::random::<u64>())
}

impl Roster {
    /// The refusal that carries it.
    pub fn answer(&self) -> Error {
        Error::Data(enclose(self))
    }

    /// How many tasks can run at once.
    pub fn threads(&self) -> usize {
        let threads = |id: &String| id.split('/').nth(1)?.parse::<usize>().ok();
        self.executors.iter().filter_map(threads).sum()
    }

    /// Refuses a scheduler at `address` of another version, and one that has such an executor.
    pub fn check_versions(&self, address: &str) -> Result<()> {
        let mut versions = self.executors.iter().filter_map(|id| id.split('/').next());
        let other = match versions.find(|version| *version != VERSION) {
            _ if self.version != VERSION => format!("runs {}", self.version),
            Some(version) => format!("has an executor that runs {version}"),
            None => return Ok(()),
        };
        Err(Error::Usage(format!(
            "the scheduler at {address} {other}, but this is {VERSION}; the client, the scheduler \
             and the executors must all have the same version"
        )))
    }
}

/// `value` as text that survives being quoted in Ballista's error messages.
pub(super) fn enclose(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    format!("<lalian {}>", URL_SAFE_NO_PAD.encode(json))
}

/// The value that is [enclosed](enclose) in `message`.
pub(super) fn disclose<T: DeserializeOwned>(message: &str) -> Option<T> {
    let (text, _) = message.split_once("<lalian ")?.1.split_once('>')?;
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heard(version: &str, executors: &[String]) -> Roster {
        let roster = Roster {
            version: version.to_owned(),
            executors: executors.iter().cloned().collect(),
        };
        disclose(&format!("Could not parse plan: {:?}", roster.answer())).unwrap()
    }

    #[test]
    fn a_roster_comes_through_a_refusal() {
        let roster = heard(VERSION, &[executor_id(2), executor_id(3)]);
        assert_eq!(roster.threads(), 5);
        roster.check_versions("h:1").unwrap();
    }

    #[test]
    fn another_version_is_refused_by_name() {
        let refusal = |roster: Roster| roster.check_versions("h:1").unwrap_err().to_string();
        assert!(refusal(heard("lalian 0.0.1", &[])).contains("h:1 runs lalian 0.0.1, but"));
        let mixed = heard(VERSION, &[executor_id(1), "lalian 9.0.0/4/ab".to_owned()]);
        assert!(refusal(mixed).contains("an executor that runs lalian 9.0.0"));
    }
}
