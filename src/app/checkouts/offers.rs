//! What a product costs at a source.

use crate::{
    app::notices,
    context::{App, Error, LiveSource, Result},
    domain::{
        catalogue::Product,
        checkout::Offer,
        failure::{Failure, FailureKind},
        money::Money,
        notice::{Notice, NoticeKind},
    },
    providers::Checkouts,
    store,
};

pub fn capability(source: &LiveSource) -> Result<&dyn Checkouts> {
    let checkouts = source.provider.checkouts().filter(|_| source.has_api_key());
    checkouts.ok_or_else(|| {
        Error::Conflict(format!(
            "source {} needs an api_key to create checkouts",
            source.name()
        ))
    })
}

/// Our own price, unless the provider's is a subscription's or we have none.
pub fn of(app: &App, source: &LiveSource, product: &Product) -> Result<Vec<Offer>> {
    let provider = capability(source)?;
    let mut offers = source
        .offers
        .get_or_fetch(&product.id, || fetch(provider, source, product))
        .map_err(|failure| turn_away(app, source, failure))?;
    if let Some(price) = product
        .prices
        .iter()
        .find(|price| source.config.provider.takes(&price.currency))
        && offers.iter().all(|offer| offer.every.is_none())
    {
        check_is_not_one_period(app, source, product, price)
            .map_err(|failure| turn_away(app, source, failure))?;
        offers = vec![Offer {
            code: None,
            price: price.clone(),
            every: None,
        }];
    }
    if offers.is_empty() {
        let cause = format!("{} has no price in a currency that it takes", product.name);
        return Err(turn_away(
            app,
            source,
            Failure::new(FailureKind::Configuration, cause),
        ));
    }
    Ok(offers)
}

/// A one-off payment gives access for good. It must not cost what subscribers pay, or another source asks, for one period.
pub fn check_is_not_one_period(
    app: &App,
    source: &LiveSource,
    product: &Product,
    each: &Money,
) -> Result<(), Failure> {
    if product.term.is_none() && !product.listings.is_empty() {
        let known = app.read(|tx| {
            Ok(store::products::period_price(
                tx.db,
                &product.id,
                &each.currency,
            )?)
        });
        let known = known.map_err(|error| Failure::new(FailureKind::Busy, error.to_string()))?;
        if known >= Some(each.amount) {
            let cause = format!(
                "product {} has been sold by subscription, and one payment of {each} at {} would \
                 buy it for good; give it a `term` or a plan there, or sell a new product",
                product.id,
                source.name()
            );
            return Err(Failure::new(FailureKind::Configuration, cause));
        }
    }
    let is_on_its_page = |other: &LiveSource| {
        let mut names = product.buy.iter().flatten();
        names.any(|name| name == other.name())
    };
    for other in &app.shop.sources {
        let may_sell_it = other.provider_name() != source.provider_name()
            && product.listings.contains_key(other.provider_name())
            && (product.may_recur() || is_on_its_page(other));
        let Some(provider) = capability(other)
            .ok()
            .filter(|_| may_sell_it && product.term.is_none())
        else {
            continue;
        };
        let offers = match other
            .offers
            .get_or_fetch(&product.id, || fetch(provider, other, product))
        {
            Err(failure) if product.may_recur() => return Err(failure),
            offers => offers.unwrap_or_default(),
        };
        let is_a_period = |offer: &Offer| {
            let costs_no_less = offer.price.amount_in(&each.currency) >= Some(each.amount);
            offer.recurs() && (costs_no_less || product.prices.is_empty())
        };
        if offers.iter().any(is_a_period) {
            let cause = format!(
                "product {} is a subscription at {}, and one payment at {} would buy it for good; \
                 give it a `term`, or a plan there",
                product.id,
                other.name(),
                source.name()
            );
            return Err(Failure::new(FailureKind::Configuration, cause));
        }
    }
    Ok(())
}

/// The prices or plans that the product names at the provider.
pub fn fetch(
    provider: &dyn Checkouts,
    source: &LiveSource,
    product: &Product,
) -> Result<Vec<Offer>, Failure> {
    let listing = product
        .listings
        .get(source.provider_name())
        .cloned()
        .unwrap_or_default();
    provider.offers(&listing).map_err(|failure| Failure {
        message: format!(
            "The price or plan of product {} cannot be read: {}",
            product.id, failure.message
        ),
        ..failure
    })
}

/// Tells the owner why a buyer could not buy, and returns the same as an error.
pub fn turn_away(app: &App, source: &LiveSource, failure: Failure) -> Error {
    let notice = Notice::new(
        NoticeKind::BuyerTurnedAway,
        source.name(),
        format!(
            "A buyer could not start a checkout at {}. {failure}",
            source.name()
        ),
    );
    // If this cannot be stored, the owner is told that writes fail.
    let _ = app.write(move |tx| notices::open(tx, &notice));
    failure.into()
}
