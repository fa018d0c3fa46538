//! Letting a buyer download a file, and counting it.

use std::path::PathBuf;

use crate::{
    app::history::{self, Cause},
    context::{Error, Result, Tx, find},
    domain::{
        entitlement::{Access, DownloadAccess, DownloadUse, Entitlement},
        order::Order,
    },
    store,
};

#[derive(Clone)]
pub struct DownloadRequest {
    /// From the order's link.
    pub token: String,
    pub product: String,
    pub is_resuming: bool,
}

struct Permit {
    file: PathBuf,
    entitlement: Entitlement,
    usage: DownloadUse,
    access: DownloadAccess,
}

fn permit(tx: &Tx, request: &DownloadRequest) -> Result<Permit> {
    let order = find::order_by_token(tx, &request.token)?;
    let terms = match tx.shop.config.catalogue.download_terms(&request.product) {
        Some(terms) if order.has_product(&request.product) => terms,
        _ => return Err(Error::no_such("file", &request.product)),
    };
    let closed = || Error::Conflict("this download is closed".to_owned());
    let entitlement =
        store::entitlements::get(tx.db, order.seq, &request.product)?.ok_or_else(closed)?;
    let usage = store::entitlements::download_use(tx.db, &entitlement)?;
    match entitlement.download_access(terms, &usage, request.is_resuming, tx.now) {
        DownloadAccess::Closed => Err(closed()),
        access => Ok(Permit {
            file: terms.file.clone(),
            entitlement,
            usage,
            access,
        }),
    }
}

/// The file, if its download is open.
pub fn file(tx: &Tx, request: &DownloadRequest) -> Result<PathBuf> {
    Ok(permit(tx, request)?.file)
}

/// Spends one of the order's downloads, unless this one only resumes the last.
pub fn count(tx: &Tx, request: &DownloadRequest) -> Result<()> {
    let Permit {
        entitlement,
        usage,
        access,
        ..
    } = permit(tx, request)?;
    if access == DownloadAccess::Open {
        let counted = DownloadUse {
            used: usage.used + 1,
            last_at: Some(tx.now),
            ..usage
        };
        store::entitlements::set_download_use(tx.db, &entitlement, &counted)?;
    }
    Ok(())
}

/// The order's entitlements that come with a file and are active.
pub fn renewable(tx: &Tx, order: &Order) -> Result<Vec<Entitlement>> {
    let mut entitlements = store::entitlements::of_order(tx.db, order.seq)?;
    let catalogue = &tx.shop.config.catalogue;
    entitlements.retain(|owned| {
        owned.access(tx.now) == Access::Active && catalogue.download_terms(&owned.product).is_some()
    });
    Ok(entitlements)
}

/// Gives the order's downloads their full count and time again.
pub fn renew(tx: &Tx, id: &str) -> Result<Order> {
    let order = find::order(tx, id)?;
    let entitlements = renewable(tx, &order)?;
    if entitlements.is_empty() {
        return Err(Error::Conflict(
            "only a paid order with a file has downloads to renew".to_owned(),
        ));
    }
    let fresh = DownloadUse {
        renewed_at: Some(tx.now),
        ..DownloadUse::default()
    };
    for entitlement in &entitlements {
        store::entitlements::set_download_use(tx.db, entitlement, &fresh)?;
    }
    if let Some(payer) = find::payer(tx, &order)? {
        history::record(
            tx,
            &payer,
            Cause::Owner("you renewed the downloads"),
            "they are open again",
        )?;
    }
    Ok(order)
}
