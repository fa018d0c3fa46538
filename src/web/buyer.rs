//! What buyers and their software reach: the order's page, its downloads, the return link and the key check.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{ConnectionType, StatusCode},
    web::{self, Data, Path, Payload},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    State,
    api::{ApiError, error_response, read_json},
    pages::see_other,
    read,
    throttle::client,
};
use crate::{
    app::goods::downloads::DownloadRequest,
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
    render(state, status, page)
}

fn render(state: &State, status: StatusCode, page: Value) -> HttpResponse {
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
    let (token, product) = path.into_inner();
    let Some(slot) = state.transfers.take_slot(&token) else {
        let mut response = render(
            &state,
            StatusCode::TOO_MANY_REQUESTS,
            json!({ "stage": "busy" }),
        );
        response
            .head_mut()
            .set_connection_type(ConnectionType::Close);
        return response;
    };
    let sent =
        super::downloads::send(&state, &request, DownloadRequest { token, product }, slot).await;
    sent.unwrap_or_else(|error| show(&state, Err(error)))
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
