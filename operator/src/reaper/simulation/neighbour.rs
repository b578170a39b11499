//! A second namespace, whose team applies, edits and deletes resources for the first one's topic names.
//!
//! It has resources in both installations, and the first namespace in one. The first never hands a topic over.

use serde_json::json;
use weir_crds::DeletionPolicy;
use weir_crds::topic::ManagedTopicSpec;

use super::clusters::{SECOND, SimulatedClusters};

/// How often the histories got to where the rules matter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reached {
    /// The second namespace asked for a topic of the first that no resource of the first named any more.
    pub unguarded_topics: usize,
    pub topics_of_its_own: usize,
}

pub fn set_retention(spec: &mut ManagedTopicSpec, time: &str) {
    spec.retention = serde_json::from_value(json!({"time": time})).unwrap();
}

impl SimulatedClusters {
    pub(super) fn neighbour_step(&mut self, name: &str, topic: &str) {
        let (me, key) = (self.rng.usize(..2), format!("{SECOND}/{name}"));
        match self.rng.u8(..10) {
            0 => self.apply_resource(me, SECOND, name, topic),
            1..5 => self.delete_resource(me, &key),
            _ => self.edit_resource(me, &key),
        }
    }

    fn edit_resource(&mut self, me: usize, key: &str) {
        let resource = self.installations[me].resources.get_mut(key);
        let Some(resource) = resource.filter(|resource| resource.metadata.deletion_timestamp.is_none())
        else {
            return;
        };
        let spec = &mut resource.spec;
        match self.rng.u8(..4) {
            0 => set_retention(spec, ["1m", "1h", "2h"][self.rng.usize(..3)]),
            1 => spec.adopt = !spec.adopt,
            2 => *spec.incarnation.get_or_insert(0) += 1,
            _ if spec.deletion_policy == DeletionPolicy::Delete => {
                spec.deletion_policy = DeletionPolicy::Retain
            }
            _ => spec.deletion_policy = DeletionPolicy::Delete,
        }
    }
}
