//! Every button posts here, and is sent back to its page with the outcome.

use std::time::{Duration, Instant};

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{Data, Payload},
};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{actions, form::Form};
use crate::{
    context::{App, Error},
    domain::ids::same_secret,
    web::{
        State,
        auth::{Flash, Session},
        call,
        pages::{self, see_other},
    },
};

/// Room for a paste of 100,000 keys.
const LARGEST_FORM: usize = 4 << 20;
const DOUBLE_CLICK: Duration = Duration::from_secs(2);

/// Browsers say where a request began. A proxy may change `Host`, so `Origin` is only the fallback.
pub fn is_from_elsewhere(request: &HttpRequest) -> bool {
    let header = |name| {
        request
            .headers()
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => site != "same-origin",
        (None, origin) => origin.is_some_and(|origin| {
            origin
                .split_once("://")
                .is_none_or(|(_, host)| host != request.connection_info().host())
        }),
    }
}

pub async fn act(state: Data<State>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let problem = |status, message: &str| {
        state
            .pages
            .render(status, "problem", &json!({ "message": message }))
    };
    let body = match state.bodies.read(&request, payload, LARGEST_FORM).await {
        Ok(body) => body,
        Err(unread) => {
            return problem(
                unread.status,
                &format!("nothing was done: {}", unread.cause),
            );
        }
    };
    let form = Form::parse(body.as_ref());
    let is_ours =
        |session: &Session| same_secret(session.csrf.as_bytes(), form.text("csrf").as_bytes());
    let Some(session) =
        Session::of(&request).filter(|session| is_ours(session) && !is_from_elsewhere(&request))
    else {
        let message = "nothing was done: that form is out of date or came from another site. \
                       Go back and reload the page";
        return problem(StatusCode::FORBIDDEN, message);
    };

    let (action, id) = (form.text("action"), form.text("id"));
    if action == "sign-out" {
        state.auth.close_session(&session);
        return see_other("/");
    }
    if let ("accept", Some(order), None) =
        (action.as_str(), form.get("order"), form.get("confirmed"))
    {
        return see_other(&format!(
            "/payments/{}/match?order={}",
            pages::segment(&id),
            pages::segment(&order)
        ));
    }

    let back = see_other(form.back());
    // The second half of a double click gets the answer of the first, and does nothing.
    let mut last = session.last_action.lock().await;
    let fingerprint = Sha256::digest(body.as_ref()).into();
    let flash = match &*last {
        Some((known, at, flash)) if *known == fingerprint && at.elapsed() < DOUBLE_CLICK => {
            flash.clone()
        }
        _ => {
            let draft = form.get("keys").map(|keys| (id, keys));
            let shared = state.clone();
            let perform = move |app: &App| match shared.reload.get() {
                Some(reload) if action == "reload" => {
                    reload().map(|()| "The configuration is reloaded.".to_owned())
                }
                _ => actions::perform(app, &form),
            };
            match call(&state, perform).await {
                Ok(message) => Flash {
                    is_good: true,
                    message,
                    draft: None,
                },
                Err(error) => Flash {
                    is_good: false,
                    message: match error {
                        // It was pasted, and is no file.
                        Error::Invalid { field, message } if field == "file" => message,
                        error => error.to_string(),
                    },
                    draft,
                },
            }
        }
    };
    *last = Some((fingerprint, Instant::now(), flash.clone()));
    state.auth.swap_flash(&session, Some(flash));
    back
}
