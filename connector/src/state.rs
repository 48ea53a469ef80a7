use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const VERSION: u32 = 1;

/// What one end of a job needs in order to resume from a checkpoint, as text to be stored.
///
/// The states that this crate makes carry their version, stay readable by every later release, and
/// hold no password. The default is the empty state of an end that has nothing to remember.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State(String);

#[derive(Serialize, Deserialize)]
struct Labelled<K, T> {
    kind: K,
    version: u32,
    state: T,
}

impl State {
    /// A state from its stored text.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text to store.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn encode(kind: &str, state: &impl Serialize) -> Self {
        let labelled = Labelled { kind, version: VERSION, state };
        Self(serde_json::to_string(&labelled).expect("a state has only text for keys"))
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, kind: &str) -> Result<T> {
        let unreadable =
            |error| Error::Checkpoint(format!("the state of its {kind} is not valid ({error})"));
        let found: Labelled<String, serde_json::Value> =
            serde_json::from_str(&self.0).map_err(unreadable)?;
        if found.kind != kind {
            let problem = format!("it has the state of the {}, not of the {kind}", found.kind);
            return Err(Error::Checkpoint(problem));
        }
        if found.version != VERSION {
            let problem = format!("it has version {}, which needs a newer Leveret", found.version);
            return Err(Error::Checkpoint(problem));
        }
        T::deserialize(found.state).map_err(unreadable)
    }
}
