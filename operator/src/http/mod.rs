//! Health and metrics for the cluster, and full lists for whoever can port-forward to the pod.

mod kafka_offsets;
mod kafka_topics;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context as _;
use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::get,
};

use serde_json::Value;
use tokio::net::TcpListener;
use weir_crds::Reason;
use weir_kafka::Admin;

use crate::{context::Context, inspect::Refusal};

/// Returns only if a listener fails.
pub async fn serve(context: Arc<Context>) -> anyhow::Result<()> {
    let (listen, inspect_listen) = (context.settings.listen, context.settings.inspect_listen);
    let inspect = Router::new()
        .route("/v1/{name}", get(list))
        .route("/v1/plans/{namespace}/{name}", get(plans_of_app))
        .route("/v1/connections/{name}/topics", get(kafka_topics::list))
        .route("/v1/connections/{name}/offsets", get(kafka_offsets::list))
        .with_state(context.clone());
    // A replica that waits for the Lease is ready too, or a rolling update would never finish.
    let public = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async || "ok\n"))
        .route("/metrics", get(metrics))
        .with_state(context);
    tokio::try_join!(
        listen_on("--listen", listen, public),
        listen_on("--inspect-listen", inspect_listen, inspect)
    )?;
    Ok(())
}

async fn listen_on(flag: &str, address: SocketAddr, router: Router) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("binding {flag} {address}"))?;
    tracing::info!(flag, address = %listener.local_addr()?, "listening");
    Ok(axum::serve(listener, router).await?)
}

async fn metrics(State(context): State<Arc<Context>>) -> Result<String, (StatusCode, String)> {
    context.metrics.render().map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

async fn list(State(context): State<Arc<Context>>, Path(name): Path<String>) -> Result<Json<Value>, Refusal> {
    context.inspect.read(&name).map(Json)
}

async fn plans_of_app(
    State(context): State<Arc<Context>>,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Json<Value>, Refusal> {
    let app = format!("{namespace}/{name}");
    let plans = context.inspect.read("plans")?.get_mut(&app).map(Value::take);
    plans.map(Json).ok_or_else(|| (StatusCode::NOT_FOUND, format!("this operator runs no app {app}\n")))
}

async fn ask_kafka(
    context: &Context,
    connection: &str,
    ask: impl FnOnce(&Admin) -> weir_kafka::Result<Value> + Send + 'static,
) -> Result<Json<Value>, Refusal> {
    let known = context.connections.object(connection).is_some();
    let connection = context.connections.get(connection).map_err(|unavailable| {
        let exists = known || unavailable.reason == Reason::Connecting;
        (
            if exists { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::NOT_FOUND },
            format!("{unavailable}\n"),
        )
    })?;
    match tokio::task::spawn_blocking(move || ask(&connection.admin)).await {
        Ok(Ok(answer)) => Ok(Json(answer)),
        Ok(Err(error)) => Err((StatusCode::BAD_GATEWAY, format!("{error}\n"))),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n"))),
    }
}
