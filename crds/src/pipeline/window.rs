//! Windows of time, and when their results go on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::KAFKA_NAME;
use crate::Duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.tumbling), has(self.hopping), has(self.sliding), has(self.session)].exists_one(set, set)",
    "message": "give exactly one of tumbling, hopping, sliding and session"
}]))]
pub struct Window {
    /// Windows that follow each other without overlap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tumbling: Option<WindowSize>,

    /// Windows that start at a fixed interval, and overlap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hopping: Option<Hopping>,

    /// One window for each set of a key's records that lie within size of each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sliding: Option<WindowSize>,

    /// A window lasts until its key has been silent for a while.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Session>,

    /// How long a window still takes records after its end, in stream time. Defaults to 24h, but emit: Final
    /// requires it. It can be changed without a reset, and windows that have closed stay closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace: Option<Duration>,

    /// With emit: Final, lets stream time follow the wall clock once the input is drained and has been
    /// idle for this long. Defaults to never, so that only a later record closes a window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub close_after_idle: Option<Duration>,

    /// With emit: Final, names the store of results that wait. Defaults to STORE-final-store.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub final_store: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WindowSize {
    /// The length of a window.
    pub size: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hopping {
    /// The length of a window.
    pub size: Duration,
    /// The time between the starts of two windows. At most size.
    pub advance: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Session {
    /// Records that are at most this far apart share a session.
    pub gap: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Emit {
    #[default]
    Every,
    Latest,
    Final,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Within {
    /// A right record may be this much earlier than the left one. Defaults to 0s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Duration>,

    /// A right record may be this much later than the left one. Defaults to 0s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Duration>,

    /// How much longer a record waits for a match that arrives out of order. Defaults to 24h, but Left and
    /// Outer joins require it. It can be changed without a reset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace: Option<Duration>,

    /// For a Left or Outer join, lets stream time follow the wall clock once the inputs are drained and
    /// have been idle for this long. Defaults to never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub close_after_idle: Option<Duration>,
}
