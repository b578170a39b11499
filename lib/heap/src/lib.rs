//! The sidecar's allocator, and the return of its free pages to the kernel.
//!
//! mimalloc keeps a free page for a second. Batches come and go much faster, so under load those pages
//! are a third of the process. A page that was returned costs a fault at its next use, so a small
//! process keeps them.

use std::{fs, thread, time::Duration};

/// It also takes the place of C's `malloc`, which librdkafka calls for every record.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const NOTABLE_GROWTH: usize = 256 << 10;
/// The wait between two looks at a small process that grows.
const INTERVALS_WHILE_GROWING: u32 = 4;
/// The longest wait between two looks at the size.
const MOST_INTERVALS: u32 = 40;

/// Returns free pages every `interval`, while the process holds over `threshold` bytes and its size moves.
pub fn trim_forever(threshold: usize, interval: Duration) -> ! {
    let (mut settled, mut intervals) = (0, 1);
    loop {
        let bytes = resident_bytes().unwrap_or(0);
        if bytes > threshold && bytes != settled {
            trim();
            (settled, intervals) = (resident_bytes().unwrap_or(0), 1);
        } else {
            (settled, intervals) = (bytes, next_wait(intervals, bytes.saturating_sub(settled)));
        }
        thread::sleep(interval.saturating_mul(intervals));
    }
}

/// Waking is most of what an idle process costs, so it looks less often while nothing grows.
fn next_wait(intervals: u32, growth: usize) -> u32 {
    if growth > NOTABLE_GROWTH { INTERVALS_WHILE_GROWING } else { (2 * intervals).min(MOST_INTERVALS) }
}

fn trim() {
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}

/// `None` where there is no `/proc`.
fn resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib: usize = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib << 10)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn looks_grow_rare_until_the_process_grows() {
        let waits = std::iter::successors(Some(1), |wait| Some(next_wait(*wait, 4096)));
        assert_eq!(waits.take(8).collect::<Vec<_>>(), [1, 2, 4, 8, 16, 32, 40, 40]);
        assert_eq!(next_wait(40, 1 << 20), 4);
    }

    #[test]
    fn what_another_thread_has_freed_leaves_the_process() {
        const MIB: usize = 1 << 20;
        let before = resident_bytes().unwrap();
        drop(black_box((0..32).map(|_| vec![1_u8; 2 * MIB]).collect::<Vec<_>>()));
        thread::spawn(trim).join().unwrap();
        assert!(resident_bytes().unwrap() < before + 16 * MIB);
    }
}
