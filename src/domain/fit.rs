//! Whether a payment buys what its order holds.

use std::collections::BTreeMap;

use super::{
    catalogue::{Catalogue, Product},
    ids::is_buy_page_id,
    matching::{items_bought, names_a_product, product_on_line},
    order::{Item, Order, OrderState},
    payment::{
        Match, Payment,
        facts::{Claim, Line},
    },
    text::{fold, quoted},
};

/// Why the payment must not pay the order unasked. It completes "It names order X but …".
pub fn conflict(
    payment: &Payment,
    order: &Order,
    catalogue: &Catalogue,
    meets_price: impl FnOnce() -> bool,
) -> Option<String> {
    let is_by_merchant = |claim: &Claim| claim.by_merchant;
    let tie = match payment.assessment.matched? {
        Match::Claimed if payment.facts.claim.as_ref().is_none_or(is_by_merchant) => {
            Tie::NamedByMerchant
        }
        Match::Claimed => Tie::NamedByBuyer,
        Match::Listed => Tie::Listed,
        Match::Catalogue | Match::Owner | Match::Subscription => return None,
    };
    let fit = Fit {
        payment,
        order,
        catalogue,
        tie,
        bought: items_bought(payment, catalogue).ok(),
    };
    match payment.facts.subscription {
        Some(_) => fit.conflict_of_subscription(meets_price()),
        None => fit.conflict_of_one_off(meets_price),
    }
}

/// What put a payment onto a registered order.
#[derive(Clone, Copy, PartialEq)]
enum Tie {
    Listed,
    NamedByMerchant,
    NamedByBuyer,
}

struct Fit<'a> {
    payment: &'a Payment,
    order: &'a Order,
    catalogue: &'a Catalogue,
    tie: Tie,
    /// None unless all that the payment buys is in the catalogue.
    bought: Option<Vec<Item>>,
}

impl Fit<'_> {
    fn conflict_of_subscription(&self, meets_price: bool) -> Option<String> {
        let (payment, ordered) = (self.payment, &self.order.items);
        // A backend's own subscription is to no product of ours, so its first payment must vouch for it.
        if meets_price && payment.facts.link.is_none() && !names_a_product(payment, self.catalogue)
        {
            return None;
        }
        // The price can vouch for what the order holds besides, unless the buyer chose the order.
        let fits = |bought: &Vec<Item>| match self.tie {
            Tie::NamedByBuyer => bought == ordered,
            _ if ordered.is_empty() => true,
            _ => {
                bought.iter().all(|item| ordered.contains(item))
                    && (meets_price || bought.len() == ordered.len())
            }
        };
        if !self.bought.as_ref().is_none_or(fits) {
            return Some("is a subscription to other goods than that order holds.".to_owned());
        }
        self.foreign_goods()
            .filter(|_| self.tie == Tie::NamedByBuyer)
    }

    fn conflict_of_one_off(&self, meets_price: impl FnOnce() -> bool) -> Option<String> {
        if !self.may_be_buyers_choice() {
            return None;
        }
        if let Some(goods) = self.foreign_goods() {
            return Some(goods);
        }
        if self.buys_too_few() && meets_price() {
            return Some(
                "buys less than that order holds, and the rest is tax or shipping.".to_owned(),
            );
        }
        self.may_buy_a_subscription_for_good().then(|| {
            "is a one-off payment, and that order may be for a subscription. If you accept \
                 it, the buyer's access does not end with a period."
                .to_owned()
        })
    }

    /// It buys less than the order holds, for less than the order's price.
    fn buys_too_few(&self) -> bool {
        let (order, subtotal) = (self.order, self.payment.facts.subtotal.as_ref());
        let goods = subtotal.and_then(|subtotal| subtotal.amount_in(&order.price.currency));
        let lacks_some = |bought: &Vec<Item>| order.items.iter().any(|item| !bought.contains(item));
        goods.is_some_and(|goods| goods < order.price.amount)
            && self.bought.as_ref().is_some_and(lacks_some)
    }

    /// A checkout that looks like the merchant's own may be a ready-made one, which a buyer can point at any order.
    fn may_be_buyers_choice(&self) -> bool {
        let (payment, order) = (self.payment, self.order);
        match (self.tie, &self.bought) {
            (Tie::NamedByBuyer, _) => true,
            (Tie::Listed, _) => false,
            _ if order.items.is_empty() => false,
            (_, Some(bought)) => bought.iter().all(|item| !order.has_product(&item.product)),
            // A backend's own prices are unknown to us too, so those count against it only where access should end.
            (_, None) => {
                !payment.facts.lines.is_empty()
                    && !names_a_product(payment, self.catalogue)
                    && self.holds_what_may_recur()
            }
        }
    }

    /// Whether its buyer chose the sum, for an order whose price may be that of one period.
    fn may_buy_a_subscription_for_good(&self) -> bool {
        let order = self.order;
        // A checkout of ours can take its price from the provider.
        let own_price = self
            .catalogue
            .total(&order.items, &order.price.currency, order.created_at);
        let is_priced_elsewhere =
            is_buy_page_id(&order.id) && own_price.as_ref() != Some(&order.price);
        self.payment.facts.subtotal.is_none()
            && (is_priced_elsewhere || self.holds_what_may_recur())
    }

    fn holds_what_may_recur(&self) -> bool {
        self.order
            .items
            .iter()
            .filter_map(|item| self.catalogue.for_sale.get(&item.product))
            .any(Product::may_recur)
    }

    fn foreign_goods(&self) -> Option<String> {
        let goods = self.first_foreign_thing()?;
        Some(format!("buys {goods}, which that order does not hold."))
    }

    fn first_foreign_thing(&self) -> Option<String> {
        let (payment, order, catalogue) = (self.payment, self.order, self.catalogue);
        let facts = &payment.facts;
        let is_in_order = |product: Option<&Product>| {
            product.is_some_and(|product| order.has_product(&product.id))
        };
        if facts.lines.is_empty()
            && let Some(link) = &facts.link
            && !is_in_order(catalogue.by_link(&payment.provider, link))
        {
            return Some(format!("Payment Link {}", quoted(link)));
        }
        let is_too_many = |bought: &&Item| {
            let mut ordered = order.items.iter();
            ordered.any(|item| item.product == bought.product && item.quantity < bought.quantity)
        };
        if let Some(item) = self.bought.iter().flatten().find(is_too_many) {
            return Some(format!("{} of {}", item.quantity, quoted(&item.product)));
        }
        let foreign = facts
            .lines
            .iter()
            .find(|line| !is_in_order(product_on_line(payment, line, catalogue)))?;
        Some(format!("item {}", quoted(&foreign.code)))
    }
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

/// The products on the one-off `lines` of a subscription's payment.
pub fn one_off_products<'c>(
    lines: &[Line],
    payment: &Payment,
    catalogue: &'c Catalogue,
) -> Vec<(&'c Product, i64)> {
    let provider = &payment.provider;
    let mut products = surplus(lines, provider, &[], catalogue);
    // A link's product that has a price of its own may be such a line, and not the one that recurs.
    if let Some(linked) = payment
        .facts
        .link
        .as_ref()
        .and_then(|link| catalogue.by_link(provider, link))
        && !linked.may_recur()
        && let Some(line) = lines
            .iter()
            .find(|line| catalogue.by_item(provider, &line.code).is_none())
    {
        products.push((linked, line.quantity.unwrap_or(1)));
    }
    products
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
