//! What a product costs at a source.

use crate::{
    app::notices,
    context::{App, Error, LiveSource, Result},
    domain::{
        catalogue::Product,
        checkout::Offer,
        failure::{Failure, FailureKind},
        notice::{Notice, NoticeKind},
    },
    providers::Checkouts,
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
