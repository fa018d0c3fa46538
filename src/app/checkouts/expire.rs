//! Freeing the stock of a checkout that can no longer be paid.

use crate::{
    app::{
        inbox::{awaited, known::Known},
        notices,
        orders::cancel,
        presence,
    },
    context::{App, Result, Tx, find},
    domain::{
        checkout::Checkout,
        failure::FailureKind,
        notice::{Notice, NoticeKind},
        order::OrderState,
        payment::Review,
        text::quoted,
        time::{MINUTE, SECOND},
    },
    store,
};

const BATCH: usize = 20;

/// True if there were any.
pub fn check_due(app: &App) -> Result<bool> {
    let due = app.read(|tx| Ok(store::checkouts::due_a_check(tx.db, tx.now, BATCH)?))?;
    due.iter().try_for_each(|checkout| check(app, checkout))?;
    Ok(!due.is_empty())
}

/// Our clock and our webhooks may both be wrong, so only the provider's word ends a reservation.
pub fn check(app: &App, checkout: &Checkout) -> Result<()> {
    let (checkout, asked_at) = (checkout.clone(), app.now());
    let source = app.shop.source_by_id(checkout.source);
    let (Some(source), Some(provider), Some(id)) = (
        source,
        source.and_then(|source| super::offers::capability(source).ok()),
        &checkout.id,
    ) else {
        return app.write(move |tx| {
            report_lost(tx, &checkout)?;
            give_up(tx, &checkout)
        });
    };
    let order = app.read(|tx| find::order_at(tx, Some(checkout.order_seq)))?;
    if order.is_some_and(|order| order.state == OrderState::Cancelled || order.basis.is_some())
        && checkout.expires_at > asked_at
    {
        // If it refuses, the checkout is closed already or ends by itself.
        let _ = provider.close(id);
    }
    let standing = provider.look(id, checkout.is_subscription, &Known { app, source });
    app.write(move |tx| {
        presence::check(tx)?;
        let source = tx.configured_source(checkout.source)?;
        let (is_open, is_confirming) = match standing {
            Ok(standing) => {
                notices::close(tx, NoticeKind::CheckoutsUnchecked, source.name())?;
                if let Some(content) = standing.content {
                    awaited::take_in(tx, source, content, asked_at, "a check of its checkout")?;
                }
                (standing.is_open, standing.is_confirming)
            }
            Err(failure) if failure.kind == FailureKind::Refused => {
                report_lost(tx, &checkout)?;
                (false, false)
            }
            Err(failure) => {
                let message = format!(
                    "Checkouts at {} cannot be checked, so their stock stays reserved. {failure}",
                    source.name()
                );
                notices::open(
                    tx,
                    &Notice::new(NoticeKind::CheckoutsUnchecked, source.name(), message),
                )?;
                return Ok(store::checkouts::check_at(
                    tx.db,
                    checkout.order_seq,
                    tx.now + MINUTE,
                )?);
            }
        };
        // A payment that has arrived in full keeps its seat while the owner looks at it.
        let has_paid = store::payments::that_count(tx.db, checkout.order_seq)?
            .iter()
            .any(|payment| {
                matches!(
                    payment.review,
                    Some(Review::AfterRestore | Review::Unconfirmed)
                )
            });
        let state = find::order_at(tx, Some(checkout.order_seq))?.map(|order| order.state);
        let keeps_its_seat = match state {
            Some(OrderState::Held) => has_paid,
            Some(OrderState::Open) => is_confirming,
            state => state == Some(OrderState::Processing),
        };
        match state {
            // A provider's own word of the payment's end brings the next check forward.
            _ if keeps_its_seat => Ok(store::checkouts::check_at(
                tx.db,
                checkout.order_seq,
                tx.now + 60 * MINUTE,
            )?),
            Some(OrderState::Open | OrderState::Held | OrderState::Cancelled) if is_open => {
                let at = checkout
                    .expires_at
                    .clamp(tx.now + 30 * SECOND, tx.now + 30 * MINUTE);
                Ok(store::checkouts::check_at(tx.db, checkout.order_seq, at)?)
            }
            _ => end(tx, &checkout),
        }
    })
}

/// For a checkout whose source has been removed, or no longer knows it.
fn report_lost(tx: &Tx, checkout: &Checkout) -> Result<()> {
    let order = find::order_at(tx, Some(checkout.order_seq))?;
    let Some(order) = order.filter(|order| order.paid_at.is_none() && checkout.id.is_some()) else {
        return Ok(());
    };
    let message = format!(
        "Order {} had a checkout open at {}, which has been removed or no longer knows it. Put \
         that source back as it was, or check at the provider whether it was paid.",
        quoted(&order.id),
        tx.source_name(checkout.source)?
    );
    let subject = format!("checkout:{}", order.seq);
    let notice = Notice::new(NoticeKind::PaymentUnwatched, &subject, message);
    notices::open_once(tx, &notice.about_order(order.seq))
}

fn is_current(tx: &Tx, checkout: &Checkout) -> Result<bool> {
    Ok(store::checkouts::of_order(tx.db, checkout.order_seq)?.as_ref() == Some(checkout))
}

/// An order from a buy page lasts as long as its one checkout.
fn end(tx: &Tx, checkout: &Checkout) -> Result<()> {
    if is_current(tx, checkout)? {
        store::checkouts::remove(tx.db, checkout.order_seq)?;
        store::orders::expire_if_from_buy_page(tx.db, checkout.order_seq, tx.now)?;
    }
    Ok(())
}

/// For one that nobody can be asked about. If no buyer ever saw it, nobody is told of its order's end.
pub fn give_up(tx: &Tx, checkout: &Checkout) -> Result<()> {
    if let Some(order) = find::order_at(tx, Some(checkout.order_seq))?
        && order.is_from_buy_page
        && order.state == OrderState::Open
        && checkout.id.is_none()
        && is_current(tx, checkout)?
    {
        cancel::mark_cancelled(tx, order)?;
    }
    end(tx, checkout)
}
