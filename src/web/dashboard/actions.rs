//! What the dashboard's buttons do. Each returns what to tell the owner, or why nothing happened.

use super::form::Form;
use crate::{
    app::{
        bulk::{self, BulkResult, IntentFilter, PaymentFilter},
        goods::{
            downloads,
            licences::{self, KeyAction},
            stock,
        },
        import::{self, import_keys, read_keys, remove_keys},
        inbox, intents, notices,
        orders::{
            cancel,
            resend::{Resend, resend},
            unpaid_for::{self, Gift},
        },
        payments::{refunds, review},
        restore::{self, pools},
        retention,
    },
    context::{App, Error, Result, Tx},
    domain::{intent::transition::IntentAction, order::Basis, restore::AfterRestore},
    views::{self, words},
};

pub fn perform(app: &App, form: &Form) -> Result<String> {
    let id = form.text("id");
    match form.text("action").as_str() {
        "accept" => {
            let (order, seen) = (form.get("order"), SeenHold::on(form));
            app.write(move |tx| {
                seen.check(tx, &id)?;
                words::acceptance(tx, &review::accept(tx, &id, order.as_deref())?)
            })
        }
        "accept-as-product" => {
            let goods = review::Goods {
                product: Some(form.text("product")),
                quantity: form.number("quantity"),
            };
            let seen = SeenHold::on(form);
            app.write(move |tx| {
                seen.check(tx, &id)?;
                words::acceptance(tx, &review::accept_as_told(tx, &id, None, goods)?)
            })
        }
        "delivered" => app.write(move |tx| {
            restore::count_payment_as_delivered(tx, &id, review::Goods::default())
                .map(words::counted_as_delivered)
        }),
        "dismiss" => dismiss(app, form),
        "dismiss-listed" => {
            let filter = PaymentFilter {
                review: form.text("review"),
                q: form.get("q"),
                seen_at: form.number("seen_at"),
            };
            bulk_outcome("Dismissed", bulk::dismiss_payments(app, filter)?)
        }
        "refund" => refund(app, form),
        "retry" => act_on_intent(app, form, IntentAction::Retry),
        "done" => act_on_intent(app, form, IntentAction::Done),
        "cancel" => act_on_intent(app, form, IntentAction::Cancel),
        "retry-listed" => bulk_outcome(
            if app.read(views::stats::get)?.paused {
                "To be tried when you resume"
            } else {
                "Trying again"
            },
            bulk::act_on_intents(app, IntentAction::Retry, listed(form))?,
        ),
        "done-listed" => bulk_outcome(
            "Marked as done",
            bulk::act_on_intents(app, IntentAction::Done, listed(form))?,
        ),
        "cancel-listed" => bulk_outcome(
            "Cancelled",
            bulk::act_on_intents(app, IntentAction::Cancel, listed(form))?,
        ),
        "retry-event" => {
            let event = app.write(move |tx| inbox::owner::retry(tx, &id))?;
            match (
                event.status.is_finished() && event.status.error.is_none(),
                event.status.needs_lookup(),
            ) {
                (true, _) => Ok("The webhook was read again, and has been dealt with.".to_owned()),
                (_, true) => Ok("The provider is being asked about it again.".to_owned()),
                _ => Err(Error::Conflict(format!(
                    "It still cannot be used. {}",
                    event.status.error.unwrap_or_default()
                ))),
            }
        }
        "dismiss-event" => say(
            "The webhook is dismissed.",
            app.write(move |tx| inbox::owner::dismiss(tx, &id)),
        ),
        "retry-events" => say(
            "The provider is being asked again.",
            app.write(inbox::owner::retry_stuck),
        ),
        "retry-listed-events" => bulk_outcome(
            "Asking again",
            bulk::retry_events(app, form.text("state"), form.get("q"))?,
        ),
        "dismiss-notice" => say("Noted.", app.write(move |tx| notices::dismiss(tx, &id))),
        "give" => {
            let gift = Gift {
                product: id,
                email: form.text("email"),
                id: None,
            };
            app.write(move |tx| Ok(words::gift(&unpaid_for::give(tx, &gift, Basis::Gift)?)))
        }
        "cancel-order" => say(
            "The order is cancelled.",
            app.write(move |tx| cancel::cancel(tx, &id)),
        ),
        "mark-paid" => {
            app.write(move |tx| words::marked_paid(tx, &unpaid_for::mark_paid(tx, &id)?))
        }
        "import-customers" => {
            Ok(import::import_customers(app, form.pasted_keys()?, None)?.to_string())
        }
        "disable-key" => act_on_key(app, id, KeyAction::Disable),
        "enable-key" => act_on_key(app, id, KeyAction::Enable),
        "replace-key" => act_on_key(app, id, KeyAction::Replace),
        "resend" => send_again(app, form),
        "renew" => say(
            "The downloads are open again.",
            app.write(move |tx| downloads::renew(tx, &id)),
        ),
        "forget" => say(
            "The buyer's details are erased.",
            retention::forget_order(app, &id),
        ),
        "forget-payer" => say(
            "The payer's details are erased.",
            retention::forget_payer(app, &id),
        ),
        "stock" => {
            let quantity = form
                .number("quantity")
                .ok_or_else(|| Error::invalid("quantity", "must be a whole number"))?;
            app.write(move |tx| {
                Ok(format!(
                    "{} in stock: {quantity}.",
                    stock::set(tx, &id, quantity)?.name
                ))
            })
        }
        "keys" => Ok(import_keys(app, &id, form.pasted_keys()?)?.to_string()),
        "remove-keys" => Ok(remove_keys(app, &id, form.pasted_keys()?)?.to_string()),
        "confirm-pool" => {
            let used = read_keys(form.text("keys").as_bytes())?;
            say(
                "The pool is in use again.",
                app.write(move |tx| pools::confirm_pool(tx, &id, &used).map(drop)),
            )
        }
        "pause" => say(
            "Deliveries are paused. Payments are still recorded.",
            app.write(intents::owner::pause),
        ),
        "resume" => resume(app, None),
        "resume-delivered" => resume(app, Some(AfterRestore::Delivered)),
        "resume-again" => resume(app, Some(AfterRestore::DeliverAgain)),
        _ => Err(Error::invalid("action", "is not known")),
    }
}

fn say<T>(message: &str, result: Result<T>) -> Result<String> {
    result.map(|_| message.to_owned())
}

fn act_on_key(app: &App, key: String, action: KeyAction) -> Result<String> {
    app.write(move |tx| Ok(action.outcome(&licences::act(tx, &key, action)?.key)))
}

fn dismiss(app: &App, form: &Form) -> Result<String> {
    let (id, seen) = (form.text("id"), SeenHold::on(form));
    app.write(move |tx| {
        seen.check(tx, &id)?;
        words::dismissal(tx, &review::dismiss(tx, &id)?)
    })
}

/// An answer is to the hold that the page showed, and an old tab must not undo a newer answer.
struct SeenHold {
    review: Option<String>,
    refunded: Option<String>,
}

impl SeenHold {
    fn on(form: &Form) -> Self {
        Self {
            review: form.get("review"),
            refunded: form.get("refunded"),
        }
    }

    fn check(&self, tx: &Tx, id: &str) -> Result<()> {
        let now = views::payments::get(tx, id)?.payment.brief;
        let change = match (self.review.as_deref(), now.review) {
            (Some(_), None) => "has been settled since this page was shown",
            (Some(seen), Some(review)) if seen != review.into_str() => {
                "is now held for another reason"
            }
            _ if self
                .refunded
                .as_ref()
                .is_some_and(|seen| *seen != now.refunded) =>
            {
                "has had a refund since this page was shown"
            }
            _ => return Ok(()),
        };
        Err(Error::Conflict(format!(
            "nothing was done: the payment {change}"
        )))
    }
}

fn refund(app: &App, form: &Form) -> Result<String> {
    let amount = form
        .get("amount")
        .ok_or_else(|| Error::invalid("amount", "is empty"))?;
    // Each page that is shown has a key of its own, so a second click on it is the same request.
    let (id, key, seen) = (form.text("id"), form.text("key"), form.get("refundable"));
    app.write(move |tx| {
        let refundable = views::payments::get(tx, &id)?.refundable;
        let requested = refunds::request(tx, &id, &key, Some(&amount))?;
        // The error undoes the request.
        if requested.is_new && seen.is_some_and(|seen| seen != refundable) {
            return Err(Error::Conflict(
                "nothing was done: the payment's refunds have changed since this page was shown"
                    .to_owned(),
            ));
        }
        words::intent_outcome(tx, &requested.intent)
    })
}

fn act_on_intent(app: &App, form: &Form, action: IntentAction) -> Result<String> {
    let (id, seen_attempts) = (form.text("id"), form.number("attempts"));
    let note = form.get("note");
    app.write(move |tx| {
        intents::tasks::set_note(tx, &id, note.as_deref())?;
        words::intent_outcome(
            tx,
            &intents::owner::act_as_seen(tx, &id, action, seen_attempts)?,
        )
    })
}

fn listed(form: &Form) -> IntentFilter {
    IntentFilter {
        state: form.text("state"),
        effect: form.get("effect"),
        q: form.get("q"),
        seen_at: form.number("seen_at"),
    }
}

fn bulk_outcome(verb: &str, BulkResult { changed, skipped }: BulkResult) -> Result<String> {
    match (changed, skipped) {
        (0, _) => Err(Error::Conflict(
            "nothing was done: what was listed has changed since, or does not allow it".to_owned(),
        )),
        (_, 0) => Ok(format!("{verb}: {changed}.")),
        _ => Ok(format!(
            "{verb}: {changed}. Left alone, as they have changed since or do not allow it: \
             {skipped}."
        )),
    }
}

fn send_again(app: &App, form: &Form) -> Result<String> {
    let (id, key, request) = (
        form.text("id"),
        form.text("key"),
        Resend {
            to: form.get("to"),
            effect: form.get("effect"),
        },
    );
    app.write(move |tx| {
        let resent = resend(tx, &id, &key, &request)?;
        let mut sentences = Vec::new();
        for intent in &resent.intents {
            sentences.push(words::intent_outcome(tx, intent)?);
        }
        sentences.extend(resent.warning);
        Ok(sentences.join(" "))
    })
}

fn resume(app: &App, answer: Option<AfterRestore>) -> Result<String> {
    let settled = app.write(move |tx| restore::resume(tx, answer))?;
    let frozen = app
        .read(views::products::list)?
        .iter()
        .any(|product| product.pool_frozen);
    let news = match answer {
        Some(AfterRestore::Delivered) => format!("Counted as delivered: {settled}. "),
        Some(AfterRestore::DeliverAgain) => format!("Being delivered: {settled}. "),
        None => String::new(),
    };
    Ok(format!(
        "{news}Deliveries are running.{}",
        if frozen {
            " A pool of keys still needs your word, under Products."
        } else {
            ""
        }
    ))
}
