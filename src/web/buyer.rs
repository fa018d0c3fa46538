//! What buyers and their software reach: the order's page, its downloads, the return link and the key check.

use actix_files::NamedFile;
use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode, header},
    web::{self, Data, Path, Payload},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    State,
    api::{ApiError, error_response, read_json},
    pages::see_other,
    read,
    throttle::client,
};
use crate::{
    app::goods::downloads::{self, DownloadRequest},
    context::{Error, Result},
    views::buyer::{self, BuyerPage, Return},
};

pub fn routes(config: &mut web::ServiceConfig) {
    let readable = |path: &str| {
        web::resource(path)
            .guard(actix_web::guard::Any(actix_web::guard::Get()).or(actix_web::guard::Head()))
    };
    config
        .service(readable("/orders/{token}").to(order))
        .service(readable("/orders/{token}/files/{product}").to(download))
        .service(readable("/return/{source}/{id}").to(return_link))
        .service(web::resource("/keys/check").post(check_key));
}

fn show(state: &State, page: Result<BuyerPage>) -> HttpResponse {
    let (status, page) = match page {
        Ok(page) => (StatusCode::OK, json!(page)),
        Err(Error::NotFound(_)) => (StatusCode::NOT_FOUND, json!({ "stage": "missing" })),
        Err(Error::Conflict(_)) => (StatusCode::GONE, json!({ "stage": "closed" })),
        Err(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            json!({ "stage": "unavailable" }),
        ),
    };
    let config = state.app.config();
    let context =
        json!({ "page": page, "shop": config.shop_name, "support": config.support_email });
    state.pages.render(status, "buyer", &context)
}

async fn order(state: Data<State>, token: Path<String>) -> HttpResponse {
    show(
        &state,
        read(&state, move |tx| buyer::order_page(tx, &token)).await,
    )
}

async fn return_link(state: Data<State>, path: Path<(String, String)>) -> HttpResponse {
    match read(&state, move |tx| buyer::return_link(tx, &path.0, &path.1)).await {
        Ok(Return::Order(token)) => {
            // A proxy may serve us under a path.
            let public_url = state
                .app
                .config()
                .public_url
                .as_deref()
                .and_then(|url| url::Url::parse(url).ok());
            see_other(&format!(
                "{}/orders/{token}",
                public_url
                    .as_ref()
                    .map_or("", |url| url.path().trim_end_matches('/'))
            ))
        }
        Ok(Return::Status(page)) => show(&state, Ok(page)),
        Err(error) => show(&state, Err(error)),
    }
}

async fn download(
    state: Data<State>,
    request: HttpRequest,
    path: Path<(String, String)>,
) -> HttpResponse {
    send_file(&state, &request, path.into_inner())
        .await
        .unwrap_or_else(|error| show(&state, Err(error)))
}

async fn send_file(
    state: &Data<State>,
    request: &HttpRequest,
    (token, product): (String, String),
) -> Result<HttpResponse> {
    // Only one range from beyond the start resumes a download.
    let range = request
        .headers()
        .get(header::RANGE)
        .and_then(|range| range.to_str().ok())
        .filter(|range| !range.contains(','));
    let first_byte = range.and_then(|range| {
        range
            .strip_prefix("bytes=")?
            .split('-')
            .next()?
            .trim()
            .parse::<u64>()
            .ok()
    });
    let download = DownloadRequest {
        token,
        product,
        is_resuming: first_byte > Some(0),
    };
    let asked = download.clone();
    let file = read(state, move |tx| {
        let file = downloads::file(tx, &asked)?;
        Ok(NamedFile::open(&file).inspect_err(|error| {
            log::error!("a buyer cannot download {}: {error}", file.display())
        })?)
    });
    let file = file.await?;
    let disposition = header::ContentDisposition {
        disposition: header::DispositionType::Attachment,
        ..file.content_disposition().clone()
    };
    let response = file
        .set_content_disposition(disposition)
        .into_response(request);
    if response.status().is_success() && request.method() == Method::GET {
        // A range can be answered with the whole file, if that has changed since.
        let download = DownloadRequest {
            is_resuming: download.is_resuming && response.status() == StatusCode::PARTIAL_CONTENT,
            ..download
        };
        state
            .app
            .submit(move |tx| downloads::count(tx, &download))
            .done()
            .await?;
    }
    Ok(response)
}

#[derive(Deserialize)]
struct KeyQuestion {
    key: String,
}

/// A POST, so that keys stay out of proxies' logs.
async fn check_key(
    state: Data<State>,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse, ApiError> {
    if !state.key_checks.allow(client(&request)) {
        return Ok(error_response(
            StatusCode::TOO_MANY_REQUESTS,
            "too many checks; try again in a minute",
        ));
    }
    let KeyQuestion { key } = read_json(&state, &request, payload).await?;
    Ok(HttpResponse::Ok().json(read(&state, move |tx| buyer::check_key(tx, &key)).await?))
}
