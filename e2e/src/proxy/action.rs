//! What the proxy can do with a request.

use std::{
    net::{Shutdown, TcpStream},
    thread,
    time::Duration,
};

use anyhow::Result;
use bytes::Bytes;
use kafka_protocol::{
    messages::{ApiKey, FetchRequest},
    protocol::{Decodable, Encodable, HeaderVersion},
};

use super::Request;
use crate::kafka::wire::{decode_response, read_frame, write_frame};

type Edit = Box<dyn FnOnce(&Request, Bytes) -> Result<Bytes> + Send>;

pub enum Action {
    Pass,
    /// Forwards it after this time. The connection's later requests wait behind it.
    Delay(Duration),
    /// Holds the response for as long as it would take at this many bytes a second. A fetch is cut
    /// down to a tenth of that, so that records trickle in.
    Throttle(usize),
    /// Forwards it twice, and passes the second response on.
    Repeat,
    /// Closes the connection. The broker never sees the request.
    DropRequest,
    /// Closes the connection after the broker has acted.
    DropResponse,
    /// Closes the connection now and delivers the request after this time, behind the client's retry.
    DeliverLate(Duration),
    /// Made by [`Request::answer`] and [`Request::fail`].
    Answer(Bytes),
    /// Made by [`Request::replace`].
    Replace(Bytes),
    /// Made by [`Request::edit_response`].
    Edit(Edit),
}

impl Request {
    /// Answers in the broker's place.
    pub fn answer<R: Encodable + HeaderVersion>(&self, response: &R) -> Result<Action> {
        self.response_frame(response).map(Action::Answer)
    }

    /// Forwards another request of the same kind.
    pub fn replace(&self, request: &impl Encodable) -> Result<Action> {
        self.with_body(request).map(Action::Replace)
    }

    /// Forwards the request, and changes the broker's response.
    pub fn edit_response<R>(&self, edit: impl FnOnce(&mut R) + Send + 'static) -> Result<Action>
    where
        R: Decodable + Encodable + HeaderVersion,
    {
        Ok(Action::Edit(Box::new(|request, frame| request.edited(frame, edit))))
    }

    fn asking_at_most(&self, bytes: usize) -> Result<Bytes> {
        match self.api {
            ApiKey::Fetch => {
                self.with_body(&self.decode::<FetchRequest>()?.with_max_bytes(bytes.try_into()?))
            }
            _ => Ok(self.frame.clone()),
        }
    }

    pub(super) fn edited<R>(&self, frame: Bytes, edit: impl FnOnce(&mut R)) -> Result<Bytes>
    where
        R: Decodable + Encodable + HeaderVersion,
    {
        let mut response = decode_response(frame, self.version)?;
        edit(&mut response);
        self.response_frame(&response)
    }
}

impl Action {
    /// Returns the response for the client, or `None` to hang up.
    pub(super) fn perform(
        self,
        request: &Request,
        client: &TcpStream,
        broker: &mut TcpStream,
    ) -> Result<Option<Bytes>> {
        let mut exchange = |frame: &Bytes| write_frame(broker, frame).and_then(|()| read_frame(broker));
        Ok(match self {
            Self::Pass => Some(exchange(&request.frame)?),
            Self::Delay(time) => {
                thread::sleep(time);
                Some(exchange(&request.frame)?)
            }
            Self::Throttle(bytes_per_second) => {
                let response = exchange(&request.asking_at_most(bytes_per_second / 10)?)?;
                thread::sleep(Duration::try_from_secs_f64(response.len() as f64 / bytes_per_second as f64)?);
                Some(response)
            }
            Self::Repeat => {
                exchange(&request.frame)?;
                Some(exchange(&request.frame)?)
            }
            Self::DropRequest => None,
            Self::DropResponse => exchange(&request.frame).map(|_| None)?,
            Self::DeliverLate(time) => {
                client.shutdown(Shutdown::Both)?;
                thread::sleep(time);
                exchange(&request.frame).map(|_| None)?
            }
            Self::Answer(response) => Some(response),
            Self::Replace(frame) => Some(exchange(&frame)?),
            Self::Edit(edit) => Some(edit(request, exchange(&request.frame)?)?),
        })
    }
}
