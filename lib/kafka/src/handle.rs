//! A librdkafka handle, with its topics.

use std::{
    collections::HashMap,
    ffi::{c_char, c_int},
    mem, ptr, thread,
};

use rdkafka::{bindings as sys, config::NativeClientConfig, types::RDKafkaType};

use crate::{
    Result,
    ffi::{self, ErrorText, Owned},
};

pub struct Handle {
    topics: HashMap<String, Owned<sys::rd_kafka_topic_t>>,
    /// Last, because everything else refers to it.
    client: Owned<sys::rd_kafka_t>,
}

// SAFETY: librdkafka's handles and topics may be used and destroyed from any thread.
unsafe impl Send for Handle {}
// SAFETY: librdkafka locks inside every call on a handle.
unsafe impl Sync for Handle {}

impl Handle {
    pub fn new(kind: RDKafkaType, config: NativeClientConfig) -> Result<Self> {
        let mut cause = ErrorText::new();
        // SAFETY: the configuration is live, and the handle that comes back is ours.
        let client = unsafe {
            sys::rd_kafka_conf_set_log_cb(config.ptr(), Some(log));
            Owned::new(
                sys::rd_kafka_new(kind, config.ptr(), cause.ptr(), ErrorText::SIZE),
                sys::rd_kafka_destroy,
            )
        };
        let client = client.ok_or_else(|| cause.error())?;
        // On success, and only then, the handle has taken the configuration over.
        mem::forget(config);
        Ok(Self { topics: HashMap::new(), client })
    }

    pub fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.client.ptr()
    }

    /// Live for as long as this handle.
    pub fn topic(&mut self, name: &str) -> Result<*mut sys::rd_kafka_topic_t> {
        if let Some(topic) = self.topics.get(name) {
            return Ok(topic.ptr());
        }
        let c_name = ffi::c_string(name)?;
        // SAFETY: the handle is live, the name is copied, and the new reference is ours.
        let topic = unsafe {
            Owned::new(
                sys::rd_kafka_topic_new(self.ptr(), c_name.as_ptr(), ptr::null_mut()),
                sys::rd_kafka_topic_destroy,
            )
        };
        let topic = topic.ok_or_else(|| ffi::rejected("the topic's name"))?;
        Ok(self.topics.entry(name.to_owned()).or_insert(topic).ptr())
    }
}

/// For calls that report through `errno`-style state of the calling thread.
pub fn check_last(status: c_int) -> Result<()> {
    // SAFETY: it only reads a thread-local value.
    if status == 0 { Ok(()) } else { ffi::check(unsafe { sys::rd_kafka_last_error() }, "") }
}

/// Destroying a handle joins librdkafka's threads, and one of them may be waiting for DNS.
pub fn drop_in_background(handle: Handle) {
    // If no thread can be started, the closure is dropped here, and the handle with it.
    let _ = thread::Builder::new().name("kafka-drop".to_owned()).spawn(move || drop(handle));
}

unsafe extern "C" fn log(
    _: *const sys::rd_kafka_t,
    level: c_int,
    facility: *const c_char,
    line: *const c_char,
) {
    const SYSLOG_ERROR: c_int = 3;
    // SAFETY: librdkafka passes live C strings.
    let (facility, line) = unsafe { (ffi::text(facility), ffi::text(line)) };
    // Failures to connect repeat for each client and broker, and reach the caller as errors anyway.
    if level <= SYSLOG_ERROR && !matches!(facility.as_str(), "FAIL" | "ERROR") {
        tracing::warn!(target: "librdkafka", facility, "{line}");
    } else {
        tracing::debug!(target: "librdkafka", facility, "{line}");
    }
}
