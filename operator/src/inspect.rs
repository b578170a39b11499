//! The lists that are too long for a status. Controllers register them, and the HTTP server reads them.

use std::{collections::BTreeMap, sync::Arc};

use axum::http::StatusCode;
use parking_lot::RwLock;
use serde_json::Value;

pub type Refusal = (StatusCode, String);

type View = Arc<dyn Fn() -> Value + Send + Sync>;

#[derive(Clone, Default)]
pub struct Inspect {
    views: Arc<RwLock<BTreeMap<&'static str, View>>>,
}

impl Inspect {
    /// Serves what `view` returns at `/v1/<name>`.
    pub fn register(&self, name: &'static str, view: impl Fn() -> Value + Send + Sync + 'static) {
        self.views.write().insert(name, Arc::new(view));
    }

    pub fn read(&self, name: &str) -> Result<Value, Refusal> {
        let views = self.views.read().clone();
        match views.get(name) {
            Some(view) => Ok(view()),
            None if views.is_empty() => {
                Err((StatusCode::SERVICE_UNAVAILABLE, "this replica is not the leader\n".to_owned()))
            }
            None => {
                let names = views.into_keys().collect::<Vec<_>>().join(", ");
                Err((StatusCode::NOT_FOUND, format!("no such list; there are: {names}\n")))
            }
        }
    }
}
