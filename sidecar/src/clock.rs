//! The wall clock. It times restores and windows, and never decides who may write.

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
