//! Making an intent for each effect that listens for what has happened.

use super::untold;
use crate::{
    app::{goods::withholding, restore::apart},
    config::Effect,
    context::{Error, Result, Tx, find},
    domain::{
        intent::{
            Details, Intent, IntentKind, Occurrence, State, Wait,
            transition::{Change, transition},
        },
        order::Order,
        payment::Payment,
        source::SourceId,
        text::one_line,
        trigger::Trigger,
    },
    store,
};

/// What an occurrence concerns. An effect's filters look at this.
#[derive(Clone, Copy, Default)]
pub struct About<'a> {
    pub order: Option<&'a Order>,
    pub payment_seq: Option<i64>,
    pub source: Option<SourceId>,
}

impl<'a> About<'a> {
    pub fn order(order: &'a Order, payer: Option<&Payment>) -> Self {
        Self {
            order: Some(order),
            payment_seq: None,
            source: payer.map(|payer| payer.source),
        }
    }

    pub fn stored_order(tx: &Tx, order: &'a Order) -> Result<Self> {
        let subscription = store::subscriptions::of_order(tx.db, order.seq)?;
        let about = Self::order(order, find::payer(tx, order)?.as_ref());
        Ok(Self {
            source: about
                .source
                .or(subscription.map(|subscription| subscription.source)),
            ..about
        })
    }

    pub fn payment(payment: &Payment, order: Option<&'a Order>) -> Self {
        Self {
            order,
            payment_seq: Some(payment.seq),
            source: Some(payment.source),
        }
    }
}

pub fn listeners<'t>(tx: &Tx<'t>, trigger: Trigger, about: About) -> Result<Vec<&'t Effect>> {
    let source = match about.source {
        Some(id) => Some(tx.source_name(id)?),
        None => None,
    };
    let mut listening = Vec::new();
    for effect in tx.shop.config.effects.values() {
        let is_concerned = effect.fires_for(trigger, about.order, source.as_deref())
            || has_granted(tx, effect, trigger, about)?;
        if !is_concerned {
            continue;
        }
        let is_spared = match about.order {
            Some(order) if trigger == Trigger::OrderEnded => find::outlasts_end(tx, effect, order)?,
            _ => false,
        };
        if !is_spared {
            listening.push(effect);
        }
    }
    Ok(listening)
}

/// An effect that was told of a sale hears what becomes of it, even if its filters have changed since.
/// But it gives nothing more to an order that has moved to another plan.
fn has_granted(tx: &Tx, effect: &Effect, trigger: Trigger, about: About) -> Result<bool> {
    let Some(order) = about
        .order
        .filter(|_| trigger.is_about_access() && effect.on.contains(&trigger))
        .filter(|order| !(order.has_changed_product && trigger.grants_access()))
    else {
        return Ok(false);
    };
    Ok(store::intents::of_order(tx.db, order.seq)?
        .iter()
        .any(|intent| intent.lane == effect.name))
}

pub fn enqueue(tx: &Tx, occurrence: &Occurrence, about: About) -> Result<()> {
    let effects = listeners(tx, occurrence.trigger, about)?;
    for effect in &effects {
        enqueue_for(tx, effect, occurrence, about)?;
    }
    if let Some(order) = about.order {
        untold::report_filtered_out(tx, occurrence.trigger, order, &effects)?;
        if occurrence.trigger == Trigger::OrderPaid {
            untold::report_undelivered(tx, order, &effects)?;
        }
        if matches!(
            occurrence.trigger,
            Trigger::OrderPaid | Trigger::OrderRenewed
        ) {
            untold::report_unpacked(tx, order, occurrence, &effects)?;
        }
        if occurrence.trigger.ends_access() {
            untold::report_other_order(tx, order, &occurrence.subject, &effects)?;
        }
        if occurrence.trigger == Trigger::OrderRevoked {
            untold::report_unheard_revocation(tx, order, about)?;
        }
        if occurrence.trigger == Trigger::OrderRestored {
            untold::report_unheard_return(tx, order)?;
        }
    }
    Ok(())
}

/// None if the effect has an intent for this occurrence already.
pub fn enqueue_for(
    tx: &Tx,
    effect: &Effect,
    occurrence: &Occurrence,
    about: About,
) -> Result<Option<i64>> {
    let mut details = occurrence.details.clone();
    if effect.is_manual() && details.items.is_none() {
        details.items = about.order.map(|order| order.items.clone());
    }
    let kind = IntentKind::Effect(occurrence.trigger, details);
    let mut intent = Intent::new(&effect.name, &occurrence.subject, kind, tx.now);
    intent.order_seq = about.order.map(|order| order.seq);
    intent.payment_seq = about.payment_seq;
    intent.state = State::due_at(occurrence.not_before.unwrap_or(tx.now).max(tx.now));
    if !store::intents::insert(tx.db, &mut intent)? {
        return Ok(None);
    }
    let first_change = if occurrence.is_in_doubt {
        Some(Change::Doubt)
    } else if !effect.is_manual() {
        None
    } else if withholding::must_wait(tx, &intent)? {
        Some(Change::Wait(Wait::Refund))
    } else {
        Some(Change::Wait(Wait::Owner))
    };
    if let Some(Ok(changed)) = first_change.map(|change| transition(&intent, change, tx.now)) {
        store::intents::update(tx.db, &changed, intent.state.status(), tx.now)?;
        apart::single_out_if_from_restore(tx, &changed)?;
    }
    Ok(Some(intent.seq))
}

/// Fires `intent.failed`, but not about itself and not through the effect that has just failed.
pub fn alert_of_failure(tx: &Tx, failed: &Intent) -> Result<()> {
    if failed.trigger() == Some(Trigger::IntentFailed) {
        return Ok(());
    }
    let subjects = find::subjects_of(tx, failed)?;
    let about = About {
        order: subjects.order.as_ref(),
        payment_seq: failed.payment_seq,
        source: subjects.payment.as_ref().map(|payment| payment.source),
    };
    let name = format!("{}:{}#{}", failed.lane, failed.subject, failed.attempts);
    let occurrence = Occurrence::new(Trigger::IntentFailed, &name).with(Details {
        failed_intent: Some(failed.seq),
        ..Details::default()
    });
    for effect in listeners(tx, Trigger::IntentFailed, about)? {
        if effect.name != failed.lane {
            enqueue_for(tx, effect, &occurrence, about)?;
        }
    }
    Ok(())
}

/// A resend or a refund is named by its caller, so that asking twice makes one intent.
pub fn check_request_key(key: &str) -> Result<()> {
    if !(1..=255).contains(&key.len()) || one_line(key) != key {
        return Err(Error::invalid(
            "Idempotency-Key",
            "is required: 1 to 255 characters that name this request",
        ));
    }
    Ok(())
}
