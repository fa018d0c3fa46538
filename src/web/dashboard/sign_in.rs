//! Signing in, by the admin token or by the link shown on the terminal.

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{Data, Form, Query},
};
use serde::Deserialize;
use serde_json::json;

use crate::web::{State, auth::Denied};

#[derive(Deserialize)]
pub struct Link {
    code: Option<String>,
}

#[derive(Deserialize)]
pub struct Token {
    token: String,
}

fn admit(state: &State, request: &HttpRequest) -> HttpResponse {
    HttpResponse::SeeOther()
        .insert_header(("location", "/"))
        .insert_header(("set-cookie", state.auth.open_session(request)))
        .finish()
}

fn refuse(state: &State, status: StatusCode, error: &str) -> HttpResponse {
    state
        .pages
        .render(status, "sign-in", &json!({ "error": error }))
}

pub async fn by_link(state: Data<State>, request: HttpRequest, link: Query<Link>) -> HttpResponse {
    match &link.code {
        Some(code) if state.auth.spend_link_code(code) => admit(&state, &request),
        Some(_) => refuse(
            &state,
            StatusCode::UNAUTHORIZED,
            "That link has been used, or is over 30 minutes old.",
        ),
        None => refuse(&state, StatusCode::OK, ""),
    }
}

pub async fn by_token(state: Data<State>, request: HttpRequest, form: Form<Token>) -> HttpResponse {
    // Another site must not use the owner's browser to use up the guesses.
    if super::actions::is_from_elsewhere(&request) {
        return refuse(
            &state,
            StatusCode::FORBIDDEN,
            "That request came from another site.",
        );
    }
    match state.auth.check_sign_in(&request, &form.token) {
        Ok(()) => admit(&state, &request),
        Err(Denied::Wrong) => refuse(
            &state,
            StatusCode::UNAUTHORIZED,
            "That is not the admin token.",
        ),
        Err(Denied::Throttled) => refuse(
            &state,
            StatusCode::TOO_MANY_REQUESTS,
            "Too many wrong tries. Wait a minute.",
        ),
    }
}
