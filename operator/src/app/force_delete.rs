//! Limits the giving up of the pods of lost nodes, over all apps. No I/O, and no clock.
//!
//! Nodes that go silent together have more likely lost the API server than their power. Their pods
//! still process, and to force-delete them would retire them all.

use std::time::Instant;

use weir_crds::Reason;
use weir_deploy::NotReady;

use crate::settings::AppSettings;

#[derive(Debug, Default)]
pub struct ForceDeleteLimiter {
    /// When too many nodes were last seen down.
    last_outage: Option<Instant>,
    last_deletion: Option<Instant>,
}

impl ForceDeleteLimiter {
    /// Why nothing is given up now. Nodes return one by one, so the stop outlasts the outage.
    pub fn stop(
        &mut self,
        down: usize,
        nodes: usize,
        settings: &AppSettings,
        now: Instant,
    ) -> Option<NotReady> {
        let limit = settings.max_nodes_down_percent;
        let cause = if down > 1 && down * 100 > nodes * usize::from(limit) {
            self.last_outage = Some(now);
            format!("{down} of {nodes} nodes are not ready, which is over --max-nodes-down-percent ({limit})")
        } else {
            self.last_outage.filter(|at| now.saturating_duration_since(*at) < settings.lost_node_timeout)?;
            "too many nodes were down less than --lost-node-timeout ago".to_owned()
        };
        let remedy = "bring the nodes back, or kubectl delete node those that are gone for good";
        Some(NotReady::new(
            Reason::NodesDown,
            format!("no pod or volume is given up, because {cause}; {remedy}"),
        ))
    }

    /// Says whether a pod may be force-deleted now, and if so counts it.
    pub fn take_turn(&mut self, settings: &AppSettings, now: Instant) -> bool {
        let since_last = self.last_deletion.map(|at| now.saturating_duration_since(at));
        let due = since_last.is_none_or(|time| time >= settings.force_delete_interval);
        if due {
            self.last_deletion = Some(now);
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::one_node_of_two(1, 2, false)]
    #[case::one_zone_of_three(10, 30, false)]
    #[case::at_the_limit(4, 10, false)]
    #[case::over_the_limit(5, 10, true)]
    #[case::all(2, 2, true)]
    fn it_stops_when_many_nodes_are_down(#[case] down: usize, #[case] nodes: usize, #[case] stops: bool) {
        let stop = ForceDeleteLimiter::default().stop(down, nodes, &AppSettings::defaults(), Instant::now());
        assert_eq!(stop.is_some(), stops);
    }

    #[test]
    fn the_last_nodes_to_return_get_a_whole_timeout() {
        let (mut limiter, settings, start) =
            (ForceDeleteLimiter::default(), AppSettings::defaults(), Instant::now());
        let stops = [(9, 0), (2, 299), (2, 300)]
            .map(|(down, at)| limiter.stop(down, 10, &settings, start + Duration::from_secs(at)).is_some());
        assert_eq!(stops, [true, true, false]);
    }

    #[test]
    fn one_pod_goes_in_each_interval() {
        let (mut limiter, settings, start) =
            (ForceDeleteLimiter::default(), AppSettings::defaults(), Instant::now());
        let turns = [0, 0, 9, 10, 19, 900, 900]
            .map(|at| limiter.take_turn(&settings, start + Duration::from_secs(at)));
        assert_eq!(turns, [true, false, false, true, false, true, false]);
    }
}
