//! Asks another pod for one partition, through the same routes that readers use.
//!
//! A pod answers a forwarded request from its own copy or not at all, so none goes round in a circle.
//! Nothing is sent until the peer has shown, in TLS, the key that it wrote to the control topic.

use std::{collections::BTreeMap, net::ToSocketAddrs, sync::Arc, time::Duration};

use axum::http::header::AUTHORIZATION;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Client, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};
use tokio::{sync::Semaphore, task::spawn_blocking};
use weir_plan::Ordinal;

use super::{
    PartitionRequest, Query,
    memory::AnswerBudget,
    params::{Params, Route},
};
use crate::catalog::answer::{Page, Reason, Refusal};
use crate::{
    settings::ORDINAL,
    tls::{PEER_NAME, trusting_only},
};

/// Holds the id of the store's changelog, since the two pods may be on either side of a reset.
pub const FORWARDED: &str = "weir-forwarded";

const IDLE_CONNECTIONS: usize = 8;
const LOOKUPS: usize = 2;
const NO_KEY: &str = "it has published no key, and is asked only over TLS; it is starting, or runs an earlier \
    release and answers for itself until it is replaced";

pub struct Peers {
    template: Option<String>,
    connect_timeout: Duration,
    lookups: Arc<Semaphore>,
    /// Each with the certificate that it trusts, and made by the first request that needs it.
    clients: Mutex<BTreeMap<Ordinal, (Arc<str>, Client)>>,
}

impl Peers {
    pub fn new(template: Option<String>, connect_timeout: Duration) -> Self {
        Self {
            template,
            connect_timeout,
            lookups: Arc::new(Semaphore::new(LOOKUPS)),
            clients: Mutex::default(),
        }
    }

    pub async fn read(
        &self,
        pod: Ordinal,
        query: &Query<'_>,
        piece: &PartitionRequest,
        memory: &AnswerBudget,
    ) -> Result<Page, Refusal> {
        let template = self.template.as_ref();
        let template =
            template.ok_or_else(|| Refusal::unavailable("without --peers, no other pod can be asked"))?;
        let address = template.replace(ORDINAL, &pod.to_string());
        let failed = |error: &(dyn std::error::Error + 'static)| {
            let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
            Refusal::unavailable(format!("{address} does not answer: {cause}"))
        };
        let certificate =
            query.topology.catalog.certificate(pod).ok_or_else(|| Refusal::unavailable(NO_KEY))?;
        let place = Url::parse(&format!("http://{address}")).map_err(|error| failed(&error))?;
        let client = self.client(pod, certificate, &place).map_err(|error| failed(&error))?;
        let port = place.port_or_known_default().unwrap_or_default();
        let url =
            format!("https://{PEER_NAME}:{port}{}", path(query, piece).map_err(|error| failed(&error))?);
        let mut request = client.get(url).header(FORWARDED, query.fingerprint());
        if let Some(token) = &query.call.authorization {
            request = request.header(AUTHORIZATION, token);
        }
        let mut response = request.send().await.map_err(|error| failed(&error.without_url()))?;
        let (mut body, mut share) = (Vec::new(), memory.share());
        while let Some(chunk) = response.chunk().await.map_err(|error| failed(&error.without_url()))? {
            share.grow(chunk.len())?;
            body.extend_from_slice(&chunk);
        }
        let odd = |_| {
            Refusal::unavailable(format!("{address} answers {}, and not as a sidecar", response.status()))
        };
        if response.status().is_success() {
            return serde_json::from_slice(&body).map_err(odd);
        }
        let refusal: Refusal = serde_json::from_slice(&body).map_err(odd)?;
        Err(match refusal.reason {
            Reason::Unauthorized | Reason::Busy | Reason::StoreFailed => {
                Refusal::new(refusal.reason, format!("pod {pod}: {}", refusal.message))
            }
            // The request passed here, so that pod has yet to catch up with an edit.
            _ => Refusal::unavailable(refusal.message),
        })
    }

    fn client(&self, pod: Ordinal, certificate: Arc<str>, address: &Url) -> reqwest::Result<Client> {
        let mut clients = self.clients.lock();
        if let Some((_, client)) = clients.get(&pod).filter(|(pinned, _)| *pinned == certificate) {
            return Ok(client.clone());
        }
        let host = address.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let builder = trusting_only(&certificate)?
            .redirect(Policy::none())
            .dns_resolver(PeerResolver { host, turns: self.lookups.clone() })
            .connect_timeout(self.connect_timeout)
            .pool_max_idle_per_host(IDLE_CONNECTIONS);
        // A kept connection may lead to a pod that has gone without a word.
        #[cfg(target_os = "linux")]
        let builder = builder.tcp_user_timeout(self.connect_timeout);
        let client = builder.build()?;
        clients.insert(pod, (certificate, client.clone()));
        Ok(client)
    }
}

/// Finds one pod, which its client calls `PEER_NAME`.
struct PeerResolver {
    host: String,
    /// A lookup cannot be called off. With DNS down, every retry would otherwise leave a thread behind.
    turns: Arc<Semaphore>,
}

impl Resolve for PeerResolver {
    fn resolve(&self, _: Name) -> Resolving {
        let (host, turns) = (self.host.clone(), self.turns.clone());
        Box::pin(async move {
            let turn = turns.acquire_owned().await;
            let found = spawn_blocking(move || (host.as_str(), 0).to_socket_addrs().inspect(|_| drop(turn)));
            Ok(Box::new(found.await??) as Addrs)
        })
    }
}

fn path(
    Query { call, .. }: &Query<'_>,
    piece: &PartitionRequest,
) -> Result<String, serde_urlencoded::ser::Error> {
    let params = Params {
        partition: Some(piece.from.partition.to_string()),
        cursor: Some(piece.from.encode()),
        limit: Some(piece.limit),
        min_offset: piece.min_offset,
        ..call.params.clone()
    };
    let route = if call.route == Route::Windows { "windows" } else { "keys" };
    let store = utf8_percent_encode(&call.store, NON_ALPHANUMERIC);
    Ok(format!("/v1/stores/{store}/{route}?{}", serde_urlencoded::to_string(params)?))
}
