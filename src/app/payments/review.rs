//! The owner accepts or dismisses a held payment. The rules are in `domain::payment::owner`.

use super::{apply, matching};
use crate::{
    app::{history::Cause, subscriptions::subscribers},
    context::{Error, Result, Tx, find},
    domain::{
        fit,
        matching::{item_of_lost_order, own_order_id, price_of},
        money::Money,
        order::{Item, Order, combine},
        payment::{Match, Payment, Review, owner, price},
        text::quoted,
    },
    store,
};

/// Lets the payment pay the order named or, with none, the order that it matches.
pub fn accept(tx: &Tx, id: &str, order_id: Option<&str>) -> Result<Payment> {
    let stored = find::payment(tx, id)?;
    let refused = |refusal| Error::Conflict(format!("payment {} {refusal}", stored.id));
    if stored.facts.buys_credit && order_id.is_none() && subscribers::adopt(tx, &stored)? {
        return find::payment(tx, id);
    }
    owner::check_can_pay_an_order(&stored).map_err(refused)?;
    check_sale_is_not_in_doubt(tx, &stored)?;
    let mut payment = stored.clone();
    let order = match order_id {
        Some(order_id) => store::orders::by_id(tx.db, order_id)?.ok_or_else(|| {
            Error::invalid("order", format!("there is no order {}", quoted(order_id)))
        })?,
        None => matching::assign(tx, &mut payment)?.ok_or_else(|| {
            Error::invalid(
                "order",
                "the payment matches no order, so name one, or a product",
            )
        })?,
    };
    // Its hold said that it matched nothing, so the owner has not seen this.
    if stored.order_seq.is_none() && order_id.is_none() && !order.registered {
        check_is_for_one(tx, &payment, &order.items, &order.price)?;
    }
    owner::accept(&mut payment, &order).map_err(refused)?;
    if order_id.is_some() && !payment.spent && !payment.is_own_of(&order) {
        payment.assign(order.seq, Match::Owner);
    }
    let siblings = store::payments::that_count(tx.db, order.seq)?;
    let parts = price::parts(&stored, &order, &siblings).filter(|parts| parts.meet_the_price);
    let accepted = apply::redecide(tx, payment, stored, Cause::Owner("you accepted it"))?;
    for part in parts.into_iter().flat_map(|parts| parts.payments) {
        if part.seq != accepted.seq
            && let Some(stored) = store::payments::get(tx.db, part.seq)?
        {
            let mut part = stored.clone();
            part.assessment.is_part = true;
            apply::redecide(
                tx,
                part,
                stored,
                Cause::Owner("you accepted the parts of its order"),
            )?;
        }
    }
    for stored in siblings.into_iter().filter(Payment::is_lost_part) {
        let mut part = stored.clone();
        part.assessment.is_part = false;
        apply::redecide(
            tx,
            part,
            stored,
            Cause::Owner("you let the buyer keep its order"),
        )?;
    }
    Ok(store::payments::get(tx.db, accepted.seq)?.unwrap_or(accepted))
}

/// A later payment of a subscription would deliver all of it, and not just its own renewal or upgrade.
fn check_sale_is_not_in_doubt(tx: &Tx, payment: &Payment) -> Result<()> {
    let subscription = payment.facts.subscription.as_ref();
    let Some(id) = subscription.filter(|_| payment.review == Some(Review::AfterRestore)) else {
        return Ok(());
    };
    let payments = store::payments::of_subscription(tx.db, &payment.provider, id)?;
    let first = payments
        .iter()
        .filter(|other| other.review == Some(Review::AfterRestore))
        .min_by_key(|other| {
            let facts = &other.facts;
            (facts.created, facts.is_for_a_change, facts.period_end)
        });
    let is_another_invoice = |first: &&Payment| {
        let (own, other) = (&payment.facts, &first.facts);
        (own.created, own.period_end) != (other.created, other.period_end)
    };
    match first.filter(is_another_invoice) {
        Some(first) => Err(Error::Conflict(format!(
            "payment {} is for a subscription that began with payment {}; \
             first accept that one, or say that it was delivered",
            payment.id, first.id
        ))),
        None => Ok(()),
    }
}

/// `price` is that of the `items`.
fn check_is_for_one(tx: &Tx, payment: &Payment, items: &[Item], price: &Money) -> Result<()> {
    let facts = &payment.facts;
    let doubt = if facts.marked_item.is_some() || !facts.lines.is_empty() {
        return Ok(());
    } else if tx.shop.config.catalogue.lacks_a_price_for(items) {
        "the product has no `price` to count by".to_owned()
    } else if price::may_be_for_several(payment, price) {
        format!("one costs {price}")
    } else {
        return Ok(());
    };
    let received = facts.money(facts.received());
    Err(Error::invalid(
        "quantity",
        format!("{received} was paid and {doubt}, so name the product and how many"),
    ))
}

/// The goods that the owner says a payment is for.
#[derive(Default)]
pub struct Goods {
    pub product: Option<String>,
    pub quantity: Option<i64>,
}

/// As many as its checkout says, or else one.
fn quantity_bought(tx: &Tx, payment: &Payment, product: &str) -> Result<i64> {
    if let [line] = payment.facts.lines.as_slice()
        && let Some(quantity) = line.quantity
    {
        return Ok(quantity);
    }
    if payment.facts.lines.len() > 1 {
        let catalogue = &tx.shop.config.catalogue;
        let in_cart = fit::surplus(&payment.facts.lines, &payment.provider, &[], catalogue);
        let own = in_cart.into_iter().find(|(bought, _)| bought.id == product);
        return own.map(|(_, quantity)| quantity).ok_or_else(|| {
            Error::invalid(
                "quantity",
                "the payment is for several other items, so say how many",
            )
        });
    }
    let one = [Item {
        product: product.to_owned(),
        quantity: 1,
    }];
    if let Some(price) = price_of(payment, &one, &tx.shop.config.catalogue) {
        check_is_for_one(tx, payment, &one, &price)?;
    }
    Ok(1)
}

/// With the `order` or the `goods` that the owner has named, if either.
pub fn accept_as_told(tx: &Tx, id: &str, order: Option<&str>, goods: Goods) -> Result<Payment> {
    match (order, goods.product) {
        (Some(_), Some(_)) => Err(Error::invalid(
            "product",
            "give an order or a product, not both",
        )),
        (_, Some(product)) => {
            let quantity = match goods.quantity {
                Some(quantity) => quantity,
                None => quantity_bought(tx, &find::payment(tx, id)?, &product)?,
            };
            accept_as_product(tx, id, Item { product, quantity })
        }
        _ if goods.quantity.is_some() => {
            Err(Error::invalid("product", "is needed with a quantity"))
        }
        (Some(order), None) => accept(tx, id, Some(order)),
        (None, None) => {
            let payment = find::payment(tx, id)?;
            match item_of_lost_order(&payment, &tx.shop.config.catalogue) {
                Some(item) if payment.order_seq.is_none() => {
                    accept_as_product(tx, id, item.clone())
                }
                _ => accept(tx, id, None),
            }
        }
    }
}

/// Makes an order of the `item` for a payment that has paid none, and lets the payment pay it.
fn accept_as_product(tx: &Tx, id: &str, item: Item) -> Result<Payment> {
    let payment = find::payment(tx, id)?;
    let items = combine(vec![item]).map_err(|message| Error::invalid("quantity", message))?;
    let price = price_of(&payment, &items, &tx.shop.config.catalogue)
        .or_else(|| {
            tx.shop
                .config
                .catalogue
                .for_sale
                .contains_key(&items[0].product)
                .then(|| payment.facts.money(payment.facts.received()))
        })
        .ok_or_else(|| Error::invalid("product", "is not one of your products"))?;
    let order = matching::store_catalogue_order(
        tx,
        &payment,
        Order::new(own_order_id(&payment), false, price, items.clone(), tx.now),
    )?;
    match order {
        Some(order) if order.items == items => accept(tx, id, Some(&order.id)),
        _ => Err(Error::Conflict(format!(
            "payment {} has an order of its own already",
            payment.id
        ))),
    }
}

/// Takes it off the owner's list. It delivers nothing, and stays in the ledger.
pub fn dismiss(tx: &Tx, id: &str) -> Result<Payment> {
    dismiss_payment(tx, find::payment(tx, id)?)
}

pub fn dismiss_payment(tx: &Tx, stored: Payment) -> Result<Payment> {
    let mut payment = stored.clone();
    owner::dismiss(&mut payment)
        .map_err(|refusal| Error::Conflict(format!("payment {} {refusal}", stored.id)))?;
    if payment == stored {
        return Ok(payment);
    }
    if payment.assessment.doubt.is_open() {
        // It may be dismissed because it was delivered, with a key that is still in our pool.
        store::keys::keep_pools_frozen(tx.db)?;
    }
    apply::redecide(tx, payment, stored, Cause::Owner("you dismissed it"))
}
