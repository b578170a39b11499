//! What the tracker makes of writers that are slow, down or idle.

use weir_crds::app::Holder;
use weir_plan::TaskId;

use super::{NOW, Rig, input, program};
use crate::{ObservedOffsets, ProgressMark, ProgressTracker};

const IDLE_AFTER: i64 = 5_000;
const APP: &str = "[{name: main, from: {topic: in, idleAfter: 5s}, to: {topic: out}, steps: [
    {groupBy: {key: value}}, {count: {store: s, window: {tumbling: {size: 1s}, grace: 0s}}}]}]";

/// Two writers of one repartition.
struct Scene {
    writers: [Rig; 2],
    ends: [i64; 2],
    tracker: ProgressTracker,
    reader: TaskId,
    now: i64,
}

impl Scene {
    fn new() -> Self {
        let program = program(APP);
        let writers = [(); 2].map(|()| Rig::new(program.clone()));
        let (tracker, reader) = (
            ProgressTracker::new(program.timing().clone(), |_| 2),
            program.plan().subtopologies[1].id.task(0),
        );
        Self { writers, ends: [0; 2], tracker, reader, now: 0 }
    }

    fn process(&mut self, writer: usize, time: i64) {
        let (offset, rig) = (self.writers[writer].offset(0), &mut self.writers[writer]);
        rig.offer(offset, &input("in", "k", "v", time)).unwrap();
        rig.task.tick(NOW).unwrap();
        rig.commit();
        self.ends[writer] = self.ends[writer].max(offset + 1);
    }

    fn after(&mut self, ms: i64) -> ProgressMark {
        let look = |topic: &str, partition: u32| match topic {
            "in" => ObservedOffsets {
                committed: self.writers[partition as usize].positions[0].as_ref(),
                end: Some(self.ends[partition as usize]),
            },
            _ => ObservedOffsets { committed: None, end: Some(0) },
        };
        self.tracker.observe(look, self.now);
        self.now += ms;
        self.tracker.observe(look, self.now);
        self.tracker.marks(&self.reader).remove(0).1
    }

    fn holders(&self) -> Vec<Holder> {
        self.tracker.holders(&self.reader, 1_000).into_iter().collect()
    }
}

#[test]
fn a_writer_with_unread_input_holds_time_for_as_long_as_it_is_down_and_is_named() {
    let mut scene = Scene::new();
    scene.process(0, 900);
    scene.process(1, 100);
    scene.ends[1] += 1;
    assert_eq!((scene.after(999).time, scene.holders()), (100, vec![]));
    assert_eq!(scene.after(1000 * IDLE_AFTER).time, 100);
    assert_eq!(scene.holders(), [Holder { task: "0_1".into(), topic: "in".into(), partition: 1 }]);

    scene.process(1, 500);
    assert_eq!((scene.after(1_000).time, scene.holders()), (500, vec![]));
}

#[test]
fn a_writer_with_nothing_to_read_holds_time_until_it_is_idle_and_again_once_it_has() {
    let mut scene = Scene::new();
    scene.process(1, 100);
    scene.process(0, 900);
    assert_eq!(scene.after(IDLE_AFTER - 1).time, 100);
    scene.process(0, 950);
    assert_eq!((scene.after(1).time, scene.holders()), (950, vec![]));

    scene.ends[1] += 1;
    scene.process(0, 2000);
    assert!(scene.after(1).time <= 950);
}

#[test]
fn after_a_pause_everywhere_the_first_writer_to_go_on_does_not_leave_the_others_behind() {
    let mut scene = Scene::new();
    scene.process(0, 900);
    scene.process(1, 100);
    assert_eq!(scene.after(IDLE_AFTER).time, 900);
    scene.process(0, 70_000);
    assert!(scene.after(IDLE_AFTER - 1).time <= 900);
    scene.process(0, 71_000);
    assert_eq!(scene.after(1).time, 71_000);
}
