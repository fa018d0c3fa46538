//! Asking a provider about a subscription with no event to prompt it.

use super::{follow, news};
use crate::{
    app::{inbox::known::Known, notices},
    context::{App, Error, LiveSource, Result, Tx, find},
    domain::{
        failure::{Failure, FailureKind},
        notice::{Notice, NoticeKind},
        payment::{Payment, Review},
        source::SourceId,
        subscription::{News, Subscription},
        text::quoted,
        time::{MINUTE, Millis},
    },
    providers::Subscriptions,
    store,
};

const AT_ONCE: usize = 16;

fn capability(app: &App, source: SourceId) -> Option<(&LiveSource, &dyn Subscriptions)> {
    let source = app.shop.source_by_id(source)?;
    Some((source, source.provider.subscriptions()?))
}

/// Checks some of the subscriptions that are due it, at each source. True if it may have left more.
pub fn check_due(app: &App) -> Result<bool> {
    let mut has_more = false;
    for source in app.read(|tx| Ok(store::subscriptions::sources_to_check(tx.db, tx.now)?))? {
        let now = app.now();
        if app
            .shop
            .source_by_id(source)
            .is_none_or(|source| source.rate_limited_until(now) <= now)
        {
            has_more |= check_some(app, source)?;
        }
    }
    Ok(has_more)
}

/// None if the provider cannot be asked, or does not know it.
fn fetch(app: &App, subscription: &Subscription) -> Result<Option<News>, Failure> {
    let Some((source, provider)) = capability(app, subscription.source) else {
        return Ok(None);
    };
    match provider.fetch(subscription, &Known { app, source }) {
        Ok(news) => Ok(Some(news)),
        Err(failure) if failure.kind == FailureKind::Refused => Ok(None),
        Err(failure) => {
            source.note_rate_limit(&failure, app.now());
            Err(failure)
        }
    }
}

/// True if any check worked.
fn check_some(app: &App, source: SourceId) -> Result<bool> {
    let asked_at = app.now();
    let due = app.read(|tx| {
        Ok(store::subscriptions::due_a_check(
            tx.db, source, asked_at, AT_ONCE,
        )?)
    })?;
    let answers: Vec<_> = std::thread::scope(|scope| {
        let asking: Vec<_> = due
            .iter()
            .map(|due| scope.spawn(move || (due.clone(), fetch(app, due))))
            .collect();
        asking
            .into_iter()
            .flat_map(|thread| thread.join())
            .collect()
    });
    app.write(move |tx| {
        let name = tx.source_name(source)?;
        let has_answer = answers.iter().any(|(_, answer)| answer.is_ok());
        if has_answer {
            notices::close(tx, NoticeKind::SubscriptionsUnchecked, &name)?;
        }
        for (subscription, answer) in answers {
            match answer {
                Ok(Some(news)) => {
                    _ = news::take_in(
                        tx,
                        tx.configured_source(source)?,
                        news,
                        asked_at,
                        "a check of its subscription",
                    )?
                }
                Ok(None) => go_by_what_we_know(tx, &subscription, asked_at)?,
                Err(failure) => {
                    store::subscriptions::postpone_check(tx.db, &subscription, tx.now + MINUTE)?;
                    let message = format!(
                        "Subscriptions at {name} cannot be checked, so no end is announced until \
                         they can. {failure}"
                    );
                    notices::open(
                        tx,
                        &Notice::new(NoticeKind::SubscriptionsUnchecked, &name, message),
                    )?;
                }
            }
        }
        Ok(has_answer)
    })
}

fn go_by_what_we_know(tx: &Tx, asked_about: &Subscription, asked_at: Millis) -> Result<()> {
    let Subscription { provider, id, .. } = asked_about;
    if let Some(mut subscription) = store::subscriptions::get(tx.db, provider, id)? {
        report_if_running(tx, &subscription)?;
        // Nobody vouches for the account any more, so it runs out by itself.
        if subscription.snapshot.account.is_some() {
            subscription.snapshot.stops_at = subscription
                .term(&[], 0)
                .map(|term| term.ends_at.max(asked_at));
        }
        store::subscriptions::save(
            tx.db,
            &Subscription {
                checked_at: asked_at,
                check_at: None,
                ..subscription
            },
        )?;
    }
    follow::keep_in_step(tx, provider, id)
}

/// Its subscriber may still be paying, at an account that we no longer see.
fn report_if_running(tx: &Tx, subscription: &Subscription) -> Result<()> {
    let snapshot = &subscription.snapshot;
    let is_running = snapshot.status.gives_access() && snapshot.stops_at.is_none();
    let Some(order) = find::order_at(tx, subscription.order_seq.filter(|_| is_running))? else {
        return Ok(());
    };
    let message = format!(
        "The subscription of order {} was running, but {} has been removed or no longer knows \
         it. Its access ends with the last period that paidonce saw. Put that source back as it \
         was, or cancel the subscription at the provider.",
        quoted(&order.id),
        tx.source_name(subscription.source)?
    );
    let notice = Notice::new(NoticeKind::BuyerShutOut, &subscription.id, message);
    notices::open_once(tx, &notice.about_order(order.seq))
}

/// A renewal's payment can look like a stranger's. So before the owner is alerted, we ask whose it is.
pub fn trace(app: &App, payments: &[Payment]) -> Result<()> {
    let has_subscriptions = app.read(|tx| Ok(store::subscriptions::has_any(tx.db)?))?;
    for payment in payments {
        let facts = &payment.facts;
        let is_nameless = facts.subscription.is_none() && facts.checkout_id.is_none();
        let Some((source, provider)) = capability(app, payment.source) else {
            continue;
        };
        if payment.review != Some(Review::Unmatched)
            || !is_nameless
            || !(has_subscriptions || provider.may_be_sold())
        {
            continue;
        }
        let (source_id, asked_at) = (source.id, app.now());
        match provider.trace(&payment.id, &Known { app, source }) {
            Ok(Some(news)) => {
                _ = app.write(move |tx| {
                    news::take_in(
                        tx,
                        tx.configured_source(source_id)?,
                        news,
                        asked_at,
                        "tracing it to its subscription",
                    )
                })?
            }
            Ok(None) => {}
            // Alerts must not wait out an outage.
            Err(_) => break,
        }
    }
    Ok(())
}

/// The provider's page on which the buyer with this link manages their subscription.
pub fn portal_url(app: &App, token: &str) -> Result<String> {
    let missing = || Error::NotFound("the order has no subscription".to_owned());
    let (order, subscription) = app.read(|tx| {
        let order = find::order_by_token(tx, token)?;
        let subscription = store::subscriptions::of_order(tx.db, order.seq)?.ok_or_else(missing)?;
        Ok((order, subscription))
    })?;
    let (source, provider) = capability(app, subscription.source).ok_or_else(missing)?;
    provider
        .portal_url(&subscription, &app.shop.page_url(&order.id))
        .or_else(|failure| {
            let message = format!(
                "A subscriber could not open the page for managing their subscription. {failure}"
            );
            let notice = Notice::new(NoticeKind::BuyerTurnedAway, source.name(), message)
                .about_order(order.seq);
            app.write(move |tx| notices::open(tx, &notice))?;
            Err(failure.into())
        })
}
