//! Whether a payment buys what its order holds.

use std::collections::BTreeMap;

use super::{
    catalogue::{Catalogue, Product},
    ids::is_buy_page_id,
    matching::{items_bought, names_a_product, product_on_line},
    order::{Item, Order, OrderState},
    payment::{Match, Payment, facts::Line},
    text::{fold, quoted},
};

/// Why the payment must not pay the order unasked. It completes "It names order X but …".
pub fn conflict(
    payment: &Payment,
    order: &Order,
    catalogue: &Catalogue,
    meets_price: bool,
) -> Option<String> {
    let facts = &payment.facts;
    let is_claimed = match payment.assessment.matched? {
        Match::Claimed => true,
        Match::Listed => false,
        Match::Catalogue | Match::Owner | Match::Subscription => return None,
    };
    let mut may_be_buyers_claim =
        is_claimed && facts.claim.as_ref().is_some_and(|claim| !claim.by_merchant);
    let bought = items_bought(payment, catalogue)
        .ok()
        .filter(|_| !order.items.is_empty());
    if facts.subscription.is_some() {
        // A backend's own subscription is to no product of ours, so its first payment must vouch for it.
        if meets_price && facts.link.is_none() && !names_a_product(payment, catalogue) {
            return None;
        }
        // Only the price can vouch for what the order holds besides.
        let fits = |bought: &Vec<Item>| {
            bought.iter().all(|item| order.items.contains(item))
                && (meets_price || bought.len() == order.items.len())
        };
        if bought.is_some_and(|bought| !fits(&bought)) {
            return Some("is a subscription to other goods than that order holds.".to_owned());
        }
    } else if let Some(bought) = bought {
        // A checkout that looks like the merchant's own may be a ready-made one, which a buyer can point at any order.
        may_be_buyers_claim |=
            is_claimed && bought.iter().all(|item| !order.has_product(&item.product));
    } else if !facts.lines.is_empty() && !names_a_product(payment, catalogue) {
        // A backend's own prices are unknown to us too, so those count against it only where access should end.
        may_be_buyers_claim |= is_claimed && holds_what_may_recur(order, catalogue);
    }
    if !may_be_buyers_claim {
        return None;
    }
    if let Some(goods) = foreign_goods(payment, order, catalogue) {
        return Some(format!("buys {goods}, which that order does not hold."));
    }
    may_buy_a_subscription_for_good(payment, order, catalogue).then(|| {
        "is a one-off payment, and that order may be for a subscription. If you accept it, the \
         buyer's access does not end with a period."
            .to_owned()
    })
}

/// How many of each product of ours the `lines` buy, beyond what is `ordered`.
pub fn surplus<'c>(
    lines: &[Line],
    provider: &str,
    ordered: &[Item],
    catalogue: &'c Catalogue,
) -> Vec<(&'c Product, i64)> {
    let mut counts = BTreeMap::new();
    for line in lines {
        if let Some(product) = catalogue.by_item(provider, &line.code) {
            let (_, count) = counts.entry(&product.id).or_insert((product, 0));
            *count = line.quantity.unwrap_or(1).saturating_add(*count);
        }
    }
    for item in ordered {
        counts
            .entry(&item.product)
            .and_modify(|(_, count)| *count -= item.quantity);
    }
    counts
        .into_values()
        .filter(|(_, count)| *count > 0)
        .collect()
}

/// Why the owner should think again before putting the payment onto this order.
pub fn misfits(payment: &Payment, order: &Order) -> Vec<String> {
    let mut misfits = Vec::new();
    let (paid, price) = (payment.facts.money(payment.facts.received()), &order.price);
    match paid.amount_in(&price.currency) {
        None => misfits.push(format!(
            "The payment is {paid}, but the order costs {price}: another currency."
        )),
        Some(amount) if amount != price.amount => misfits.push(format!(
            "The payment is {paid}, but the order costs {price}."
        )),
        Some(_) => {}
    }
    if let (Some(payer), Some(buyer)) = (payment.email(), &order.email)
        && fold(payer) != fold(buyer)
    {
        misfits.push(format!(
            "The payment is from {payer}, but the order is for {buyer}."
        ));
    }
    if payment
        .facts
        .refunds
        .values()
        .any(|refund| refund.is_open())
    {
        misfits.push(
            "The buyer can still claim a refund, and would have both. \
             Withdraw it at the provider first."
                .to_owned(),
        );
    }
    if order.state == OrderState::Revoked {
        misfits.push("The order was refunded, and would have its access back.".to_owned());
    }
    misfits
}

/// Whether a one-off payment, of a sum that its buyer chose, is for an order whose price may be that of one period.
fn may_buy_a_subscription_for_good(
    payment: &Payment,
    order: &Order,
    catalogue: &Catalogue,
) -> bool {
    // A checkout of ours can take its price from the provider.
    let own_price = catalogue.total(&order.items, &order.price.currency, order.created_at);
    let is_priced_elsewhere = is_buy_page_id(&order.id) && own_price.as_ref() != Some(&order.price);
    payment.facts.subscription.is_none()
        && payment.facts.subtotal.is_none()
        && (is_priced_elsewhere || holds_what_may_recur(order, catalogue))
}

fn holds_what_may_recur(order: &Order, catalogue: &Catalogue) -> bool {
    order
        .items
        .iter()
        .filter_map(|item| catalogue.for_sale.get(&item.product))
        .any(Product::may_recur)
}

/// The first thing that the payment buys and the order does not hold.
fn foreign_goods(payment: &Payment, order: &Order, catalogue: &Catalogue) -> Option<String> {
    let facts = &payment.facts;
    let is_in_order =
        |product: Option<&Product>| product.is_some_and(|product| order.has_product(&product.id));
    if facts.lines.is_empty()
        && let Some(link) = &facts.link
        && !is_in_order(catalogue.by_link(&payment.provider, link))
    {
        return Some(format!("Payment Link {}", quoted(link)));
    }
    // No price vouches for a subscription, so it must buy the whole order.
    if facts.subscription.is_some()
        && items_bought(payment, catalogue).is_ok_and(|items| items != order.items)
    {
        return Some("a subscription to other goods".to_owned());
    }
    let is_too_many = |bought: &&Item| {
        let mut ordered = order.items.iter();
        ordered.any(|item| item.product == bought.product && item.quantity < bought.quantity)
    };
    let bought = items_bought(payment, catalogue).unwrap_or_default();
    if let Some(item) = bought.iter().find(is_too_many) {
        return Some(format!("{} of {}", item.quantity, quoted(&item.product)));
    }
    let foreign = facts
        .lines
        .iter()
        .find(|line| !is_in_order(product_on_line(payment, line, catalogue)))?;
    Some(format!("item {}", quoted(&foreign.code)))
}
