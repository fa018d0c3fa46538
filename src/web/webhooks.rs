//! `POST /webhooks/{source}` and `/healthz`.

use std::sync::atomic::{AtomicI64, Ordering};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode, header},
    web::{self, Data, Payload},
};
use serde_json::json;

use super::{State, api::error_response, body::LARGEST_BODY, call};
use crate::{
    domain::time::SECOND,
    service::{Receipt, Refusal},
};

pub fn routes(config: &mut web::ServiceConfig, state: &State) {
    // A fixed path is found without running a pattern.
    for source in state.service.config().sources.keys() {
        config.service(web::resource(format!("/webhooks/{source}")).to(receive));
    }
    config.service(web::resource(["/webhooks/{source}", "/webhooks/{source}/"]).to(receive));
    config.service(web::resource("/healthz").route(web::get().to(health)).route(web::head().to(health)));
}

async fn receive(state: Data<State>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let (service, source) = (&state.service, request.match_info().as_str().split('/').nth(2).unwrap_or_default());
    let unknown = || error_response(StatusCode::NOT_FOUND, "there is no such source");
    let Some(signature_header) = service.signature_header(source) else { return unknown() };
    if request.method() != Method::POST {
        service.note_refusal(source, "it is not a POST: a browser's visit, or a redirect on the way here");
        let mut response = error_response(StatusCode::METHOD_NOT_ALLOWED, "this address takes a provider's POST");
        response.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static("POST"));
        return response;
    }
    let body = match state.bodies.read(&request, payload, LARGEST_BODY).await {
        Ok(body) => body,
        Err(unread) => {
            service.note_refusal(source, &unread.cause);
            return error_response(unread.status, &unread.cause);
        }
    };
    let signature = request.headers().get(signature_header).map(|value| value.to_str().unwrap_or_default());
    let stored = match service.receive(source, signature, body) {
        Ok(pending) => pending.done().await,
        Err(Refusal::UnknownSource) => return unknown(),
        Err(Refusal::Signature(cause)) => return error_response(StatusCode::UNAUTHORIZED, &cause),
        Err(Refusal::Unreadable(cause)) => return error_response(StatusCode::BAD_REQUEST, &cause),
    };
    match stored {
        Ok(receipt) => HttpResponse::Ok().insert_header(header::ContentType::json()).body(match receipt {
            Receipt::Accepted => r#"{"result":"accepted"}"#,
            Receipt::Duplicate => r#"{"result":"duplicate"}"#,
            Receipt::Ignored => r#"{"result":"ignored"}"#,
        }),
        Err(error) => {
            static LOGGED_IN_SECOND: AtomicI64 = AtomicI64::new(0);
            let second = service.now() / SECOND;
            if LOGGED_IN_SECOND.swap(second, Ordering::Relaxed) != second {
                log::error!("{source}: answered 503, so the provider must retry: {error}");
            }
            error_response(StatusCode::SERVICE_UNAVAILABLE, "the event could not be stored; send it again")
        }
    }
}

async fn health(state: Data<State>) -> HttpResponse {
    match call(&state, |service| service.check_health()).await {
        Ok(()) => HttpResponse::Ok().json(json!({ "status": "ok" })),
        Err(_) => error_response(StatusCode::SERVICE_UNAVAILABLE, "the database cannot be used"),
    }
}
