//! What the dashboard's buttons do. Every form posts here, and is sent back to its page with the outcome.

use std::collections::HashMap;

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{Data, Payload},
};
use serde_json::json;

use crate::{
    app::{
        bulk::{self, BulkResult, IntentFilter, PaymentFilter},
        goods::{downloads, keys, stock},
        import::{import_keys, read_keys, remove_keys},
        inbox, intents, notices,
        orders::resend::{Resend, resend},
        payments::{refunds, review},
        restore, retention,
    },
    context::{App, Error, Result},
    domain::{
        ids::same_secret, intent::transition::IntentAction, restore::AfterRestore, text::count,
    },
    views,
    web::{State, api::ApiError, auth::Session, call, pages::see_other},
};

/// Room for a paste of 100,000 keys.
const LARGEST_FORM: usize = 4 << 20;

struct Form(HashMap<String, String>);

impl Form {
    /// An empty field counts as left out.
    fn get(&self, name: &str) -> Option<String> {
        self.0
            .get(name)
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty())
    }

    fn pasted_keys(&self) -> Result<&[u8]> {
        let pasted = self
            .0
            .get("keys")
            .filter(|pasted| !pasted.trim().is_empty());
        Ok(pasted
            .ok_or_else(|| Error::invalid("keys", "paste one key a line"))?
            .as_bytes())
    }

    fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }

    /// The page that the form was on, if that is one of ours.
    fn back(&self) -> &str {
        let path = self.0.get("back").map_or("/", String::as_str);
        let is_local = path.starts_with('/')
            && !path[1..].starts_with(['/', '\\'])
            && path.bytes().all(|byte| byte.is_ascii_graphic());
        if is_local { path } else { "/" }
    }
}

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

pub async fn act(
    state: Data<State>,
    request: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse, ApiError> {
    let body = state.bodies.read(&request, payload, LARGEST_FORM).await?;
    let form = Form(form_urlencoded::parse(body.as_ref()).into_owned().collect());
    let csrf = form.get("csrf").unwrap_or_default();
    let session = match Session::of(&request) {
        Some(session)
            if same_secret(session.csrf.as_bytes(), csrf.as_bytes())
                && !is_from_elsewhere(&request) =>
        {
            session
        }
        _ => {
            let message =
                "that form is out of date or came from another site; go back and reload the page";
            return Ok(state.pages.render(
                StatusCode::FORBIDDEN,
                "problem",
                &json!({ "message": message }),
            ));
        }
    };
    if form.get("action").as_deref() == Some("sign-out") {
        state.auth.close_session(&session);
        return Ok(see_other("/"));
    }
    let back = see_other(form.back());
    let flash = match call(&state, move |app| perform(app, &form)).await {
        Ok(message) => (true, message),
        Err(error) => (false, error.to_string()),
    };
    state.auth.swap_flash(&session, Some(flash));
    Ok(back)
}

/// Returns what to tell the owner.
fn perform(app: &App, form: &Form) -> Result<String> {
    let id = form.get("id").unwrap_or_default();
    // Each page that is shown has a key of its own, so a second click on it is the same request.
    let key = form.get("key").unwrap_or_default();
    let message = match form.get("action").unwrap_or_default().as_str() {
        "accept" => {
            let order = form.get("order");
            let payment = app.write(move |tx| {
                views::payments::view(tx, &review::accept(tx, &id, order.as_deref())?)
            })?;
            format!(
                "Accepted: order {} is paid.",
                payment.order.unwrap_or_default()
            )
        }
        "dismiss" => format!(
            "Payment {} is dismissed.",
            app.write(move |tx| review::dismiss(tx, &id))?.id
        ),
        "refund" => {
            let amount = form
                .get("amount")
                .ok_or_else(|| Error::invalid("amount", "is empty"))?;
            app.write(move |tx| refunds::request(tx, &id, &key, Some(&amount)))?;
            "The refund is on its way to the provider.".to_owned()
        }
        "retry" => act_on_intent(app, form, id, IntentAction::Retry)?,
        "done" => act_on_intent(app, form, id, IntentAction::Done)?,
        "cancel" => act_on_intent(app, form, id, IntentAction::Cancel)?,
        "retry-listed" => act_on_listed(app, form, IntentAction::Retry)?,
        "done-listed" => act_on_listed(app, form, IntentAction::Done)?,
        "cancel-listed" => act_on_listed(app, form, IntentAction::Cancel)?,
        "dismiss-listed" => {
            let filter = PaymentFilter {
                review: form.get("review").unwrap_or_default(),
                q: form.get("q"),
                seen_at: form.number("seen_at"),
            };
            format!(
                "Dismissed {}.",
                count(bulk::dismiss_payments(app, filter)?.changed, "payment")
            )
        }
        "retry-event" => {
            let event = app.write(move |tx| inbox::owner::retry(tx, &id))?;
            format!("The event was read again, and is {}.", event.status.state)
        }
        "dismiss-event" => {
            app.write(move |tx| inbox::owner::dismiss(tx, &id))?;
            "The event is dismissed.".to_owned()
        }
        "retry-events" => {
            app.write(inbox::owner::retry_stuck)?;
            "The stuck events are being looked up again.".to_owned()
        }
        "dismiss-notice" => {
            app.write(move |tx| notices::dismiss(tx, &id))?;
            "Noted.".to_owned()
        }
        "resend" => {
            let request = Resend {
                to: form.get("to"),
                effect: None,
            };
            let intents = app.write(move |tx| resend(tx, &id, &key, &request))?;
            format!(
                "Sending again: {}.",
                intents
                    .into_iter()
                    .map(|intent| intent.lane)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        "renew" => {
            app.write(move |tx| downloads::renew(tx, &id))?;
            "The downloads are open again.".to_owned()
        }
        "forget" => {
            retention::forget_order(app, &id)?;
            "The buyer's details are erased.".to_owned()
        }
        "stock" => {
            let quantity = form
                .get("quantity")
                .and_then(|quantity| quantity.parse().ok());
            let quantity =
                quantity.ok_or_else(|| Error::invalid("quantity", "must be a whole number"))?;
            app.write(move |tx| {
                Ok(format!(
                    "{} in stock: {quantity}.",
                    stock::set(tx, &id, quantity)?.name
                ))
            })?
        }
        "keys" => import_keys(app, &id, form.pasted_keys()?)?.to_string(),
        "remove-keys" => remove_keys(app, &id, form.pasted_keys()?)?.to_string(),
        "confirm-pool" => {
            let used = read_keys(form.get("keys").unwrap_or_default().as_bytes())?;
            app.write(move |tx| keys::confirm_pool(tx, &id, &used).map(drop))?;
            "The pool is in use again.".to_owned()
        }
        "pause" => {
            app.write(intents::owner::pause)?;
            "Effects are paused. Webhooks are still taken.".to_owned()
        }
        "resume" => resume(app, None)?,
        "resume-delivered" => resume(app, Some(AfterRestore::Delivered))?,
        "resume-again" => resume(app, Some(AfterRestore::DeliverAgain))?,
        _ => return Err(Error::invalid("action", "is not known")),
    };
    Ok(message)
}

fn act_on_intent(app: &App, form: &Form, id: String, action: IntentAction) -> Result<String> {
    let seen_attempts = form
        .get("attempts")
        .and_then(|attempts| attempts.parse().ok());
    let intent = app.write(move |tx| intents::owner::act(tx, &id, action, seen_attempts))?;
    Ok(format!(
        "Intent {} is now {}.",
        intent.seq,
        intent.state.status()
    ))
}

fn act_on_listed(app: &App, form: &Form, action: IntentAction) -> Result<String> {
    let filter = IntentFilter {
        state: form.get("state").unwrap_or_default(),
        effect: form.get("effect"),
        q: form.get("q"),
        seen_at: form.number("seen_at"),
    };
    let BulkResult { changed, skipped } = bulk::act_on_intents(app, action, filter)?;
    let verb = match action {
        IntentAction::Retry => "Trying again",
        IntentAction::Done => "Marked as done",
        IntentAction::Cancel => "Cancelled",
    };
    let left = if skipped > 0 {
        format!(" Left as they were: {skipped}, which have changed or do not allow it.")
    } else {
        String::new()
    };
    Ok(format!("{verb}: {changed}.{left}"))
}

fn resume(app: &App, answer: Option<AfterRestore>) -> Result<String> {
    app.write(move |tx| restore::resume(tx, answer))?;
    Ok("Effects are running.".to_owned())
}
