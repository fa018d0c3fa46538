//! A `products` filter cannot name a product that has left the configuration, as after a rename.
//! Whether such an effect should hear of that product's orders is then for the owner to say.

use crate::{
    app::notices,
    config::Effect,
    context::{Result, Tx},
    domain::{
        notice::{Notice, NoticeKind},
        order::Order,
        text::quoted,
        trigger::Trigger,
    },
    store,
    views::words,
};

pub fn report(tx: &Tx, trigger: Trigger, order: &Order, told: &[&Effect]) -> Result<()> {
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
                "Order {} {news}, but your {} was not told, as product {} has left the configuration. {remedy}.",
                quoted(&order.id),
                words::effect(tx.shop, &effect.name),
                quoted(product)
            );
            let subject = format!("{}#{}", order.id, effect.name);
            notices::open(
                tx,
                &Notice::new(NoticeKind::EffectNotTold, &subject, message).about_order(order.seq),
            )?;
        }
    }
    Ok(())
}

/// One that hears of sales and did not hear of this one is for other products, unless it had another name then.
fn may_be_concerned(tx: &Tx, effect: &Effect, trigger: Trigger, order: &Order) -> Result<bool> {
    if trigger == Trigger::OrderPaid || !effect.on.contains(&Trigger::OrderPaid) {
        return Ok(true);
    }
    Ok(store::intents::of_order(tx.db, order.seq)?
        .iter()
        .any(|intent| {
            intent.trigger() == Some(Trigger::OrderPaid)
                && !tx.shop.config.effects.contains_key(&intent.lane)
        }))
}
