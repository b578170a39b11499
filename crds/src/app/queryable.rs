//! Who may read an app's stores over HTTP.

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

use crate::SecretKeyRef;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("has(self.tokenSecret) != self.open")
        .message("give either tokenSecret or open: true")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Queryable {
    /// Holds the bearer token that readers must send, in the app's namespace. With one token on
    /// each line, any of them is accepted. A change of its content restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_secret: Option<SecretKeyRef>,

    /// Lets anybody who reaches the pods read the stores, with no token.
    #[serde(default)]
    pub open: bool,
}
