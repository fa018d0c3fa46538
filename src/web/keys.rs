//! The calls that a buyer's software makes about its licence key. They are POSTs, so that keys stay out of proxies' logs.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode},
    middleware::DefaultHeaders,
    web::{self, Data, Payload},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    State,
    api::{ApiError, read_json},
    read,
    throttle::client,
};
use crate::{
    app::goods::licences::{self, MachineRequest, Verdict},
    context::{Result, Tx},
    views,
};

pub fn routes(config: &mut web::ServiceConfig) {
    // Any page may call, as the key is the only credential.
    let cors = DefaultHeaders::new()
        .add(("access-control-allow-origin", "*"))
        .add(("access-control-allow-methods", "POST"))
        .add(("access-control-allow-headers", "content-type"))
        .add(("access-control-max-age", "86400"));
    let call = |name: &str| {
        web::resource([format!("/{name}"), format!("/{name}/")])
            .route(web::method(Method::OPTIONS).to(HttpResponse::NoContent))
    };
    config.service(
        web::scope("/keys")
            .wrap(cors)
            .service(call("check").post(check))
            .service(call("activate").post(|state, request, payload| {
                change(state, request, payload, licences::activate)
            }))
            .service(call("deactivate").post(|state, request, payload| {
                change(state, request, payload, licences::deactivate)
            })),
    );
}

fn refusal(status: StatusCode, message: &str) -> ApiError {
    ApiError {
        status,
        message: message.to_owned(),
    }
}

async fn read_in_turn<T: DeserializeOwned>(
    state: &State,
    request: &HttpRequest,
    payload: Payload,
) -> Result<T, ApiError> {
    if !state.key_checks.allow(client(request)) {
        return Err(refusal(
            StatusCode::TOO_MANY_REQUESTS,
            "too many checks; try again in a minute",
        ));
    }
    read_json(state, request, payload).await
}

#[derive(Deserialize)]
struct Question {
    key: String,
    machine: Option<String>,
}

async fn check(
    state: Data<State>,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse, ApiError> {
    let Question { key, machine } = read_in_turn(&state, &request, payload).await?;
    Ok(HttpResponse::Ok().json(
        read(&state, move |tx| {
            views::licences::check(tx, &key, machine.as_deref())
        })
        .await?,
    ))
}

async fn change(
    state: Data<State>,
    request: HttpRequest,
    payload: Payload,
    act: fn(&Tx, &MachineRequest) -> Result<Verdict>,
) -> Result<HttpResponse, ApiError> {
    let asked: MachineRequest = read_in_turn(&state, &request, payload).await?;
    asked.check()?;
    let job = move |tx: &Tx| {
        Ok((
            act(tx, &asked)?,
            views::licences::check(tx, &asked.key, Some(&asked.machine))?,
        ))
    };
    match state.app().submit(job).done().await? {
        (Verdict::Done, answer) => Ok(HttpResponse::Ok().json(answer)),
        (Verdict::NotValid, _) => Err(refusal(
            StatusCode::FORBIDDEN,
            "the key is unknown, revoked or expired",
        )),
        (Verdict::PastTheLimit, _) => Err(refusal(
            StatusCode::CONFLICT,
            "the key is on as many machines as it allows; free one on the order's page",
        )),
    }
}
