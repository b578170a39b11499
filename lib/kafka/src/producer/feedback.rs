//! What librdkafka tells a producer through callbacks: deliveries, and the requests that it sent.

use std::{
    ffi::{c_char, c_int, c_void},
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;
use rdkafka::{bindings as sys, config::NativeClientConfig, error::RDKafkaErrorCode as Code};
use sys::rd_kafka_resp_err_t::{self as RawCode, RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR};

use crate::{ErrorKind, KafkaError, Result, ffi};

const END_TXN: i16 = 26;
const TXN_OFFSET_COMMIT: i16 = 28;

#[derive(Default)]
pub struct Feedback {
    pub deliveries: Mutex<Deliveries>,
    /// The EndTxn and TxnOffsetCommit requests that went out, repeats included.
    pub closing_requests: AtomicU64,
}

#[derive(Default)]
pub struct Deliveries {
    pub first_error: Option<KafkaError>,
    /// For each tag, the offsets from the first record that carried it to the last.
    pub spans: Vec<Option<Range<i64>>>,
}

impl Feedback {
    /// # Safety
    /// `self` stays where it is until the handle made from `config` is destroyed.
    pub unsafe fn attach(&self, config: &NativeClientConfig) -> Result<()> {
        let opaque = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the configuration is live, and the callbacks only share `self`.
        let code = unsafe {
            sys::rd_kafka_conf_set_opaque(config.ptr(), opaque);
            sys::rd_kafka_conf_set_dr_msg_cb(config.ptr(), Some(on_delivery));
            sys::rd_kafka_conf_interceptor_add_on_new(config.ptr(), c"weir".as_ptr(), Some(on_new), opaque)
        };
        ffi::check(code, "")
    }
}

unsafe extern "C" fn on_delivery(
    _: *mut sys::rd_kafka_t,
    message: *const sys::rd_kafka_message_t,
    opaque: *mut c_void,
) {
    // SAFETY: librdkafka passes a live message, and the pointer that `attach` gave it.
    let (message, feedback) = unsafe { (&*message, &*opaque.cast::<Feedback>()) };
    if message.err != NO_ERROR {
        let code = Code::from(message.err);
        // One failure purges the records behind it, and only the first is the cause.
        if !matches!(code, Code::PurgeQueue | Code::PurgeInflight) {
            // SAFETY: a delivery report holds its topic.
            let topic = unsafe { ffi::text(sys::rd_kafka_topic_name(message.rkt)) };
            let error = || KafkaError::from(code).writing_to(&topic).needing("Write on the topic");
            feedback.deliveries.lock().first_error.get_or_insert_with(error);
        }
    } else if let Some(tag) = message._private.addr().checked_sub(1) {
        let Deliveries { first_error, spans } = &mut *feedback.deliveries.lock();
        // A broker may give no offset for a batch that it had already.
        if message.offset < 0 {
            let error =
                || KafkaError::new(ErrorKind::Transient, "the broker did not say where a record lies");
            first_error.get_or_insert_with(error);
        }
        if spans.len() <= tag {
            spans.resize(tag + 1, None);
        }
        let span = spans[tag].get_or_insert(message.offset..0);
        *span = span.start.min(message.offset)..span.end.max(message.offset + 1);
    }
}

unsafe extern "C" fn on_new(
    client: *mut sys::rd_kafka_t,
    _: *const sys::rd_kafka_conf_t,
    opaque: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> RawCode {
    // SAFETY: this callback is the one place where interceptors may be added to a handle.
    unsafe {
        sys::rd_kafka_interceptor_add_on_request_sent(client, c"weir".as_ptr(), Some(on_request_sent), opaque)
    }
}

unsafe extern "C" fn on_request_sent(
    _: *mut sys::rd_kafka_t,
    _: c_int,
    _: *const c_char,
    _: i32,
    api_key: i16,
    _: i16,
    _: i32,
    _: usize,
    opaque: *mut c_void,
) -> RawCode {
    if matches!(api_key, END_TXN | TXN_OFFSET_COMMIT) {
        // SAFETY: it is the pointer that `attach` gave.
        unsafe { &*opaque.cast::<Feedback>() }.closing_requests.fetch_add(1, Ordering::SeqCst);
    }
    NO_ERROR
}
