//! Which order a payment is for.

use super::{
    catalogue::{Catalogue, Product},
    ids::is_buy_page_id,
    money::Money,
    order::{Item, Order, combine},
    payment::{
        Match, Payment,
        facts::{Line, Status},
    },
    subscription::Subscription,
    text::quoted,
    time::Millis,
};
use crate::domain::restore::CopyDoubt;

pub enum Found {
    Registered(Order, Match),
    /// The order that the payment makes by itself. It may be stored already.
    FromCatalogue(Order),
    Nothing,
}

/// The first that fits: an order that lists the payment, a registered order that it claims, the catalogue.
pub fn find_order(
    payment: &Payment,
    order_listing_payment: Option<Order>,
    claimed: Option<Order>,
    catalogue: &Catalogue,
    now: Millis,
) -> Found {
    if let Some(order) = order_listing_payment {
        return Found::Registered(order, Match::Listed);
    }
    if let Some(order) = claimed.filter(|order| order.registered) {
        return Found::Registered(order, Match::Claimed);
    }
    // Anyone can open a checkout, so one that nobody has paid makes no order.
    let is_under_way = payment.has_money_to_judge() || payment.facts.status() == Status::Processing;
    if !is_under_way && payment.assessment.matched != Some(Match::Catalogue) {
        return Found::Nothing;
    }
    match order_from_catalogue(payment, catalogue, now) {
        Ok(order) => Found::FromCatalogue(order),
        Err(_) => Found::Nothing,
    }
}

/// A catalogue order keeps the price that it was made at, unless its lines have only now become known.
pub fn reprice(stored: &Order, fresh: Order) -> Option<Order> {
    if stored.items == fresh.items || stored.paid_by.is_some() {
        return None;
    }
    Some(Order {
        price: fresh.price,
        items: fresh.items,
        ..stored.clone()
    })
}

/// The order that this payment makes, at our prices, or why it makes none.
pub fn order_from_catalogue(
    payment: &Payment,
    catalogue: &Catalogue,
    now: Millis,
) -> Result<Order, String> {
    let items = items_bought(payment, catalogue)?;
    let price =
        price_of(payment, &items, catalogue).ok_or("its products have no currency in common")?;
    Ok(Order::new(own_order_id(payment), false, price, items, now))
}

/// The id of the order that a payment makes. Its link and all its keys are derived from this.
pub fn own_order_id(payment: &Payment) -> &str {
    buy_page_order(payment).unwrap_or(id_of_purchase(payment))
}

/// Any of a subscription's payments may be the first that we hear of.
pub fn id_of_purchase(payment: &Payment) -> &str {
    payment.facts.subscription.as_deref().unwrap_or(&payment.id)
}

/// The order that a buy page made for the payment. An older copy of the database may lack it.
pub fn buy_page_order(payment: &Payment) -> Option<&str> {
    let claim = payment.facts.claim.as_ref()?;
    Some(claim.order_id.as_str()).filter(|id| is_buy_page_id(id))
}

/// What a buy page's checkout says that it is for, if that is still for sale.
pub fn item_of_lost_order<'p>(payment: &'p Payment, catalogue: &Catalogue) -> Option<&'p Item> {
    buy_page_order(payment)?;
    payment
        .facts
        .marked_item
        .as_ref()
        .filter(|item| catalogue.for_sale.contains_key(&item.product))
}

/// Our price for the items, in the payment's currency if we have one.
pub fn price_of(payment: &Payment, items: &[Item], catalogue: &Catalogue) -> Option<Money> {
    if payment.facts.subscription.is_some() || catalogue.lacks_a_price_for(items) {
        // Only a provider whose prices the merchant sets gives a subtotal.
        return payment.facts.subtotal.clone();
    }
    let mut currencies = Vec::new();
    match &payment.facts.subtotal {
        Some(subtotal) => currencies.push(&subtotal.currency),
        None => currencies.extend(&payment.facts.currency),
    }
    // With no price in the currency that was paid, we take one of ours. The payment is then held, and shows both.
    for product in items
        .iter()
        .filter_map(|item| catalogue.for_sale.get(&item.product))
    {
        currencies.extend(product.prices.iter().map(|price| &price.currency));
    }
    currencies
        .into_iter()
        .find_map(|currency| price_asked(payment, items, currency, catalogue))
}

/// A price may change while a checkout is open. Of the two, the higher one that the checkout covers counts.
fn price_asked(
    payment: &Payment,
    items: &[Item],
    currency: &str,
    catalogue: &Catalogue,
) -> Option<Money> {
    let facts = &payment.facts;
    let asked = facts
        .subtotal
        .as_ref()
        .map_or(facts.asked() - facts.extras, |subtotal| subtotal.amount);
    let times = [facts.created.unwrap_or(Millis::MAX), Millis::MAX];
    let prices: Vec<Money> = times
        .into_iter()
        .filter_map(|at| catalogue.total(items, currency, at))
        .collect();
    let covered = prices.iter().filter(|price| price.amount <= asked).max();
    covered.or(prices.iter().min()).cloned()
}

/// What a subscription is for now, or why that is not one of our products.
pub fn items_subscribed_to(
    subscription: &Subscription,
    catalogue: &Catalogue,
) -> Result<Vec<Item>, String> {
    items_on(&subscription.snapshot.lines, subscription, catalogue)
}

/// The same, without any change that has not been paid for.
pub fn items_paid_for(
    subscription: &Subscription,
    catalogue: &Catalogue,
) -> Result<Vec<Item>, String> {
    items_on(
        &subscription.snapshot.paid_plan.lines,
        subscription,
        catalogue,
    )
}

/// What these lines of the subscription stand for.
pub fn items_on(
    lines: &[Line],
    subscription: &Subscription,
    catalogue: &Catalogue,
) -> Result<Vec<Item>, String> {
    let snapshot = &subscription.snapshot;
    if let [line] = lines
        && snapshot.account.is_some()
    {
        let product = catalogue
            .by_plan(&subscription.provider, &line.code)
            .ok_or_else(|| format!("no product has the plan {}", quoted(&line.code)))?;
        return Ok(vec![Item {
            product: product.id.clone(),
            quantity: 1,
        }]);
    }
    let mut as_payment = Payment::new(
        &subscription.id,
        &subscription.provider,
        subscription.source,
        0,
    );
    (as_payment.facts.lines, as_payment.facts.link) = (lines.to_vec(), snapshot.link_for(lines));
    items_bought(&as_payment, catalogue)
}

pub(super) fn items_bought(payment: &Payment, catalogue: &Catalogue) -> Result<Vec<Item>, String> {
    let facts = &payment.facts;
    // With no sign of a restore, it may be the checkout of another shop that has a product of that name.
    let is_ours = payment.assessment.doubt != CopyDoubt::None
        || payment.assessment.matched == Some(Match::Catalogue);
    if let Some(item) = item_of_lost_order(payment, catalogue).filter(|_| is_ours) {
        return Ok(vec![item.clone()]);
    }
    if facts.lines.is_empty() {
        let link = facts.link.as_deref().ok_or("it names no product")?;
        return match catalogue.by_link(&payment.provider, link) {
            Some(product) => Ok(vec![Item {
                product: product.id.clone(),
                quantity: 1,
            }]),
            None => Err(format!("no product has the Payment Link {}", quoted(link))),
        };
    }
    let mut items = Vec::new();
    for line in &facts.lines {
        let Some(product) = product_on_line(payment, line, catalogue) else {
            return Err(format!(
                "item {} is not one of your products",
                quoted(&line.code)
            ));
        };
        let Some(quantity) = line.quantity else {
            return Err(format!(
                "item {} has no positive whole quantity",
                quoted(&line.code)
            ));
        };
        items.push(Item {
            product: product.id.clone(),
            quantity,
        });
    }
    combine(items)
}

pub(super) fn product_on_line<'c>(
    payment: &Payment,
    line: &Line,
    catalogue: &'c Catalogue,
) -> Option<&'c Product> {
    if let Some(product) = catalogue.by_item(&payment.provider, &line.code) {
        return Some(product);
    }
    // A link stands for its product only if there is no other line that it could mean.
    let linked = catalogue.by_link(&payment.provider, payment.facts.link.as_deref()?)?;
    let could_be_it = |line: &&Line| {
        catalogue
            .by_item(&payment.provider, &line.code)
            .is_none_or(|product| product.id == linked.id)
    };
    if payment.facts.lines.iter().filter(could_be_it).count() == 1 {
        Some(linked)
    } else {
        None
    }
}

pub fn names_a_product(payment: &Payment, catalogue: &Catalogue) -> bool {
    let (provider, facts) = (&payment.provider, &payment.facts);
    facts
        .link
        .as_ref()
        .is_some_and(|link| catalogue.by_link(provider, link).is_some())
        || facts
            .lines
            .iter()
            .any(|line| catalogue.by_item(provider, &line.code).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        catalogue::Listing,
        payment::examples::{order_of, settled, usd},
    };

    fn catalogue() -> Catalogue {
        let order_listing_payment = Listing {
            items: vec!["sku".to_owned()],
            plan: None,
            link: None,
        };
        let app = Product {
            id: "app".to_owned(),
            prices: vec![usd(25)],
            listings: [("acme", order_listing_payment)].into(),
            ..Product::default()
        };
        Catalogue {
            for_sale: [("app".to_owned(), app)].into(),
            ..Catalogue::default()
        }
    }

    fn buying_two() -> Payment {
        let mut payment = settled("p", 1);
        payment.facts.lines = vec![Line {
            code: "sku".to_owned(),
            quantity: Some(2),
        }];
        payment
    }

    #[test]
    fn a_listing_beats_a_claim_and_a_claim_beats_the_catalogue() {
        let find = |order_listing_payment, claimed| {
            find_order(
                &buying_two(),
                order_listing_payment,
                claimed,
                &catalogue(),
                0,
            )
        };
        assert!(matches!(
            find(Some(order_of(1)), Some(order_of(2))),
            Found::Registered(_, Match::Listed)
        ));
        assert!(matches!(
            find(None, Some(order_of(2))),
            Found::Registered(_, Match::Claimed)
        ));
        assert!(matches!(find(None, None), Found::FromCatalogue(order) if order.price == usd(50)));
    }

    #[test]
    fn nobody_can_claim_another_buyers_catalogue_order() {
        let theirs = Order {
            registered: false,
            ..order_of(25)
        };
        assert!(matches!(
            find_order(&settled("p", 25), None, Some(theirs), &catalogue(), 0),
            Found::Nothing
        ));
    }

    #[test]
    fn an_item_code_counts_only_at_its_own_provider() {
        let elsewhere = Payment {
            provider: "other".to_owned(),
            ..buying_two()
        };
        assert!(matches!(
            find_order(&elsewhere, None, None, &catalogue(), 0),
            Found::Nothing
        ));
    }
}
