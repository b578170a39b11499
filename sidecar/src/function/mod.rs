//! Calls to the user's functions. They run on a thread of their own, so no worker ever waits for one.

mod codec;

use std::{
    collections::BTreeMap,
    error::Error,
    io,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{runtime::Handle, task::AbortHandle};
use tonic::{Code, Request, Status, client::Grpc, codegen::http::uri::PathAndQuery, transport::Channel};
use weir_engine::{Call, Cause};

use crate::settings::Addresses;

const METHOD: &str = "/weir.function.v1.Function/Process";
const MAX_REPLY_BYTES: usize = 64 << 20;

/// Why a call has given no usable reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    Unavailable(Cause),
    #[error("it has not answered within {0}ms; mend what hangs, or raise its timeout in spec.functions")]
    TimedOut(u64),
    #[error("{0}")]
    Failed(Cause),
}

impl CallError {
    /// The whole text, if `Display` leaves the function's words out.
    pub fn withheld(&self) -> Option<&str> {
        match self {
            Self::Unavailable(cause) | Self::Failed(cause) => cause.withheld(),
            Self::TimedOut(_) => None,
        }
    }
}

pub struct Functions {
    addresses: Addresses,
    /// Made by the first call, so that an app with no function pays nothing.
    client: Mutex<Option<Client>>,
}

struct Client {
    runtime: Handle,
    channels: BTreeMap<String, Channel>,
}

/// Dropping it cancels the call.
pub struct UnderWay(Option<AbortHandle>);

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.iter().for_each(AbortHandle::abort);
    }
}

impl Functions {
    pub fn new(addresses: Addresses) -> Self {
        Self { addresses, client: Mutex::default() }
    }

    /// Returns at once. `done` is called once, unless the call is cancelled.
    pub fn call(
        &self,
        call: &Call,
        done: impl FnOnce(Result<Bytes, CallError>) + Send + 'static,
    ) -> UnderWay {
        let (runtime, channel, address) = match self.channel(&call.function) {
            Ok(found) => found,
            Err(error) => {
                done(Err(error));
                return UnderWay(None);
            }
        };
        let (request, timeout_ms) = (call.request.clone(), call.timeout_ms);
        let task = runtime.spawn(async move {
            let (began, timeout) = (Instant::now(), Duration::from_millis(timeout_ms));
            done(match tokio::time::timeout(timeout, process(channel, request, timeout)).await {
                Ok(Ok(reply)) => Ok(reply),
                // The server knows the deadline too, and may end the call in its own way a little sooner.
                Ok(Err(status)) if began.elapsed() < timeout - timeout / 20 => {
                    Err(explain(&status, &address))
                }
                _ => Err(CallError::TimedOut(timeout_ms)),
            });
        });
        UnderWay(Some(task.abort_handle()))
    }

    pub fn call_and_wait(&self, call: &Call) -> Result<Bytes, CallError> {
        let (done, outcome) = crossbeam_channel::bounded(1);
        let _under_way = self.call(call, move |reply| drop(done.send(reply)));
        outcome.recv().unwrap_or_else(|_| Err(CallError::Failed("the call was cancelled".into())))
    }

    fn channel(&self, function: &str) -> Result<(Handle, Channel, String), CallError> {
        let address = self.addresses.of(function).ok_or_else(|| {
            CallError::Unavailable(Cause::public(format_args!(
                "its address is not known; wait for the rollout that adds its container, \
                 or outside a pod give --function {function}=HOST:PORT"
            )))
        })?;
        let mut client = self.client.lock();
        let client = match &mut *client {
            Some(client) => client,
            none => none.insert(Client::start().map_err(|error| {
                CallError::Unavailable(Cause::public(format_args!("cannot start a thread: {error}")))
            })?),
        };
        let _inside = client.runtime.enter();
        let connect = || address.endpoint.clone().max_frame_size(1 << 20).connect_lazy();
        let channel = client.channels.entry(function.to_owned()).or_insert_with(connect);
        Ok((client.runtime.clone(), channel.clone(), address.text.clone()))
    }
}

impl Client {
    fn start() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = Self { runtime: runtime.handle().clone(), channels: BTreeMap::new() };
        crate::threads::spawn("function", move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(client)
    }
}

async fn process(channel: Channel, batch: Bytes, timeout: Duration) -> Result<Bytes, Status> {
    let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES);
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let mut request = Request::new(batch);
    request.set_timeout(timeout);
    Ok(grpc.unary(request, PathAndQuery::from_static(METHOD), codec::Verbatim).await?.into_inner())
}

/// A status with a source was made here, from the connection's error. Any other is the function's own.
fn explain(status: &Status, address: &str) -> CallError {
    let words = Cause::private(status.message());
    match (std::iter::successors(status.source(), |error| (*error).source()).last(), status.code()) {
        (Some(cause), _) => {
            // Any but the kernel's may repeat what the function has sent.
            let is_kernels =
                cause.downcast_ref::<io::Error>().is_some_and(|error| error.raw_os_error().is_some());
            let cause = if is_kernels { Cause::public(cause) } else { Cause::private(cause) };
            CallError::Unavailable(Cause::new(
                "it does not answer at {}: {}; see its log",
                [Cause::public(address), cause],
            ))
        }
        (None, Code::Unavailable) => CallError::Unavailable(Cause::new("it asks for a retry: {}", [words])),
        (None, Code::NotFound) => CallError::Failed(Cause::new("it lacks the step's handler: {}", [words])),
        (None, code) => CallError::Failed(Cause::new(
            "the call ends with {}: {}",
            [Cause::public(format_args!("{code:?}")), words],
        )),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::a_retry(Status::unavailable("hush"))]
    #[case::another_code(Status::unknown("hush"))]
    #[case::the_transport(Status::from_error(io::Error::other("hush").into()))]
    fn what_a_function_sends_is_only_for_the_log(#[case] status: Status) {
        let error = explain(&status, "unix:socket");
        assert!(!format!("{error} {error:?}").contains("hush"), "{error}");
        assert!(error.withheld().unwrap().contains("hush"));
    }

    #[test]
    fn the_kernels_cause_is_shown() {
        let cause = io::Error::from_raw_os_error(2);
        let words = cause.to_string();
        assert!(explain(&Status::from_error(cause.into()), "unix:socket").to_string().contains(&words));
    }
}
