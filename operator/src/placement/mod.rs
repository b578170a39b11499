//! Who runs which task. Each app has one driver, a thread that alone writes its control topic.
//!
//! ```text
//! app controller --Orders--> driver --control topic--> pods
//!        ^                   |  ^                       |
//!        +--PlacementStatus--+  +--reports, releases----+
//! ```
//!
//! It runs outside reconcile, because a move has to take milliseconds and must not queue behind the
//! API server. It wakes for a release, a pod event, a changed report or new orders.

mod access;
mod assign;
mod balance;

mod dispatch;
mod driver;
mod edit;
mod handle;
mod metrics;
mod moves;
mod pod_tracker;

mod limits;
mod orders;
mod pod_records;
mod poll;
mod query_progress;
mod shared;
mod status;

mod summary;

mod topics;
mod versions;
mod view;

pub use edit::EditSummary;
pub use handle::Driver;
pub use metrics::PlacementMetrics;
pub use orders::{Orders, QueryOrder};
pub use pod_tracker::PodFacts;
pub use poll::HTTP_PORT;
pub use shared::Services;
pub use status::{PlacementStatus, PodPlacement, QueryPlacement};

pub use topics::{control_topic, digest, owned_by};
