//! The `function` step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Format, KAFKA_NAME};
use crate::common::FUNCTION_NAME;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Call {
    /// One of spec.functions.
    #[schemars(length(min = 1, max = 40), regex(pattern = FUNCTION_NAME))]
    pub name: String,

    /// Which of the function's handlers gets the records. Defaults to the function's name.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handler: Option<String>,

    /// The handler's state. Each store holds one value for each key.
    #[schemars(length(max = 16))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stores: Vec<CallStore>,

    /// Lets the handler set timers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timers: Option<CallTimers>,

    /// Lets the handler give its outputs new keys, in this format; a later step that goes by key then
    /// repartitions. Without it, an output has the key of its record. It cannot be avro.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_format: Option<Format>,

    /// The format of the outputs' values. Defaults to json. It cannot be avro.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_format: Option<Format>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CallStore {
    /// Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub store: String,

    /// How values are stored. Defaults to json. It cannot be avro.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_format: Option<Format>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CallTimers {
    /// Names the store of the timers, and its changelog topic: APPLICATION_ID-STORE-changelog.
    #[schemars(length(min = 1, max = 249), regex(pattern = KAFKA_NAME))]
    pub store: String,
}
