//! Access that ends: setting an order's term, and announcing its end and its return, each once.

use crate::{
    app::{
        intents::{
            follow_order,
            queue::{self, About},
        },
        notices, presence,
        restore::doubt,
    },
    context::{App, Result, Tx, find},
    domain::{
        entitlement::Entitlement,
        intent::Occurrence,
        notice::{Notice, NoticeKind},
        order::Order,
        restore::Sign,
        term::Term,
        text::quoted,
        time::rough_duration,
        trigger::Trigger,
    },
    store::{self, installation::Pause},
};

const BATCH: usize = 200;

/// For a paid order. `may_announce` is false if its provider must be asked before its end is announced.
pub fn set(tx: &Tx, mut order: Order, term: Option<Term>, may_announce: bool) -> Result<()> {
    order.term = term;
    let is_back = order.is_end_announced && term.is_none_or(|term| !term.is_over(tx.now));
    order.is_end_announced &= !is_back;
    let announce_at = term
        .filter(|_| may_announce && !order.is_end_announced)
        .map(|term| term.ends_at);
    store::orders::set_term(tx.db, &order, announce_at)?;
    if is_back {
        follow_order::cancel_outdated(tx, &order)?;
        announce(tx, &order, Trigger::OrderRestored)?;
    }
    Ok(())
}

/// A revocation says all that an end would.
pub fn suspend(tx: &Tx, order: &Order) -> Result<()> {
    Ok(store::orders::set_term(
        tx.db,
        &Order {
            is_end_announced: false,
            ..order.clone()
        },
        None,
    )?)
}

/// The end will be announced anew, so word of it that has not gone out yet is dropped.
pub fn withdraw_end(tx: &Tx, order: &mut Order) -> Result<()> {
    order.is_end_announced = false;
    store::orders::set_term(tx.db, order, None)?;
    follow_order::cancel_outdated(tx, order)
}

/// For an order that is paid again. A subscription's term is set afresh afterwards.
pub fn resume(tx: &Tx, order: &Order) -> Result<()> {
    set(tx, order.clone(), order.term, true)
}

/// Announces some of the ends that are due. True if there were any.
pub fn announce_due(app: &App) -> Result<bool> {
    if app
        .read(|tx| Ok(store::orders::due_to_end(tx.db, tx.now, 1)?))?
        .is_empty()
    {
        return Ok(false);
    }
    app.write_in_turn(|tx| {
        presence::check(tx)?;
        announce_some(tx)
    })
}

/// True if any end was due.
pub fn announce_some(tx: &Tx) -> Result<bool> {
    let due = store::orders::due_to_end(tx.db, tx.now, BATCH)?;
    let was_any_due = !due.is_empty();
    for mut order in due {
        order.is_end_announced = true;
        order.endings += 1;
        store::orders::set_term(tx.db, &order, None)?;
        follow_order::on_access_lost(tx, &order)?;
        announce(tx, &order, Trigger::OrderEnded)?;
        super::entitlements::report_lost_keys(tx, &order)?;
    }
    Ok(was_any_due)
}

/// An end that was announced by a clock that was ahead is taken back.
pub fn after_clock_set_back(tx: &Tx) -> Result<()> {
    for source in &tx.shop.sources {
        store::subscriptions::check_all(tx.db, source.id, tx.now)?;
    }
    for seq in store::orders::seqs_ended_early(tx.db, tx.now)? {
        if let Some(order) = store::orders::get(tx.db, seq)? {
            resume(tx, &order)?;
        }
    }
    Ok(())
}

/// The database that this one replaced may have announced the same. After a mere gap we announce it all the same:
/// a repeat has the same key, and only says again who has access.
pub fn is_after_restore(tx: &Tx) -> Result<bool> {
    Ok(store::installation::pause(tx.db)? == Pause::Restored
        || doubt::is_catching_up(tx, Sign::Files)?)
}

fn announce(tx: &Tx, order: &Order, trigger: Trigger) -> Result<()> {
    // An older copy counts afresh, so the count alone could repeat the key of another period's end.
    let period = order.term.map_or(0, |term| term.valid_until);
    let occurrence = Occurrence {
        is_in_doubt: is_after_restore(tx)?,
        ..Occurrence::new(
            trigger,
            &format!("{}#end{}#{period}", order.id, order.endings),
        )
    };
    queue::enqueue(tx, &occurrence, About::stored_order(tx, order)?)?;
    Ok(())
}

/// Access runs from the payment, and so was running while the buyer was `waiting_for` something.
pub fn report_lost_time(tx: &Tx, owned: &Entitlement, waiting_for: &str) -> Result<()> {
    let waited = tx.now - owned.granted_at;
    let lost_over_a_tenth = |term: Term| waited * 10 > term.valid_until - owned.granted_at;
    if !owned.term.is_some_and(lost_over_a_tenth) {
        return Ok(());
    }
    // Seats that came with a change of plan have not waited since the first payment.
    let order = find::order_at(tx, Some(owned.order_seq))?;
    let Some(order) = order.filter(|order| !order.has_changed_plan) else {
        return Ok(());
    };
    let message = format!(
        "Order {} waited {} for {waiting_for}, and its access was running out meanwhile. \
         Refund it, or make up for that with `paidonce orders give`.",
        quoted(&order.id),
        rough_duration(waited)
    );
    let notice = Notice::new(NoticeKind::BuyerShutOut, &order.id, message);
    notices::open(tx, &notice.about_order(order.seq))
}
