//! What the dashboard's buttons do. Every form posts here, and is sent back to its page with the outcome.

use std::collections::HashMap;

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{Data, Payload},
};
use serde_json::json;

use crate::{
    domain::{ids::same_secret, text::count},
    service::{
        AfterRestore, Error, IntentAction, Resend, Result, Service,
        import::{LARGEST_FILE, read_keys},
    },
    web::{State, api::ApiError, auth::Session, call, pages::see_other},
};

type Form = HashMap<String, String>;

/// Browsers say where a request began. A proxy may change `Host`, so `Origin` is only the fallback.
pub fn is_from_elsewhere(request: &HttpRequest) -> bool {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => site != "same-origin",
        (None, origin) => origin.is_some_and(|origin| {
            origin.split_once("://").is_none_or(|(_, host)| host != request.connection_info().host())
        }),
    }
}

pub async fn act(state: Data<State>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, ApiError> {
    let form: Form = form_urlencoded::parse(state.bodies.read(&request, payload, LARGEST_FILE).await?.as_ref())
        .into_owned()
        .collect();
    let is_genuine =
        |session: &Session| form.get("csrf").is_some_and(|csrf| same_secret(session.csrf.as_bytes(), csrf.as_bytes()));
    let Some(session) = Session::of(&request).filter(|session| is_genuine(session) && !is_from_elsewhere(&request))
    else {
        let message = "that form is out of date or came from another site; go back and reload the page";
        return Ok(state.pages.render(StatusCode::FORBIDDEN, "problem", &json!({ "message": message })));
    };
    let is_local = |path: &&String| {
        path.starts_with('/') && !path[1..].starts_with(['/', '\\']) && path.bytes().all(|byte| byte.is_ascii_graphic())
    };
    let back = see_other(form.get("back").filter(is_local).map_or("/", String::as_str));
    if form.get("action").is_some_and(|action| action == "sign-out") {
        state.gate.close_session(&session);
        return Ok(see_other("/"));
    }
    let flash = match call(&state, move |service| perform(service, &form)).await {
        Ok(message) => (true, message),
        Err(error) => (false, error.to_string()),
    };
    state.gate.swap_flash(&session, Some(flash));
    Ok(back)
}

fn perform(service: &Service, form: &Form) -> Result<String> {
    let optional = |name: &str| form.get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    let [action, id, key] = ["action", "id", "key"].map(|name| optional(name).unwrap_or_default());
    let on_intent = |action| {
        let intent =
            service.act_on_intent(&id, action, optional("attempts").and_then(|attempts| attempts.parse().ok()))?;
        Ok(format!("Intent {id} is now {}.", intent.state))
    };
    let resume = |assumption| service.resume(assumption).map(|_| "Effects are running.".to_owned());
    let keys = || optional("keys").map(|keys| read_keys(keys.as_bytes())).transpose();
    match action.as_str() {
        "accept" => service
            .accept_payment(&id, optional("order"))
            .map(|payment| format!("Accepted: order {} is paid.", payment.order.unwrap_or_default())),
        "dismiss" => service.dismiss_payment(&id).map(|_| format!("Payment {id} is dismissed.")),
        "refund" => {
            let amount = optional("amount").ok_or_else(|| Error::invalid("amount", "is empty"))?;
            service
                .refund_payment(&id, &key, Some(&amount))
                .map(|_| "The refund is on its way to the provider.".to_owned())
        }
        "retry" => on_intent(IntentAction::Retry),
        "done" => on_intent(IntentAction::Done),
        "cancel" => on_intent(IntentAction::Cancel),
        "retry-failed" => {
            service.retry_failed_intents().map(|retried| format!("Retrying {}.", count(retried, "failed intent")))
        }
        "retry-event" => {
            service.retry_event(&id).map(|event| format!("The event was read again, and is {}.", event.state))
        }
        "dismiss-event" => service.dismiss_event(&id).map(|_| "The event is dismissed.".to_owned()),
        "retry-events" => {
            service.retry_stuck_events().map(|()| "The stuck events are being looked up again.".to_owned())
        }
        "dismiss-notice" => service.dismiss_notice(&id).map(|()| "Noted.".to_owned()),
        "resend" => {
            let intents = service.resend_order(&id, &key, Resend { to: optional("to"), effect: None })?;
            Ok(format!(
                "Sending again: {}.",
                intents.iter().map(|intent| intent.effect.as_str()).collect::<Vec<_>>().join(", ")
            ))
        }
        "renew" => service.renew_downloads(&id).map(|()| "The downloads are open again.".to_owned()),
        "forget" => service.forget_order(&id).map(|()| "The buyer's details are erased.".to_owned()),
        "stock" => {
            let quantity = optional("quantity").and_then(|quantity| quantity.parse().ok());
            let product = service
                .set_stock(&id, quantity.ok_or_else(|| Error::invalid("quantity", "must be a whole number"))?)?;
            Ok(format!("{} in stock: {}.", product.name, product.stock.unwrap_or(0)))
        }
        "keys" => Ok(service
            .import_keys(&id, keys()?.ok_or_else(|| Error::invalid("keys", "paste one key a line"))?)?
            .to_string()),
        "confirm-pool" => {
            service.confirm_pool(&id, keys()?.unwrap_or_default()).map(|_| "The pool is in use again.".to_owned())
        }
        "pause" => service.pause().map(|()| "Effects are paused. Webhooks are still taken.".to_owned()),
        "resume" => resume(None),
        "resume-delivered" => resume(Some(AfterRestore::Delivered)),
        "resume-again" => resume(Some(AfterRestore::DeliverAgain)),
        _ => Err(Error::invalid("action", "is not known")),
    }
}
