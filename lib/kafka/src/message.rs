//! A record as librdkafka fetched it, read in place.

use std::{
    ffi::{CStr, c_void},
    ptr::{self, NonNull},
};

use rdkafka::{bindings as sys, error::RDKafkaErrorCode as Code};

use crate::{KafkaError, ffi};

pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// Stands for one partition within one consumer, and is cheap to compare and hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PartitionKey {
    pub(crate) topic: usize,
    pub(crate) partition: i32,
}

/// What a consumer tells in place of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Every committed record below this offset has been delivered, and there is no more for now.
    End(i64),
    /// The position is outside the log, or the log was cut below it. Fetching has stopped.
    OutOfRange(String),
    /// Fetching goes on.
    Failed(KafkaError),
}

#[repr(transparent)]
pub struct Message(NonNull<sys::rd_kafka_message_t>);

impl Message {
    fn raw(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: we own the message until we are dropped.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn partition(&self) -> PartitionKey {
        PartitionKey { topic: self.raw().rkt.addr(), partition: self.raw().partition }
    }

    /// `None` for a record.
    #[inline]
    pub fn notice(&self) -> Option<Notice> {
        (self.raw().err != sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| self.read_notice())
    }

    #[cold]
    fn read_notice(&self) -> Notice {
        let text = String::from_utf8_lossy(self.value().unwrap_or_default());
        match Code::from(self.raw().err) {
            Code::PartitionEOF => Notice::End(self.offset()),
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
                Notice::OutOfRange(text.into_owned())
            }
            code => Notice::Failed(KafkaError::from_code(code, &text)),
        }
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.raw().offset
    }

    /// In epoch ms; -1 if it has none.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        // SAFETY: the message is live, and the kind of timestamp is optional.
        unsafe { sys::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) }
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the bytes belong to the message.
        unsafe { nullable(self.raw().key, self.raw().key_len) }
    }

    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the bytes belong to the message.
        unsafe { nullable(self.raw().payload, self.raw().len) }
    }

    /// Replaces the contents of `into`.
    pub fn headers<'a>(&'a self, into: &mut Vec<Header<'a>>) {
        into.clear();
        let (mut headers, mut name, mut value, mut size) = (ptr::null_mut(), ptr::null(), ptr::null(), 0);
        let succeeded = |code| code == sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
        // SAFETY: the headers, their names and their values belong to the message, which is live.
        unsafe {
            if !succeeded(sys::rd_kafka_message_headers(self.0.as_ptr(), &raw mut headers)) {
                return;
            }
            while succeeded(sys::rd_kafka_header_get_all(
                headers,
                into.len(),
                &raw mut name,
                &raw mut value,
                &raw mut size,
            )) {
                into.push((CStr::from_ptr(name).to_bytes(), nullable(value, size)));
            }
        }
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: we own the message.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// # Safety
/// `first` is null, or points to `length` bytes that outlive `'a`.
#[inline]
unsafe fn nullable<'a>(first: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!first.is_null()).then(|| unsafe { ffi::slice(first.cast::<u8>(), length) })
}
