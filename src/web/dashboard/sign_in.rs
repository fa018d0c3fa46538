//! Signing in, by the admin token or by the link shown on the terminal.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header::SET_COOKIE},
    web::{Data, Form, Query},
};
use serde::Deserialize;
use serde_json::json;

use super::form::local_path;
use crate::web::{State, auth::Denied, pages::see_other};

#[derive(Deserialize)]
pub struct Link {
    code: Option<String>,
}

#[derive(Deserialize)]
pub struct Token {
    token: String,
    next: Option<String>,
}

fn admit(state: &State, request: &HttpRequest, mut response: HttpResponse) -> HttpResponse {
    if let Ok(cookie) = state.auth.open_session(request).parse() {
        response.headers_mut().insert(SET_COOKIE, cookie);
    }
    response
}

fn refuse(state: &State, status: StatusCode, error: &str) -> HttpResponse {
    state
        .pages
        .render(status, "sign-in", &json!({ "error": error }))
}

pub async fn by_link(state: Data<State>, request: HttpRequest, link: Query<Link>) -> HttpResponse {
    match &link.code {
        Some(code) if state.auth.spend_link_code(code) => {
            // After a click on another site, a browser would follow a redirect without our cookie.
            let is_cross_site = request
                .headers()
                .get("sec-fetch-site")
                .is_some_and(|site| site == "cross-site");
            let onward = if is_cross_site {
                state.pages.render(StatusCode::OK, "onward", &json!({}))
            } else {
                see_other("/")
            };
            admit(&state, &request, onward)
        }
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
    if super::submit::is_from_elsewhere(&request) {
        return refuse(
            &state,
            StatusCode::FORBIDDEN,
            "That request came from another site.",
        );
    }
    match state.auth.check_sign_in(&request, &form.token) {
        Ok(()) => admit(
            &state,
            &request,
            see_other(local_path(form.next.as_deref())),
        ),
        Err(denied) => {
            let (status, error) = match denied {
                Denied::Wrong => (StatusCode::UNAUTHORIZED, "That is not the admin token."),
                Denied::Throttled => (
                    StatusCode::TOO_MANY_REQUESTS,
                    "Too many wrong tries. Wait a minute.",
                ),
            };
            state.pages.render(
                status,
                "sign-in",
                &json!({ "error": error, "next": form.next }),
            )
        }
    }
}
