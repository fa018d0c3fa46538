//! `POST /webhooks/{source}` and `/healthz`.

use std::sync::atomic::{AtomicI64, Ordering};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode, header},
    web::{self, Data, Payload},
};
use serde_json::json;

use super::{State, api::error_response, body::LARGEST_BODY, read};
use crate::{
    app::{
        doctor,
        inbox::{
            events::Ack,
            receive::{self, Refusal},
        },
    },
    domain::time::SECOND,
    providers::Headers,
};

impl Headers for HttpRequest {
    fn get(&self, name: &str) -> Option<&str> {
        self.headers()
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    }
}

pub fn routes(config: &mut web::ServiceConfig) {
    config.service(web::resource(["/webhooks/{source}", "/webhooks/{source}/"]).to(webhook));
    config.service(
        web::resource("/healthz")
            .route(web::get().to(health))
            .route(web::head().to(health)),
    );
}

async fn webhook(state: Data<State>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let body = state.bodies.read(&request, payload, LARGEST_BODY).await;
    // Only now, as the configuration may change while a slow body arrives.
    let app = &state.app();
    let Ok(source) = app.shop.source(request.match_info().query("source")) else {
        return error_response(StatusCode::NOT_FOUND, "there is no such source");
    };
    if request.method() != Method::POST {
        source.note_refusal(
            "it is not a POST: a browser's visit, or a redirect on the way here",
            app.now(),
        );
        let mut response = error_response(
            StatusCode::METHOD_NOT_ALLOWED,
            "this address takes a provider's POST",
        );
        response
            .headers_mut()
            .insert(header::ALLOW, header::HeaderValue::from_static("POST"));
        return response;
    }
    let body = match body {
        Ok(body) => body,
        Err(unread) => {
            source.note_refusal(&unread.cause, app.now());
            return error_response(unread.status, &unread.cause);
        }
    };
    let stored = match receive::receive(app, source, &request, body) {
        Ok(pending) => pending.done().await,
        Err(Refusal::Signature(cause)) => return error_response(StatusCode::UNAUTHORIZED, &cause),
        Err(Refusal::Unreadable(cause)) => return error_response(StatusCode::BAD_REQUEST, &cause),
    };
    match stored {
        Ok(ack) => HttpResponse::Ok()
            .insert_header(header::ContentType::json())
            .body(match ack {
                Ack::Accepted => r#"{"result":"accepted"}"#,
                Ack::Duplicate => r#"{"result":"duplicate"}"#,
                Ack::Ignored => r#"{"result":"ignored"}"#,
            }),
        Err(error) => {
            static LOGGED_IN_SECOND: AtomicI64 = AtomicI64::new(0);
            let second = app.now() / SECOND;
            if LOGGED_IN_SECOND.swap(second, Ordering::Relaxed) != second {
                log::error!(
                    "{}: answered 503, so the provider must retry: {error}",
                    source.name()
                );
            }
            error_response(
                StatusCode::SERVICE_UNAVAILABLE,
                "the event could not be stored; send it again",
            )
        }
    }
}

async fn health(state: Data<State>) -> HttpResponse {
    match read(&state, doctor::check_health).await {
        Ok(()) => HttpResponse::Ok().json(json!({ "status": "ok" })),
        Err(_) => error_response(
            StatusCode::SERVICE_UNAVAILABLE,
            "the database cannot be used",
        ),
    }
}
