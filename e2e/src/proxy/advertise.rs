//! Puts the proxy's address wherever a response names the broker.

use std::net::SocketAddr;

use anyhow::Result;
use bytes::Bytes;
use kafka_protocol::messages::{
    ApiKey, DescribeClusterResponse, FetchResponse, FindCoordinatorResponse, MetadataResponse,
    ProduceResponse,
};

use super::Request;
use crate::kafka::wire::text;

pub fn rewrite(request: &Request, frame: Bytes, proxy: SocketAddr) -> Result<Bytes> {
    let address = || (text(&proxy.ip().to_string()), i32::from(proxy.port()));
    match request.api {
        ApiKey::Metadata => request.edited(frame, |response: &mut MetadataResponse| {
            response.brokers.iter_mut().for_each(|broker| (broker.host, broker.port) = address());
        }),
        ApiKey::DescribeCluster => request.edited(frame, |response: &mut DescribeClusterResponse| {
            response.brokers.iter_mut().for_each(|broker| (broker.host, broker.port) = address());
        }),
        ApiKey::FindCoordinator => request.edited(frame, |response: &mut FindCoordinatorResponse| {
            if !response.host.is_empty() {
                (response.host, response.port) = address();
            }
            response.coordinators.iter_mut().for_each(|broker| (broker.host, broker.port) = address());
        }),
        // These two name the leader along with some errors.
        ApiKey::Produce => request.edited(frame, |response: &mut ProduceResponse| {
            response.node_endpoints.iter_mut().for_each(|broker| (broker.host, broker.port) = address());
        }),
        ApiKey::Fetch => request.edited(frame, |response: &mut FetchResponse| {
            response.node_endpoints.iter_mut().for_each(|broker| (broker.host, broker.port) = address());
        }),
        _ => Ok(frame),
    }
}
