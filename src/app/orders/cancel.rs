//! An unpaid order is cancelled, or expires. Money that comes later still pays it, if its stock is there.

use crate::{
    app::{
        goods::terms,
        intents::queue::{self, About},
        presence,
        restore::doubt,
    },
    context::{App, Error, Result, Tx, find},
    domain::{
        intent::Occurrence,
        order::{Order, OrderState},
        restore::Sign,
        text::quoted,
        trigger::Trigger,
    },
    store,
};

const BATCH: usize = 200;

/// One that is cancelled already stays as it is.
pub fn cancel(tx: &Tx, id: &str) -> Result<Order> {
    let order = find::order(tx, id)?;
    let obstacle = match order.state {
        OrderState::Cancelled => return Ok(order),
        OrderState::Open => return cancel_and_tell(tx, order),
        OrderState::Processing => "has a payment on its way",
        OrderState::Held => "has a payment that is held; accept or dismiss that first",
        OrderState::Paid | OrderState::Revoked => "has been paid; refund its payment instead",
    };
    Err(Error::Conflict(format!("order {} {obstacle}", quoted(id))))
}

/// Cancels some of the orders whose time is up. True if there were any.
pub fn expire_due(app: &App) -> Result<bool> {
    if app.read(|tx| due_to_expire(tx, 1))?.is_empty() {
        return Ok(false);
    }
    app.write_in_turn(|tx| {
        presence::check(tx)?;
        for order in due_to_expire(tx, BATCH)? {
            cancel_and_tell(tx, order)?;
        }
        Ok(true)
    })
}

/// After a long stop there are none until polling has shown which were paid meanwhile.
fn due_to_expire(tx: &Tx, limit: usize) -> Result<Vec<Order>> {
    if doubt::is_catching_up(tx, Sign::Gap)? {
        return Ok(Vec::new());
    }
    Ok(store::orders::due_to_expire(tx.db, tx.now, limit)?)
}

fn cancel_and_tell(tx: &Tx, order: Order) -> Result<Order> {
    let order = mark_cancelled(tx, order)?;
    // Its stock stays reserved until its checkout is closed.
    store::checkouts::check_at(tx.db, order.seq, tx.now)?;
    let cancelled = Occurrence {
        is_in_doubt: terms::is_after_restore(tx)?,
        ..Occurrence::new(Trigger::OrderCancelled, &order.id)
    };
    queue::enqueue(tx, &cancelled, About::order(&order, None))?;
    Ok(order)
}

pub fn mark_cancelled(tx: &Tx, order: Order) -> Result<Order> {
    let cancelled = Order {
        state: OrderState::Cancelled,
        cancelled_at: Some(tx.now),
        ..order
    };
    store::orders::update(tx.db, &cancelled, OrderState::Open)?;
    Ok(cancelled)
}
