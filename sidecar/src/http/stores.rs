//! The routes under `/v1/stores`, and their OpenAPI document.

use std::{sync::Arc, time::Instant};

use axum::{
    Json, Router,
    extract::{Path, State, rejection::PathRejection},
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::get,
};
use bytes::Bytes;
use serde::Serialize;
use utoipa::{
    OpenApi,
    openapi::{
        RefOr,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use crate::{
    catalog::answer::{Hit, Page, Reason, Refusal, StoreList},
    reads::{
        Call, Reader, Share,
        params::{Params, Route},
    },
    topologies::Topologies,
};

const KEY: &str = "/v1/stores/{store}/keys/{key}";
const KEYS: &str = "/v1/stores/{store}/keys";
const WINDOWS: &str = "/v1/stores/{store}/windows";
const DOCUMENT: &str = "/v1/openapi.json";

pub fn routes(topologies: &Arc<Topologies>) -> Router {
    let Some(reader) = Reader::new(topologies) else {
        return refusing(Reason::NotQueryable, "this pod does not serve its stores; set spec.queryable");
    };
    Router::new()
        .route("/v1/stores", get(list))
        .route("/v1/stores/", get(list))
        .route(KEY, get(key))
        .route(KEYS, get(keys))
        .route(WINDOWS, get(windows))
        .route("/v1/stores/{store}", get(unknown))
        .route("/v1/stores/{store}/{*rest}", get(unknown))
        .route(DOCUMENT, get(async || Json(document())))
        .with_state(Arc::new(reader))
}

/// No token is looked at, so the answer does not tell whether it was right.
pub fn without_tls() -> Router {
    let message = "the app has queryable.tls, so use https; replace a token that was sent with this request";
    refusing(Reason::TlsRequired, message).route(DOCUMENT, get(async || Json(document())))
}

fn refusing(reason: Reason, message: &'static str) -> Router {
    let refuse = get(move || async move { Refusal::new(reason, message) });
    let paths = ["/v1/stores", "/v1/stores/", "/v1/stores/{*rest}"];
    paths.into_iter().fold(Router::new(), |router, path| router.route(path, refuse.clone()))
}

type Segments<T> = Result<Path<T>, PathRejection>;

/// List the stores that can be read.
#[utoipa::path(get, path = "/v1/stores", responses(
    (status = 200, description = "Those of all topologies", body = StoreList),
    (status = "default", description = "Why there is no answer", body = Refusal),
))]
async fn list(State(reader): State<Arc<Reader>>, headers: HeaderMap) -> Response {
    guarded(&reader, "list", &headers, async { Ok(Json(reader.list()?).into_response()) }).await
}

/// Get one key of a key-value store.
#[utoipa::path(get, path = "/v1/stores/{store}/keys/{key}",
    params(("store" = String, Path), ("key" = String, Path, description = "In the store's key format"), Params),
    responses(
        (status = 200, description = "The key's last committed value", body = Hit),
        (status = 404, description = "KeyNotFound, with the positions that were read; or StoreNotFound", body = Refusal),
        (status = "default", description = "Why there is no answer", body = Refusal),
    ),
)]
async fn key(
    State(reader): State<Arc<Reader>>,
    path: Segments<(String, String)>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let answer = async {
        let Path((store, key)) = path.map_err(unreadable)?;
        let params = Params { key: Some(key), limit: Some(1), ..Params::parse(&uri, Route::Key)? };
        let (hit, share) = reader.get(&Call::new(Route::Key, store, params, &headers)).await?;
        json(&hit, share)
    };
    guarded(&reader, "key", &headers, answer).await
}

/// Scan a key-value store, one partition after another.
#[utoipa::path(get, path = "/v1/stores/{store}/keys", params(("store" = String, Path), Params), responses(
    (status = 200, description = "One page", body = Page),
    (status = "default", description = "Why there is no answer", body = Refusal),
))]
async fn keys(
    State(reader): State<Arc<Reader>>,
    path: Segments<String>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    guarded(&reader, "keys", &headers, scan(&reader, Route::Keys, path, &uri, &headers)).await
}

/// Scan a store of windows or sessions, one partition after another.
#[utoipa::path(get, path = "/v1/stores/{store}/windows", params(("store" = String, Path), Params), responses(
    (status = 200, description = "One page", body = Page),
    (status = "default", description = "Why there is no answer", body = Refusal),
))]
async fn windows(
    State(reader): State<Arc<Reader>>,
    path: Segments<String>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    guarded(&reader, "windows", &headers, scan(&reader, Route::Windows, path, &uri, &headers)).await
}

async fn unknown(State(reader): State<Arc<Reader>>, headers: HeaderMap) -> Response {
    let message = format!(
        "the routes are {KEY}, {KEYS} and {WINDOWS}; write a / in a key as %2F, and ask for the empty key with ?key="
    );
    guarded(&reader, "unknown", &headers, async { Err(Refusal::bad_request(message)) }).await
}

async fn scan(
    reader: &Reader,
    route: Route,
    path: Segments<String>,
    uri: &Uri,
    headers: &HeaderMap,
) -> Result<Response, Refusal> {
    let Path(store) = path.map_err(unreadable)?;
    let (page, share) = reader.page(&Call::new(route, store, Params::parse(uri, route)?, headers)).await?;
    json(&page, share)
}

fn unreadable(rejection: PathRejection) -> Refusal {
    Refusal::bad_request(format!(
        "{rejection}; give a key that is not text in base64, with keyEncoding=base64"
    ))
}

/// Nothing of a request is looked at before its token.
async fn guarded(
    reader: &Reader,
    route: &str,
    headers: &HeaderMap,
    answer: impl Future<Output = Result<Response, Refusal>>,
) -> Response {
    let (began, metrics) = (Instant::now(), &reader.process.metrics);
    let mut response = match reader.access.admit(headers) {
        Ok(()) => answer.await.into_response(),
        Err(refusal) => refusal.into_response(),
    };
    // A cache on the way would make answers go backwards.
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if !Call::is_forwarded(headers) {
        metrics.store_reads.with_label_values(&[route, response.status().as_str()]).inc();
        metrics.store_read_seconds.with_label_values(&[route]).observe(began.elapsed().as_secs_f64());
    }
    response
}

/// The share of memory goes back only when the body has been sent, or its reader cut off.
fn json(answer: &impl Serialize, share: Share) -> Result<Response, Refusal> {
    struct Body {
        bytes: Vec<u8>,
        _share: Share,
    }
    impl AsRef<[u8]> for Body {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    let mut bytes = serde_json::to_vec(answer).map_err(|error| Refusal::new(Reason::StoreFailed, error))?;
    bytes.shrink_to_fit();
    let body = Bytes::from_owner(Body { bytes, _share: share });
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, hint) = match self.reason {
            Reason::BadRequest | Reason::WrongStoreKind => (StatusCode::BAD_REQUEST, None),
            Reason::Unauthorized => (StatusCode::UNAUTHORIZED, Some([(header::WWW_AUTHENTICATE, "Bearer")])),
            Reason::TlsRequired => (StatusCode::FORBIDDEN, None),
            Reason::NotQueryable | Reason::StoreNotFound | Reason::KeyNotFound => {
                (StatusCode::NOT_FOUND, None)
            }
            Reason::Busy => (StatusCode::TOO_MANY_REQUESTS, Some([(header::RETRY_AFTER, "1")])),
            Reason::StoreFailed => (StatusCode::INTERNAL_SERVER_ERROR, None),
            Reason::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, Some([(header::RETRY_AFTER, "1")])),
        };
        (status, hint, Json(self)).into_response()
    }
}

#[derive(OpenApi)]
#[openapi(
    info(title = "Weir store queries", description = "Reads the committed state of a StreamApp. Any of its pods answers."),
    paths(list, key, keys, windows),
    security(("token" = [])),
)]
struct Api;

fn document() -> utoipa::openapi::OpenApi {
    let mut document = Api::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    for (path, route) in [(KEY, Route::Key), (KEYS, Route::Keys), (WINDOWS, Route::Windows)] {
        let operation = document.paths.paths.get_mut(path).and_then(|item| item.get.as_mut());
        if let Some(parameters) = operation.and_then(|operation| operation.parameters.as_mut()) {
            parameters
                .retain(|parameter| matches!(parameter, RefOr::T(parameter) if route.documents(parameter)));
        }
    }
    document
}
