//! Keeping the pool keys that a lost database sold from being sold again.

use std::collections::HashSet;

use crate::{
    app::{
        goods::keys::{find_pool, serve_waiting, take_from_pool},
        intents::change,
    },
    context::{Error, Result, Tx, find},
    domain::{
        catalogue::Product,
        entitlement::Entitlement,
        intent::{Intent, IntentStatus, State, Wait},
        notice::NoticeKind,
        order::Order,
        payment::Review,
        trigger::Trigger,
    },
    store,
};

/// Thaws a pool after a restore. `used` are the keys that went out after the backup, which leave the pool.
pub fn confirm_pool<'t>(tx: &Tx<'t>, product: &str, used: &[String]) -> Result<&'t Product> {
    let product = find_pool(tx, product)?;
    let is_frozen = store::keys::is_pool_frozen(tx.db, &product.id)?;
    let mut in_doubt = store::payments::seqs_held_for(tx.db, Review::AfterRestore)?;
    in_doubt.extend(store::payments::seqs_held_for(tx.db, Review::OrderMissing)?);
    let is_any_in_doubt =
        !in_doubt.is_empty() || store::notices::is_any_open(tx.db, NoticeKind::OrderMissing)?;
    if is_frozen && used.is_empty() && is_any_in_doubt {
        return Err(Error::Conflict(
            "some sales may have taken keys from it; first say whether they were delivered \
             (`paidonce resume --help`), or list the keys that went out"
                .to_owned(),
        ));
    }
    if is_frozen && is_owed_in_doubt(tx, product)? {
        return Err(Error::Conflict(
            "a buyer who waits for a key may have been sent one since the backup; first mark \
             their receipt and calls done, or retry them (`paidonce status` lists them)"
                .to_owned(),
        ));
    }
    if is_frozen {
        let used = HashSet::<&String>::from_iter(used);
        serve_as_in_copy(tx, product, |key| used.contains(key))?;
    }
    for (number, key) in (1..).zip(used) {
        // A key that was copied wrongly would leave the real one in the pool, to be sold again.
        if store::keys::get(tx.db, key)?.is_none_or(|known| known.product != product.id) {
            let fix = "check its spelling or, if it was added after the backup, import it first";
            return Err(Error::invalid(
                "file",
                format!("key number {number} is not one of this product's; {fix}"),
            ));
        }
        store::keys::retire_from_pool(tx.db, key)?;
    }
    let seats = store::keys::seats_in_doubt(tx.db, &product.id)?;
    if used.is_empty() && seats > 0 {
        store::keys::add_write_off(tx.db, &product.id, seats)?;
        settle_write_off(tx, product)?;
    }
    store::keys::thaw_pool(tx.db, &product.id)?;
    serve_waiting(tx, product)?;
    Ok(product)
}

/// Whether an order that a lost database may have delivered would get a second key from the product's pool.
fn is_owed_in_doubt(tx: &Tx, product: &Product) -> Result<bool> {
    for seq in store::intents::seqs_with_status(tx.db, IntentStatus::Unknown)? {
        if let Some(intent) = store::intents::get(tx.db, seq)?
            && let Some(order) = order_in_doubt(tx, &intent)?
            && let Some(owned) = store::entitlements::get(tx.db, order.seq, &product.id)?
            && may_have_got_unknown_keys(tx, &owned)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The order whose sale the intent tells of, if only a lost database can have sent that.
fn order_in_doubt(tx: &Tx, intent: &Intent) -> Result<Option<Order>> {
    let is_untried = matches!(intent.state, State::Unknown(_)) && intent.attempts == 0;
    if !is_untried || !delivers(tx, intent) {
        return Ok(None);
    }
    find::order_at(tx, intent.order_seq)
}

/// A to-do carries no key.
fn delivers(tx: &Tx, intent: &Intent) -> bool {
    intent.trigger() == Some(Trigger::OrderPaid) && !tx.shop.config.is_manual(&intent.lane)
}

/// The keys of one that was first in line in the copy are known: they are the pool's oldest.
fn may_have_got_unknown_keys(tx: &Tx, owned: &Entitlement) -> Result<bool> {
    Ok(owned.keys_owed > 0 && !store::keys::was_waiting_in_copy(tx.db, owned)?)
}

/// The owner says that the intent went out. Its buyer then holds the keys that the lost database gave, and not ours.
pub fn on_marked_done(tx: &Tx, intent: &Intent) -> Result<()> {
    let Some(order) = order_in_doubt(tx, intent)? else {
        return Ok(());
    };
    // While it waited for keys, the lost database may have run only the effects that need none.
    let has_had_all = store::intents::of_order(tx.db, order.seq)?
        .iter()
        .all(|other| other.seq == intent.seq || other.state.is_finished() || !delivers(tx, other));
    for owned in store::entitlements::of_order(tx.db, order.seq)? {
        if intent.is_in_doubt_from_the_start()
            || (has_had_all && may_have_got_unknown_keys(tx, &owned)?)
        {
            write_off_keys_of(tx, owned)?;
        }
    }
    Ok(())
}

/// For an order that a lost database delivered. That database gave out the oldest keys, but we cannot know
/// who got which. So as many leave the pool, and show on no order's page.
pub fn write_off(tx: &Tx, order: &Order) -> Result<()> {
    for owned in store::entitlements::of_order(tx.db, order.seq)? {
        write_off_keys_of(tx, owned)?;
    }
    Ok(())
}

fn write_off_keys_of(tx: &Tx, mut owned: Entitlement) -> Result<()> {
    let Ok(product) = find_pool(tx, &owned.product) else {
        return Ok(());
    };
    store::keys::retire_from_order(tx.db, owned.order_seq, &product.id)?;
    store::keys::add_write_off(tx.db, &product.id, owned.keys_owed)?;
    owned.keys_owed = 0;
    store::entitlements::set_keys_owed(tx.db, &owned)?;
    let intents = store::intents::of_order(tx.db, owned.order_seq)?;
    change::wake_waiting(tx, &intents, Wait::Keys)?;
    settle_write_off(tx, product)?;
    serve_waiting(tx, product)?;
    Ok(())
}

/// Takes the keys that are still to be written off out of the pool, as far as it has any.
pub fn settle_write_off(tx: &Tx, product: &Product) -> Result<()> {
    if store::keys::has_write_off(tx.db, &product.id)? {
        serve_as_in_copy(tx, product, |_| true)?;
        store::keys::settle_write_off(tx.db, &product.id)?;
    }
    Ok(())
}

/// The lost database served the orders that were already waiting first, so they get the very same keys.
/// This stops at the first key that has not `gone_out`.
fn serve_as_in_copy(tx: &Tx, product: &Product, gone_out: impl Fn(&String) -> bool) -> Result<()> {
    while let Some(mut owned) = store::entitlements::first_owed_keys_in_copy(tx.db, &product.id)?
        && let Some((_, oldest)) = store::keys::in_pool(tx.db, &product.id, 0, 1)?.pop()
        && gone_out(&oldest)
    {
        take_from_pool(tx, &mut owned)?;
        store::entitlements::set_keys_owed(tx.db, &owned)?;
        if owned.keys_owed == 0 {
            let intents = store::intents::of_order(tx.db, owned.order_seq)?;
            change::wake_waiting(tx, &intents, Wait::Keys)?;
        }
    }
    Ok(())
}
