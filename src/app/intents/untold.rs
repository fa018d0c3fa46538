//! Telling the owner of an effect that should have heard of a change to an order's access, and did not.

use std::collections::BTreeSet;

use super::queue::{self, About};
use crate::{
    app::notices,
    config::{Action, Effect},
    context::{Result, Tx},
    domain::{
        catalogue::Product,
        entitlement::{Access, Entitlement},
        intent::{Occurrence, State, reinstatement},
        notice::{Notice, NoticeKind},
        order::{Item, Order},
        payment::Payment,
        subscription::Subscription,
        text::quoted,
        trigger::Trigger,
    },
    store,
    views::words,
};

/// Each thing in an order that has just been paid needs an effect that covers it, or goods that reach the buyer.
pub(super) fn report_undelivered(tx: &Tx, order: &Order, told: &[&Effect]) -> Result<()> {
    let delivers_all = |effect: &&Effect| effect.products.is_empty() && !effect.only_informs();
    if told.iter().any(delivers_all) {
        return Ok(());
    }
    let config = &tx.shop.config;
    // A shop with no receipts relies on the order's page, or on whoever made the order.
    let can_be_fetched = config.public_url.is_some() || order.registered || order.basis.is_some();
    let page_is_enough = !config.sends_receipts() && can_be_fetched;
    let (mut lacking, mut unsent) = (Vec::new(), Vec::new());
    for Item { product: id, .. } in &order.items {
        let product = config.catalogue.for_sale_or_discontinued(id);
        let name = product.map_or(id, |product| &product.name).as_str();
        let sends_it = |effect: &&Effect| {
            effect.writes_to_buyer() || (effect.covers(id) && !effect.only_informs())
        };
        if !product.is_some_and(Product::has_goods) {
            // `report_unpacked` tells of a parcel.
            let is_parcel = product.is_some_and(Product::is_parcel);
            if !is_parcel && !told.iter().any(|effect| effect.covers(id)) {
                lacking.push(name);
            }
        } else if !page_is_enough && !told.iter().any(sends_it) {
            unsent.push(name);
        }
    }
    if order.items.is_empty() && told.is_empty() {
        lacking.push("it");
    }
    let fault = if !lacking.is_empty() {
        format!(
            "there is no key or file for {}, and no order.paid effect covers that",
            lacking.join(" or ")
        )
    } else if !unsent.is_empty() {
        let remedy = if config.sends_receipts() {
            "widen the receipt's `products` or `sources`"
        } else {
            "add a receipt, or set `public_url`"
        };
        format!(
            "no receipt covers {}, so its buyer was sent nothing. Send them the order's link or \
             keys, and {remedy}",
            unsent.join(" or ")
        )
    } else {
        return Ok(());
    };
    let message = format!("Order {} is paid, but {fault}.", quoted(&order.id));
    notices::open(
        tx,
        &Notice::new(NoticeKind::NothingToDeliver, &order.id, message).about_order(order.seq),
    )
}

/// An email to the buyer sends no parcel. `occurrence` is a sale or a renewal.
pub(super) fn report_unpacked(
    tx: &Tx,
    order: &Order,
    occurrence: &Occurrence,
    told: &[&Effect],
) -> Result<()> {
    let catalogue = &tx.shop.config.catalogue;
    // No filter can name a product that has left the configuration.
    let is_packed = |id: &str| {
        let mut others = told.iter().filter(|effect| !effect.writes_to_buyer());
        others.any(|effect| effect.covers(id) || !catalogue.for_sale.contains_key(id))
    };
    let unpacked: Vec<&str> = order
        .items
        .iter()
        .filter_map(|item| catalogue.for_sale_or_discontinued(&item.product))
        .filter(|product| product.is_parcel() && !is_packed(&product.id))
        .map(|product| product.name.as_str())
        .collect();
    if unpacked.is_empty() {
        return Ok(());
    }
    let message = format!(
        "Order {} is paid, but no to-do or call on {} covers {}, which must be shipped. Send it, \
         and add or widen an effect for the next one.",
        quoted(&order.id),
        occurrence.trigger,
        unpacked.join(" or ")
    );
    let notice = Notice::new(NoticeKind::NothingToDeliver, &occurrence.subject, message);
    notices::open(tx, &notice.about_order(order.seq))
}

/// A `products` filter cannot name a product that has left the configuration, as after a rename.
/// Whether such an effect should hear of that product's orders is then for the owner to say.
pub(super) fn report_filtered_out(
    tx: &Tx,
    trigger: Trigger,
    order: &Order,
    told: &[&Effect],
) -> Result<()> {
    let (news, remedy) = match trigger {
        Trigger::OrderPaid | Trigger::OrderRestored | Trigger::OrderRenewed => {
            ("is paid", "Deliver by hand whatever it lacks")
        }
        Trigger::OrderRevoked => ("is revoked", "Take its access away by hand"),
        Trigger::OrderEnded => ("has ended", "Take its access away by hand"),
        _ => return Ok(()),
    };
    let config = &tx.shop.config;
    let Some(product) = config.catalogue.first_not_for_sale(order) else {
        return Ok(());
    };
    for effect in config.effects.values() {
        let is_filtered_out = effect.on.contains(&trigger)
            && !effect.products.is_empty()
            && told.iter().all(|other| other.name != effect.name);
        if is_filtered_out && may_be_concerned(tx, effect, trigger, order)? {
            let message = format!(
                "Order {} {news}, but your {} was not told, as product {} has left the \
                 configuration. {remedy}.",
                quoted(&order.id),
                words::effect(tx.shop, &effect.name),
                quoted(product)
            );
            open(tx, order, effect, message)?;
        }
    }
    Ok(())
}

/// One that hears of sales and did not hear of this one is for other products, unless it had another name then,
/// or the order has changed its plan since.
fn may_be_concerned(tx: &Tx, effect: &Effect, trigger: Trigger, order: &Order) -> Result<bool> {
    if trigger == Trigger::OrderPaid
        || order.has_changed_product
        || !effect.on.contains(&Trigger::OrderPaid)
    {
        return Ok(true);
    }
    Ok(store::intents::of_order(tx.db, order.seq)?
        .iter()
        .any(|intent| {
            intent.trigger() == Some(Trigger::OrderPaid)
                && !tx.shop.config.effects.contains_key(&intent.lane)
        }))
}

fn open(tx: &Tx, order: &Order, effect: &Effect, message: String) -> Result<()> {
    let subject = format!("{}#{}", order.id, effect.name);
    notices::open(
        tx,
        &Notice::new(NoticeKind::EffectNotTold, &subject, message).about_order(order.seq),
    )
}

/// An effect for only some products may gain or lose the order, and hear nothing of it.
pub fn report_unheard_change(
    tx: &Tx,
    subscription: &Subscription,
    before: &Order,
    after: &Order,
) -> Result<()> {
    let source = tx.source_name(subscription.source)?;
    for effect in tx.shop.config.effects.values() {
        let covers = |order| {
            effect
                .on
                .iter()
                .any(|trigger| effect.fires_for(*trigger, Some(order), Some(&source)))
        };
        // An email cannot take access away, but it may be all that a plan delivers.
        let can_matter = covers(after) || !effect.writes_to_buyer();
        if covers(before) != covers(after)
            && can_matter
            && !effect.on.contains(&Trigger::OrderChanged)
        {
            let message = format!(
                "Order {} has changed its plan, but your {} does not listen for order.changed. \
                 Give or take that access by hand.",
                quoted(&after.id),
                words::effect(tx.shop, &effect.name)
            );
            open(tx, after, effect, message)?;
        }
    }
    Ok(())
}

/// With no page to fetch them from, a new plan's files and keys reach the buyer only by email.
pub fn report_unsent_goods(tx: &Tx, before: &Order, order: &Order, about: About) -> Result<()> {
    let config = &tx.shop.config;
    let product = |item: &Item| config.catalogue.for_sale_or_discontinued(&item.product);
    let keys = |order: &Order| -> i64 {
        let has_keys = |item: &&Item| product(item).is_some_and(|product| product.keys.is_some());
        order
            .items
            .iter()
            .filter(has_keys)
            .map(|item| item.quantity)
            .sum()
    };
    let has_new_file = |item: &Item| {
        !before.has_product(&item.product)
            && product(item).is_some_and(|product| product.download.is_some())
    };
    let brings_more = keys(order) > keys(before) || order.items.iter().any(has_new_file);
    if config.public_url.is_some()
        || !config.sends_receipts()
        || !brings_more
        || !queue::listeners(tx, Trigger::OrderChanged, about)?.is_empty()
    {
        return Ok(());
    }
    let message = format!(
        "Order {} has changed its plan, but its buyer was not sent what that brings. Run \
         `paidonce orders resend`, and add order.changed to the receipt's `on`.",
        quoted(&order.id)
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::NothingToDeliver, &order.id, message).about_order(order.seq),
    )
}

/// A revoked order never ends, so an effect that waits only for its end would wait for ever.
pub(super) fn report_unheard_revocation(tx: &Tx, order: &Order, about: About) -> Result<()> {
    if order.term.is_none() || order.is_end_announced {
        return Ok(());
    }
    for effect in queue::listeners(tx, Trigger::OrderEnded, about)? {
        if !effect.on.contains(&Trigger::OrderRevoked) && !matches!(effect.action, Action::Email(_))
        {
            let message = format!(
                "Order {} is revoked, but your {} listens only for order.ended, which now never \
                 comes. Take its access away by hand, and add order.revoked to the effect's `on`.",
                quoted(&order.id),
                words::effect(tx.shop, &effect.name)
            );
            open(tx, order, effect, message)?;
        }
    }
    Ok(())
}

/// For an order whose access has just come back.
pub(super) fn report_unheard_return(tx: &Tx, order: &Order) -> Result<()> {
    let effects = &tx.shop.config.effects;
    let mut intents = store::intents::of_order(tx.db, order.seq)?;
    // An email to the buyer neither takes access away nor gives it back.
    intents.retain(|intent| !tx.shop.config.writes_to_buyer(&intent.lane));
    let only_grants = |lane: &str| {
        effects
            .get(lane)
            .is_some_and(|effect| !effect.on.iter().any(|trigger| trigger.ends_access()))
    };
    let uninformed: Vec<String> = reinstatement::uninformed(&intents, only_grants)
        .into_iter()
        .map(|lane| words::effect(tx.shop, lane))
        .collect();
    if uninformed.is_empty() {
        return Ok(());
    }
    let message = format!(
        "Order {} has its access back, but your {} was told that it was gone. Undo that by hand, \
         and add order.restored to the effect's `on` for next time.",
        quoted(&order.id),
        uninformed.join(" and ")
    );
    notices::open(
        tx,
        &Notice::new(NoticeKind::Reinstated, &order.id, message).about_order(order.seq),
    )
}

/// For a revoked order that a new payment has paid. What went out for the first may have been sent back.
pub fn report_not_sent_again(tx: &Tx, order: &Order) -> Result<()> {
    let hears_only_of_sales = |effect: &&Effect| {
        let hears_more = effect.on.contains(&Trigger::OrderRestored)
            || effect.on.contains(&Trigger::OrderRevoked);
        !hears_more && !effect.writes_to_buyer() && !effect.only_informs()
    };
    let intents = store::intents::of_order(tx.db, order.seq)?;
    let has_delivered = |effect: &&Effect| {
        intents.iter().any(|intent| {
            intent.lane == effect.name
                && intent.trigger() == Some(Trigger::OrderPaid)
                && intent.state == State::Done
        })
    };
    let effects = tx.shop.config.effects.values();
    for effect in effects.filter(hears_only_of_sales).filter(has_delivered) {
        let message = format!(
            "Order {} is paid again, but your {} runs only for its first payment. If its buyer \
             should get that again, run `paidonce orders resend ID --effect {}`.",
            quoted(&order.id),
            words::effect(tx.shop, &effect.name),
            effect.name
        );
        open(tx, order, effect, message)?;
    }
    Ok(())
}

/// Those with any address that the order's buyer has had.
fn paid_orders_of_its_buyer(tx: &Tx, order: &Order) -> Result<Vec<Order>> {
    let payments = store::payments::that_count(tx.db, order.seq)?;
    let own = payments.iter().filter(|payment| payment.is_own_of(order));
    let addresses: BTreeSet<&str> = own
        .filter_map(Payment::email)
        .chain(order.email.as_deref())
        .chain(order.corrected_email.as_deref())
        .collect();
    let mut orders = Vec::new();
    for address in addresses {
        orders.extend(store::orders::paid_with_address(tx.db, address)?);
    }
    Ok(orders)
}

/// An effect that removes a member goes by the buyer, and is not told that they have a second order.
/// `loss` is the subject of the end or revocation, so that each is reported once.
pub fn report_other_order(tx: &Tx, order: &Order, loss: &str, told: &[&Effect]) -> Result<()> {
    let others = told
        .iter()
        .filter(|effect| !matches!(effect.action, Action::Email(_)));
    let Some(effect) = others.max_by_key(|effect| effect.is_addressed_by_buyer()) else {
        return Ok(());
    };
    if order.paid_at.is_none() || order.items.is_empty() {
        return Ok(());
    }
    for other in paid_orders_of_its_buyer(tx, order)? {
        let is_the_same_member = effect.is_addressed_by_buyer()
            && effect.fires_for(Trigger::OrderPaid, Some(&other), None);
        let has_the_same = |owned: &Entitlement| {
            (order.has_product(&owned.product) || is_the_same_member)
                && owned.quantity > 0
                && owned.access(tx.now) == Access::Active
                // Two of something that is counted are two things, and not one membership.
                && (owned.term.is_some() || !tracks_stock(tx, &owned.product))
        };
        if other.seq != order.seq
            && store::entitlements::of_order(tx.db, other.seq)?
                .iter()
                .any(has_the_same)
        {
            let message = format!(
                "Your {} is told that order {} has lost its access, but the same buyer still has \
                 order {}. If that removes the buyer, give their access back: send that order \
                 again to the effect that adds them, with `paidonce orders resend ID --effect NAME`.",
                words::effect(tx.shop, &effect.name),
                quoted(&order.id),
                quoted(&other.id)
            );
            let subject = format!("{loss}#{}", other.id);
            let notice = Notice::new(NoticeKind::OtherOrderStands, &subject, message);
            return notices::open_once(tx, &notice.about_order(other.seq));
        }
    }
    Ok(())
}

fn tracks_stock(tx: &Tx, product: &str) -> bool {
    let product = tx.shop.config.catalogue.for_sale_or_discontinued(product);
    product.is_some_and(|product| product.track_stock)
}
