//! A librdkafka handle that runs admin requests.
//!
//! Each request has a queue of its own, so any number of threads can share the handle, and a
//! caller wakes the moment that its answer arrives.

use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::bindings as sys;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaType;

use crate::error::{ErrorKind, KafkaError, Result};
use crate::ffi::{self, ErrorText, Owned};
use crate::handle::{self, Handle};
use crate::settings::ClientSettings;

/// How long a request may go unanswered before a refused login is taken for the cause.
const LOGIN_PATIENCE: Duration = Duration::from_secs(1);
/// librdkafka reports a connection error that goes on only this often.
const ERROR_REPEAT: Duration = Duration::from_secs(31);

pub type Operation = sys::rd_kafka_admin_op_t;
pub type Event = Owned<sys::rd_kafka_event_t>;

/// An admin function that takes an array of objects.
type Start<T> = unsafe extern "C" fn(
    *mut sys::rd_kafka_t,
    *mut *mut T,
    usize,
    *const sys::rd_kafka_AdminOptions_t,
    *mut sys::rd_kafka_queue_t,
);

/// The arguments that every admin function takes. They are live while `send` runs.
pub struct Request {
    pub client: *mut sys::rd_kafka_t,
    pub options: *mut sys::rd_kafka_AdminOptions_t,
    pub queue: *mut sys::rd_kafka_queue_t,
}

#[derive(Clone)]
struct ClientError {
    at: Instant,
    cause: KafkaError,
}

impl ClientError {
    fn is_fresh_refusal(&self) -> bool {
        self.cause.is_authentication() && self.at.elapsed() < ERROR_REPEAT
    }
}

pub struct Client {
    handle: ManuallyDrop<Handle>,
    /// Why connecting last failed, if nothing has been answered since.
    last_error: Mutex<Option<ClientError>>,
}

impl Client {
    pub fn new(settings: &ClientSettings, client_id: &str) -> Result<Self> {
        let mut config = settings.client_config(client_id);
        config
            .set("enable.sparse.connections", "false")
            .set("topic.metadata.refresh.interval.ms", "10000")
            .set("log.connection.close", "false");
        let config = config.create_native_config()?;
        // SAFETY: the configuration is live.
        unsafe { sys::rd_kafka_conf_set_events(config.ptr(), sys::RD_KAFKA_EVENT_ERROR) };
        let handle = Handle::new(RDKafkaType::RD_KAFKA_PRODUCER, config)?;
        Ok(Self { handle: ManuallyDrop::new(handle), last_error: Mutex::new(None) })
    }

    pub fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.handle.ptr()
    }

    /// Lets `send` start one request, and waits for its result.
    pub fn call(
        &self,
        operation: Operation,
        timeout: Duration,
        send: impl FnOnce(&Request) -> Result<()>,
    ) -> Result<Event> {
        let mut cause = ErrorText::new();
        // SAFETY: the handle is live, and both new objects are ours.
        let (options, queue) = unsafe {
            let options = sys::rd_kafka_AdminOptions_new(self.ptr(), operation);
            let queue = sys::rd_kafka_queue_new(self.ptr());
            (
                Owned::new(options, sys::rd_kafka_AdminOptions_destroy),
                Owned::new(queue, sys::rd_kafka_queue_destroy),
            )
        };
        let (options, queue) = options.zip(queue).ok_or_else(|| ffi::rejected("the request"))?;
        // SAFETY: the options are live, and the buffer has the stated size.
        let code = unsafe {
            sys::rd_kafka_AdminOptions_set_request_timeout(
                options.ptr(),
                ffi::millis(timeout),
                cause.ptr(),
                ErrorText::SIZE,
            )
        };
        ffi::check(code, "").map_err(|_| cause.error())?;
        send(&Request { client: self.ptr(), options: options.ptr(), queue: queue.ptr() })?;

        let started = Instant::now();
        loop {
            if let Some(event) = poll(&queue, LOGIN_PATIENCE) {
                return self.explain(outcome(&event)).map(|()| event);
            }
            if let Some(last_error) = self.last_error().filter(ClientError::is_fresh_refusal) {
                return Err(last_error.cause);
            }
            if started.elapsed() > timeout + LOGIN_PATIENCE {
                return self.explain(Err(Code::OperationTimedOut.into()));
            }
        }
    }

    /// # Safety
    /// `start` is librdkafka's function for `operation`.
    pub unsafe fn call_on<T>(
        &self,
        operation: Operation,
        start: Start<T>,
        objects: &[Owned<T>],
        timeout: Duration,
    ) -> Result<Event> {
        self.call(operation, timeout, |request| {
            let mut objects = ffi::pointers(objects);
            // SAFETY: the arguments are live, and librdkafka copies them.
            unsafe {
                start(request.client, objects.as_mut_ptr(), objects.len(), request.options, request.queue)
            };
            Ok(())
        })
    }

    /// librdkafka answers every failure to connect with a time-out. This puts the cause back.
    pub fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        match (outcome, self.last_error()) {
            (Err(error), Some(ClientError { cause, .. })) if error.is_transient() => {
                Err(cause.context(error))
            }
            (Err(error), _) => Err(error),
            (Ok(value), _) => {
                *self.last_error.lock() = None;
                Ok(value)
            }
        }
    }

    fn last_error(&self) -> Option<ClientError> {
        let mut last_error = self.last_error.lock();
        // SAFETY: the handle is live, and the reference to its queue is ours to give back.
        let queue =
            unsafe { Owned::new(sys::rd_kafka_queue_get_main(self.ptr()), sys::rd_kafka_queue_destroy) }?;
        while let Some(event) = poll(&queue, Duration::ZERO) {
            let Err(error) = outcome(&event) else { continue };
            // One error only sums up the others, and a refusal explains the disconnects that follow it.
            let is_explained =
                |known: &ClientError| error.code() == Some(Code::AllBrokersDown) || known.is_fresh_refusal();
            if error.is_authentication() {
                *last_error = Some(ClientError { at: Instant::now(), cause: error });
            } else if !last_error.as_ref().is_some_and(is_explained) {
                let cause = KafkaError::new(ErrorKind::Transient, error.to_string());
                *last_error = Some(ClientError { at: Instant::now(), cause });
            }
        }
        last_error.clone()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        handle::drop_in_background(unsafe { ManuallyDrop::take(&mut self.handle) });
    }
}

fn poll(queue: &Owned<sys::rd_kafka_queue_t>, wait: Duration) -> Option<Event> {
    // SAFETY: the queue is live, and the event that it yields is ours.
    unsafe {
        Owned::new(sys::rd_kafka_queue_poll(queue.ptr(), ffi::millis(wait)), sys::rd_kafka_event_destroy)
    }
}

fn outcome(event: &Event) -> Result<()> {
    // SAFETY: the event is live.
    unsafe {
        ffi::check(
            sys::rd_kafka_event_error(event.ptr()),
            &ffi::text(sys::rd_kafka_event_error_string(event.ptr())),
        )
    }
}
