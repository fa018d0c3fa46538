//! Granting, revoking and reinstating what an order's buyer owns.

use super::{keys, stock};
use crate::{
    app::notices,
    context::{Result, Tx},
    domain::{
        catalogue::Product,
        entitlement::Entitlement,
        notice::{Notice, NoticeKind},
        order::{Item, Order},
        source::SourceId,
        term::Term,
        text::quoted,
        time::Millis,
    },
    store,
};

/// When access that is bought now at the `source` begins. A clock of ours that is slow must not cut it short.
pub fn start_of_access(tx: &Tx, source: Option<SourceId>) -> Millis {
    let source = source.and_then(|id| tx.shop.source_by_id(id));
    source.map_or(tx.now, |source| source.provider_time(tx.now).max(tx.now))
}

/// For an order that is paid for the first time.
pub fn grant(tx: &Tx, order: &Order, start: Millis) -> Result<()> {
    let mut last_end = None;
    for item in &order.items {
        let Some(product) = tx
            .shop
            .config
            .catalogue
            .for_sale_or_discontinued(&item.product)
        else {
            grant_unknown(tx, order, item)?;
            continue;
        };
        let mut entitlement = Entitlement::grant(order.seq, product, item.quantity, start);
        keys::hand_out(tx, product, &mut entitlement)?;
        store::entitlements::save(tx.db, &entitlement)?;
        stock::take(tx, order, product, item.quantity)?;
        last_end = last_end.max(entitlement.term.map(|term| term.ends_at));
    }
    if let Some(end) = last_end {
        super::terms::set(tx, order.clone(), Some(Term::until(end)), true)?;
    }
    Ok(())
}

/// Lets the order's access last as long as its products' own terms, from `start` on.
pub fn start_terms_at(tx: &Tx, order_seq: i64, start: Millis) -> Result<()> {
    let catalogue = &tx.shop.config.catalogue;
    let mut last_end = None;
    for mut owned in store::entitlements::of_order(tx.db, order_seq)? {
        let product = catalogue.for_sale_or_discontinued(&owned.product);
        let end = product.and_then(|product| Some(start + product.term?));
        owned.term = end.map(Term::until);
        store::entitlements::save(tx.db, &owned)?;
        last_end = last_end.max(end);
    }
    match store::orders::get(tx.db, order_seq)? {
        Some(order) => super::terms::set(tx, order, last_end.map(Term::until), true),
        None => Ok(()),
    }
}

/// The product left the configuration before products were recorded.
fn grant_unknown(tx: &Tx, order: &Order, item: &Item) -> Result<()> {
    let product = Product {
        id: item.product.clone(),
        name: item.product.clone(),
        ..Product::default()
    };
    store::entitlements::save(
        tx.db,
        &Entitlement::grant(order.seq, &product, item.quantity, tx.now),
    )?;
    let (id, product) = (quoted(&order.id), quoted(&item.product));
    let message = format!(
        "Order {id} is paid, but got no key or file for {product}, which has left the \
         configuration."
    );
    let subject = format!("{}#{}", order.id, item.product);
    notices::open(
        tx,
        &Notice::new(NoticeKind::NothingToDeliver, &subject, message).about_order(order.seq),
    )
}

pub fn revoke(tx: &Tx, order: &Order) -> Result<()> {
    store::entitlements::set_revoked(tx.db, order.seq, Some(tx.now))?;
    super::terms::suspend(tx, order)?;
    report_lost_keys(tx, order)?;
    requeue_for_keys(tx, order)
}

/// After a restore, we may not know which key from the pool an order got.
pub(super) fn report_lost_keys(tx: &Tx, order: &Order) -> Result<()> {
    for owned in store::entitlements::of_order(tx.db, order.seq)? {
        if store::keys::has_lost_some(tx.db, &owned)? {
            let message = format!(
                "Order {} has lost its access, but its key for {} went out before a restore and \
                 is still valid. Find it in your sent mail, and run `paidonce keys disable KEY`.",
                quoted(&order.id),
                owned.name
            );
            notices::open(
                tx,
                &Notice::new(NoticeKind::StillHasAccess, &order.id, message).about_order(order.seq),
            )?;
        }
    }
    Ok(())
}

pub fn reinstate(tx: &Tx, order: &Order) -> Result<()> {
    store::entitlements::set_revoked(tx.db, order.seq, None)?;
    super::terms::resume(tx, order)?;
    requeue_for_keys(tx, order)
}

/// An order that is owed keys has left the queue for them, or joined it again.
pub(super) fn requeue_for_keys(tx: &Tx, order: &Order) -> Result<()> {
    for entitlement in store::entitlements::of_order(tx.db, order.seq)? {
        if entitlement.keys_owed > 0
            && let Some(product) = tx
                .shop
                .config
                .catalogue
                .for_sale_or_discontinued(&entitlement.product)
        {
            keys::serve_waiting(tx, product)?;
        }
    }
    Ok(())
}
