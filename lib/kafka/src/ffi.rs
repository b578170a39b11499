//! Ownership and conversions for librdkafka's C objects.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::NonNull;
use std::time::Duration;

use rdkafka::bindings as sys;

use crate::TopicPartition;
use crate::error::{ErrorKind, KafkaError, Result};

/// A C object that is destroyed when this is dropped.
pub struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or an object that nobody else frees and that `destroy` frees.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self { pointer, destroy })
    }

    pub fn ptr(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was promised that we own the object and that this function frees it.
        unsafe { (self.destroy)(self.ptr()) }
    }
}

pub fn pointers<T>(objects: &[Owned<T>]) -> Vec<*mut T> {
    objects.iter().map(Owned::ptr).collect()
}

/// Room for the message of a constructor that fails.
pub struct ErrorText([u8; Self::SIZE]);

impl ErrorText {
    pub const SIZE: usize = 512;

    pub fn new() -> Self {
        Self([0; Self::SIZE])
    }

    pub fn ptr(&mut self) -> *mut c_char {
        self.0.as_mut_ptr().cast()
    }

    pub fn error(&self) -> KafkaError {
        let text = CStr::from_bytes_until_nul(&self.0).unwrap_or_default();
        KafkaError::new(ErrorKind::Invalid, text.to_string_lossy())
    }
}

pub fn c_string(text: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| KafkaError::new(ErrorKind::Invalid, format!("{text:?} holds a NUL character")))
}

pub fn millis(duration: Duration) -> c_int {
    c_int::try_from(duration.as_millis()).unwrap_or(c_int::MAX)
}

/// For a constructor that returned null, which it does only for an argument that it rejects.
pub fn rejected(what: &str) -> KafkaError {
    KafkaError::new(ErrorKind::Invalid, format!("{what} is empty or not valid"))
}

/// # Safety
/// `pointer` is null or a live C string. Null gives the empty string.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// # Safety
/// `first` is null, or points to `count` values that outlive `'a`.
pub unsafe fn slice<'a, T>(first: *const T, count: impl TryInto<usize>) -> &'a [T] {
    match count.try_into() {
        // SAFETY: the caller's promise.
        Ok(count) if !first.is_null() => unsafe { std::slice::from_raw_parts(first, count) },
        _ => &[],
    }
}

/// Calls one of librdkafka's accessors that return an array and write its length.
///
/// # Safety
/// `parent` is a live object of the kind that `get` expects.
pub unsafe fn children<P, C>(
    get: unsafe extern "C" fn(*const P, *mut usize) -> *mut *const C,
    parent: *const P,
) -> impl Iterator<Item = *const C> {
    let mut count = 0;
    // SAFETY: the accessor returns `count` pointers, which are copied out at once.
    let children = unsafe {
        let first = get(parent, &raw mut count);
        slice(first, count).to_vec()
    };
    children.into_iter().filter(|child| !child.is_null())
}

pub fn check(code: sys::rd_kafka_resp_err_t, detail: &str) -> Result<()> {
    match code {
        sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
        code => Err(KafkaError::from_code(code.into(), detail)),
    }
}

/// # Safety
/// `error` is null or live. It stays its owner's.
pub unsafe fn check_borrowed(error: *const sys::rd_kafka_error_t) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe { check(sys::rd_kafka_error_code(error), &text(sys::rd_kafka_error_string(error))) }
}

/// # Safety
/// `error` is null, or live and ours to free.
pub unsafe fn check_owned(error: *mut sys::rd_kafka_error_t) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let _owned = Owned::new(error, sys::rd_kafka_error_destroy);
        check_borrowed(error)
    }
}

pub type PartitionList = Owned<sys::rd_kafka_topic_partition_list_t>;

pub fn partition_list<'a>(
    offsets: impl IntoIterator<Item = (&'a TopicPartition, i64)>,
) -> Result<PartitionList> {
    // SAFETY: a new list is ours; `add` copies the name and returns an element of that list.
    unsafe {
        let list =
            Owned::new(sys::rd_kafka_topic_partition_list_new(0), sys::rd_kafka_topic_partition_list_destroy);
        let list = list.ok_or_else(|| rejected("the partition list"))?;
        for (partition, offset) in offsets {
            let topic = c_string(&partition.topic)?;
            (*sys::rd_kafka_topic_partition_list_add(list.ptr(), topic.as_ptr(), partition.index())).offset =
                offset;
        }
        Ok(list)
    }
}

/// A copy of one element of a partition list.
pub struct PartitionEntry {
    pub partition: TopicPartition,
    pub offset: i64,
    pub outcome: Result<()>,
}

/// # Safety
/// `entry` belongs to a live list or result.
pub unsafe fn partition_entry(entry: &sys::rd_kafka_topic_partition_t) -> PartitionEntry {
    // SAFETY: a live element has a name.
    let topic = unsafe { text(entry.topic) };
    PartitionEntry {
        partition: TopicPartition::new(topic, entry.partition.cast_unsigned()),
        offset: entry.offset,
        outcome: check(entry.err, ""),
    }
}

/// # Safety
/// `list` is null or live.
pub unsafe fn partition_entries(list: *const sys::rd_kafka_topic_partition_list_t) -> Vec<PartitionEntry> {
    // SAFETY: a live list has `cnt` elements.
    unsafe {
        let entries = list.as_ref().map(|list| slice(list.elems, list.cnt)).unwrap_or_default();
        entries.iter().map(|entry| partition_entry(entry)).collect()
    }
}
