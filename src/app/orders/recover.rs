//! Mailing a buyer the links to their orders.

use crate::{
    app::intents::queue::{self, About},
    context::{Result, Tx},
    domain::{
        buyer,
        intent::{Details, Occurrence},
        trigger::Trigger,
    },
    store, views,
};

/// Does nothing if the address has no order, or has had such an email lately.
pub fn recover(tx: &Tx, email: &str) -> Result<()> {
    let orders = views::orders::paid_to(tx, email)?;
    // The oldest does not change, so its intents are all that this address has been sent.
    let Some((order, address)) = orders.last() else {
        return Ok(());
    };
    let mut intents = store::intents::of_order(tx.db, order.seq)?;
    intents.retain(|intent| intent.trigger() == Some(Trigger::LinksRequested));
    if !buyer::may_mail_links(intents.iter().map(|intent| intent.created_at), tx.now) {
        return Ok(());
    }
    let requested = Occurrence::new(Trigger::LinksRequested, &format!("{}#{}", order.id, tx.now));
    let details = Details {
        to: Some(address.clone()),
        ..Details::default()
    };
    queue::enqueue(tx, &requested.with(details), About::order(order, None))?;
    Ok(())
}
