//! Who runs which task. Each app has one driver, a thread that alone writes its control topic.
//!
//! ```text
//! app controller --Orders--> driver --control topic--> pods
//!        ^                   |  ^                       |
//!        +-----Outlook-------+  +--reports, releases----+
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
mod fleet;
mod handle;
mod metrics;
mod moves;

mod orders;
mod poll;
mod query_progress;
mod roster;

mod settings;
mod summary;

mod topics;
mod versions;
mod view;

pub use dispatch::{QueryOrder, QueryOutlook};
pub use edit::EditOutlook;
pub use fleet::PodFacts;
pub use handle::{Driver, Services};
pub use metrics::PlacementMetrics;
pub use orders::{Orders, Outlook, PodOutlook};
pub use poll::HTTP_PORT;
pub use query_progress::STARTING;
pub use settings::Settings;
pub use topics::{control_topic, digest, owned_by};
