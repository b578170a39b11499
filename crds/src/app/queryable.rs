//! Who may read an app's stores over HTTP.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretKeyRef;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.tokenSecret) != self.open",
    "message": "give either tokenSecret or open: true"
}]))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Queryable {
    /// Holds the bearer token that readers must send, in the app's namespace. With one token on
    /// each line, any of them is accepted. A change of its content restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_secret: Option<SecretKeyRef>,

    /// Lets anybody who reaches the pods read the stores, with no token.
    #[serde(default)]
    pub open: bool,

    /// Serves readers over TLS. The Service NAME-stores then has port 443 in place of 80, and reads
    /// over plain HTTP are refused. The pods use TLS among themselves with or without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<QueryableTls>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueryableTls {
    /// A Secret in the app's namespace with tls.crt and tls.key, as cert-manager writes it. A change
    /// of its content restarts no pod.
    #[schemars(length(min = 1, max = 253))]
    pub secret: String,
}
