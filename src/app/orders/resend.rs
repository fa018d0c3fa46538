//! Sending a paid order again. It is a new operation, with an idempotency key of its own.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    app::intents::{
        change,
        queue::{self, About, check_request_key},
    },
    config::Effect,
    context::{Error, Result, Tx, find},
    domain::{
        ids::check_email,
        intent::{
            CancelReason, Details, Intent, Occurrence, history::Outcome, resend, transition::Change,
        },
        order::{Order, OrderState},
        text::quoted,
        trigger::Trigger,
    },
    store,
};

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resend {
    /// By default the emails to the buyer or, failing any, every `order.paid` effect.
    pub effect: Option<String>,
    /// Another address for the emails to the buyer.
    pub to: Option<String>,
}

pub struct Resent {
    pub intents: Vec<Intent>,
    /// That the goods may also have gone to the address which this corrects, or that it lacks keys.
    pub warning: Option<String>,
}

/// The same `key` again changes nothing.
pub fn resend(tx: &Tx, id: &str, key: &str, request: &Resend) -> Result<Resent> {
    check_request_key(key)?;
    if let Some(to) = &request.to {
        check_email(to).map_err(|message| Error::invalid("to", message))?;
    }
    let order = find::order(tx, id)?;
    // Neither part can hold a line break, so no two resends share a subject.
    let subject = format!("resend\n{id}\n{key}");
    let mut warning = None;
    match intents_with_subject(tx, &order, &subject)?.first() {
        None => {
            let warnings = [
                warn_of_old_address(tx, &order, request)?,
                warn_of_lost_keys(tx, &order)?,
            ];
            warning = warnings
                .into_iter()
                .flatten()
                .reduce(|one, other| format!("{one} {other}"));
            enqueue(tx, &order, &subject, request)?;
            if request.to.is_some() {
                store::orders::set_corrected_email(
                    tx.db,
                    &Order {
                        corrected_email: request.to.clone(),
                        ..order.clone()
                    },
                )?;
            }
        }
        Some(earlier) if earlier.chosen_address() == request.to.as_deref() => {}
        Some(_) => {
            return Err(Error::Conflict(
                "this Idempotency-Key was used for another address".to_owned(),
            ));
        }
    }
    Ok(Resent {
        intents: intents_with_subject(tx, &order, &subject)?,
        warning,
    })
}

fn warn_of_old_address(tx: &Tx, order: &Order, request: &Resend) -> Result<Option<String>> {
    let old = find::recipient(tx, order, None)?;
    let Some(old) = old.filter(|old| request.to.as_ref().is_some_and(|new| new != old)) else {
        return Ok(None);
    };
    let is_email = |intent: &Intent| tx.shop.config.writes_to_buyer(&intent.lane);
    let has_left = store::intents::of_order(tx.db, order.seq)?
        .iter()
        .any(|intent| is_email(intent) && resend::may_have_gone_out(intent));
    Ok(has_left
        .then(|| format!("An earlier email may have reached {old}, with the same keys and link.")))
}

fn warn_of_lost_keys(tx: &Tx, order: &Order) -> Result<Option<String>> {
    for owned in store::entitlements::of_order(tx.db, order.seq)? {
        if store::keys::has_lost_some(tx.db, &owned)? {
            return Ok(Some(format!(
                "It lacks the key for {}, which went out before a restore. \
                 Copy that from your sent mail.",
                owned.name
            )));
        }
    }
    Ok(None)
}

fn intents_with_subject(tx: &Tx, order: &Order, subject: &str) -> Result<Vec<Intent>> {
    let mut intents = store::intents::of_order(tx.db, order.seq)?;
    intents.retain(|intent| intent.subject == subject);
    Ok(intents)
}

fn enqueue(tx: &Tx, order: &Order, subject: &str, request: &Resend) -> Result<()> {
    if order.state != OrderState::Paid {
        return Err(Error::Conflict(format!(
            "order {} is {}; only a paid order can be sent",
            quoted(&order.id),
            order.state
        )));
    }
    let about = About::stored_order(tx, order)?;
    let details = Details {
        to: request.to.clone(),
        ..Details::default()
    };
    let occurrence = Occurrence {
        trigger: Trigger::OrderPaid,
        subject: subject.to_owned(),
        details,
        is_in_doubt: false,
        not_before: None,
    };
    for effect in choose_effects(tx, order, about, request)? {
        cancel_replaced(tx, order, effect)?;
        if let Some(seq) = queue::enqueue_for(tx, effect, &occurrence, about)? {
            store::intents::add_history(
                tx.db,
                seq,
                Outcome::Owner,
                "you asked for a resend",
                tx.now,
            )?;
        }
    }
    Ok(())
}

fn choose_effects<'t>(
    tx: &Tx<'t>,
    order: &Order,
    about: About,
    request: &Resend,
) -> Result<Vec<&'t Effect>> {
    let config = &tx.shop.config;
    let mut effects = queue::listeners(tx, Trigger::OrderPaid, about)?;
    if let Some(name) = &request.effect {
        // No filter can name a product that has left the configuration, so the owner's word stands in for one.
        if config.catalogue.first_not_for_sale(order).is_some() {
            effects = config
                .effects
                .values()
                .filter(|effect| effect.on.contains(&Trigger::OrderPaid))
                .collect();
        }
        effects.retain(|effect| effect.name == *name);
    }
    let effects = resend::choose_effects(
        effects,
        |effect| effect.writes_to_buyer(),
        request.to.is_some(),
    );
    if effects.is_empty() {
        let named = request
            .effect
            .as_ref()
            .map(|name| format!(" named {}", quoted(name)))
            .unwrap_or_default();
        let kind = if request.to.is_some() {
            "email to the buyer"
        } else {
            "order.paid effect"
        };
        return Err(Error::Conflict(format!(
            "no {kind}{named} covers order {}",
            quoted(&order.id)
        )));
    }
    Ok(effects)
}

fn cancel_replaced(tx: &Tx, order: &Order, effect: &Effect) -> Result<()> {
    for earlier in store::intents::of_order(tx.db, order.seq)?.iter().rev() {
        if resend::replaces(&effect.name, earlier) {
            change::apply(tx, earlier, Change::Cancel(CancelReason::Resent))?;
        }
    }
    Ok(())
}
