//! One HTTP request to a pod, through the API server's port-forward. No local port is opened.

use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};

use super::{Cluster, newer_release};

/// A pod may run any image.
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub struct Answer {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let words = String::from_utf8_lossy(&self.body[..self.body.len().min(2_000)]);
        ensure!(self.status.is_success(), "{} ({})", words.trim(), self.status);
        serde_json::from_slice(&self.body).map_err(|error| newer_release(&error))
    }
}

pub fn get(path: &str) -> http::request::Builder {
    Request::get(path).header(header::HOST, "localhost")
}

impl Cluster {
    pub async fn fetch(&self, pod: &Pod, port: u16, path: &str) -> Result<Answer> {
        self.send(pod, port, get(path)).await
    }

    pub async fn send(&self, pod: &Pod, port: u16, request: http::request::Builder) -> Result<Answer> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        let mut forward = self.ask(pods.portforward(&pod.name_any(), &[port])).await?;
        let stream = forward.take_stream(port).context("the port-forward has no stream")?;
        let answer = self.exchange(stream, request).await;
        // kubelet says why it closes the stream before it does.
        let complaint = forward.take_error(port).and_then(FutureExt::now_or_never).flatten();
        forward.abort();
        answer.map_err(|error| complaint.map_or(error, |complaint| explain(complaint, port)))
    }

    pub(super) async fn fetch_directly(&self, address: &str, path: &str) -> Result<Answer> {
        let stream = timeout(self.flags.request_timeout, TcpStream::connect(address)).await??;
        self.exchange(stream, get(path)).await
    }

    async fn exchange(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        request: http::request::Builder,
    ) -> Result<Answer> {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let connection = tokio::spawn(connection);
        let exchange = async {
            let (head, body) = sender.send_request(request.body(Empty::<Bytes>::new())?).await?.into_parts();
            let body =
                Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(|error| anyhow!(error))?;
            Ok(Answer { status: head.status, body: body.to_bytes() })
        };
        let answer = timeout(self.flags.request_timeout, exchange).await;
        connection.abort();
        answer.map_err(|_| anyhow!("it does not answer within --request-timeout"))?
    }
}

fn explain(complaint: String, port: u16) -> anyhow::Error {
    match complaint.contains("connection refused") {
        true => anyhow!("nothing listens on port {port}"),
        false => anyhow!(complaint),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refused_connection_is_put_in_other_words() {
        let refused = "error forwarding port 8080 to pod 1f, uid : failed to connect to localhost:8080 inside \
                       namespace \"1f\", IPv4: dial tcp4 127.0.0.1:8080: connect: connection refused";
        assert_eq!(explain(refused.into(), 8080).to_string(), "nothing listens on port 8080");
        assert_eq!(explain("sandbox not found".into(), 8080).to_string(), "sandbox not found");
    }
}
