//! What one period of a product costs, so that no one-off payment buys it for good at that price.
//! Only the provider knows that a price recurs. We learn it by asking, and from what subscribers pay.

use rust_decimal::Decimal;

use crate::{
    app::checkouts::offers,
    context::{App, LiveSource, Result, Tx},
    domain::{money::Money, order::Order, payment::Payment},
    store,
};

/// Asks about each product that another provider's buyers could pay our own price for.
/// False if it is worth asking again later.
pub fn learn_from_provider(app: &App, source: &LiveSource) -> Result<bool> {
    let mut sources = app.shop.sources.iter();
    let has_another_provider = sources.any(|other| other.provider_name() != source.provider_name());
    let Some(provider) = offers::capability(source)
        .ok()
        .filter(|_| has_another_provider)
    else {
        return Ok(true);
    };
    let products = app.config().catalogue.for_sale.values();
    for product in products.filter(|product| product.term.is_none() && !product.prices.is_empty()) {
        let offers = match offers::fetch(provider, source, product) {
            Err(failure) if failure.is_temporary() => return Ok(false),
            // The key may not be allowed to read prices. The first subscriber then tells us.
            offers => offers.unwrap_or_default(),
        };
        for offer in offers.into_iter().filter(|offer| offer.recurs()) {
            let product = product.id.clone();
            app.write(move |tx| record(tx, &product, &offer.price))?;
        }
    }
    Ok(true)
}

/// `payments` are those of the order's subscription.
pub fn learn_from_payments(tx: &Tx, order: &Order, payments: &[Payment]) -> Result<()> {
    // After a change of plan, the latest payment may be for another product.
    let latest = payments
        .iter()
        .rfind(|payment| payment.is_good() && payment.facts.period_end.is_some())
        .filter(|_| !order.has_changed_plan);
    let subtotal = latest.and_then(|payment| payment.facts.subtotal.as_ref());
    let ([item], Some(subtotal)) = (order.items.as_slice(), subtotal) else {
        return Ok(());
    };
    let each = subtotal.amount / Decimal::from(item.quantity.max(1));
    record(tx, &item.product, &Money::new(each, &subtotal.currency))
}

/// The highest is kept.
fn record(tx: &Tx, product: &str, price: &Money) -> Result<()> {
    let known = store::products::period_price(tx.db, product, &price.currency)?;
    if price.amount > known.unwrap_or_default() {
        store::products::set_period_price(tx.db, product, price)?;
    }
    Ok(())
}

/// Whether an unpaid catalogue order would sell something for good at no more than the price of a period.
pub fn costs_one_period(tx: &Tx, order: &Order) -> Result<bool> {
    if order.registered || order.paid_at.is_some() {
        return Ok(false);
    }
    let currency = &order.price.currency;
    for item in &order.items {
        let product = tx.shop.config.catalogue.for_sale.get(&item.product);
        let prices = product.filter(|product| product.term.is_none()).into_iter();
        let mut prices = prices.flat_map(|product| &product.prices);
        if let Some(own) = prices.find_map(|price| price.amount_in(currency))
            && store::products::period_price(tx.db, &item.product, currency)? >= Some(own)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
