//! The forms on buyers' pages: recovering links, freeing a machine and managing a subscription.

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{self, Data, Form, Path},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    State,
    buyer::{redirect, render, show},
    pages::{see_other, segment},
    throttle::client,
};
use crate::{
    app::{goods::licences, orders::recover, subscriptions},
    domain::ids::check_email,
};

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .service(
            web::resource("/recover")
                .get(recover_form)
                .post(recover_links),
        )
        .route("/orders/{token}/machines", web::post().to(free_machine))
        .route("/orders/{token}/manage", web::post().to(manage));
}

/// The page for a client that has sent too many forms, if this one has.
pub fn refuse_if_hasty(state: &State, request: &HttpRequest) -> Option<HttpResponse> {
    let is_hasty = !state.buyer_forms.allow(client(request));
    is_hasty.then(|| {
        render(
            state,
            StatusCode::TOO_MANY_REQUESTS,
            json!({ "stage": "hasty" }),
        )
    })
}

async fn recover_form(state: Data<State>) -> HttpResponse {
    let stage = if state.app().config().can_mail_links() {
        "recover"
    } else {
        "no_recovery"
    };
    render(&state, StatusCode::OK, json!({ "stage": stage }))
}

#[derive(Deserialize)]
struct Address {
    #[serde(default)]
    email: String,
}

async fn recover_links(
    state: Data<State>,
    request: HttpRequest,
    form: Form<Address>,
) -> HttpResponse {
    let email = form.email.trim().to_owned();
    if !state.app().config().can_mail_links() {
        return recover_form(state).await;
    }
    if check_email(&email).is_err() {
        return render(
            &state,
            StatusCode::UNPROCESSABLE_ENTITY,
            json!({ "stage": "recover", "mistake": "That is not an email address." }),
        );
    }
    if let Some(refusal) = refuse_if_hasty(&state, &request) {
        return refusal;
    }
    // We do not wait for it, as the time taken would tell whether the address has orders.
    state.app().submit(move |tx| recover::recover(tx, &email));
    render(&state, StatusCode::OK, json!({ "stage": "recovering" }))
}

#[derive(Deserialize)]
struct Machine {
    key: String,
    machine: String,
}

async fn free_machine(
    state: Data<State>,
    token: Path<String>,
    form: Form<Machine>,
) -> HttpResponse {
    let (token, Machine { key, machine }) = (token.into_inner(), form.into_inner());
    let back = redirect(&state, &format!("orders/{}", segment(&token)));
    match state
        .app()
        .submit(move |tx| licences::free_machine(tx, &token, &key, &machine))
        .done()
        .await
    {
        Ok(()) => back,
        Err(error) => show(&state, Err(error)),
    }
}

async fn manage(state: Data<State>, request: HttpRequest, token: Path<String>) -> HttpResponse {
    if let Some(refusal) = refuse_if_hasty(&state, &request) {
        return refusal;
    }
    match super::call_provider(&state, move |app| {
        subscriptions::ask::portal_url(app, &token)
    })
    .await
    {
        Ok(url) => see_other(&url),
        Err(error) => show(&state, Err(error)),
    }
}
