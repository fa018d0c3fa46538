//! Letting a buyer download a file, and counting it.

use std::path::PathBuf;

use crate::{
    app::history::{self, Cause},
    context::{Error, Result, Tx, find},
    domain::{
        catalogue::{DownloadTerms, file_name},
        entitlement::{Access, DownloadAccess, DownloadUse, Entitlement, Share},
        order::Order,
        time::Millis,
    },
    store,
};

#[derive(Clone, serde::Deserialize)]
pub struct DownloadRequest {
    /// From the order's link.
    pub token: String,
    pub product: String,
    /// The file's name. None is the product's first.
    pub name: Option<String>,
}

struct Permit<'t> {
    terms: &'t DownloadTerms,
    file: &'t PathBuf,
    order_seq: i64,
    counted_as: String,
    usage: DownloadUse,
    access: DownloadAccess,
}

fn closed() -> Error {
    Error::Conflict("this download is closed".to_owned())
}

fn permit<'t>(tx: &Tx<'t>, request: &DownloadRequest) -> Result<Permit<'t>> {
    let order = find::order_by_token(tx, &request.token)?;
    let terms = match tx.shop.config.catalogue.download_terms(&request.product) {
        Some(terms) if order.has_product(&request.product) => terms,
        _ => return Err(Error::no_such("file", &request.product)),
    };

    let (counted_as, file) = choose_file(terms, request)?;
    let entitlement =
        store::entitlements::get(tx.db, order.seq, &request.product)?.ok_or_else(closed)?;
    let usage = store::entitlements::download_use(tx.db, order.seq, &counted_as)?;
    match entitlement.download_access(terms, &usage, tx.now) {
        DownloadAccess::Closed => Err(closed()),
        access => Ok(Permit {
            terms,
            file,
            order_seq: order.seq,
            counted_as,
            usage,
            access,
        }),
    }
}

/// With the name under which it is counted.
fn choose_file<'t>(
    terms: &'t DownloadTerms,
    request: &DownloadRequest,
) -> Result<(String, &'t PathBuf)> {
    let mut files = terms.counted_files(&request.product).into_iter();
    let found = files.find(|(_, file)| {
        request
            .name
            .as_ref()
            .is_none_or(|name| *name == file_name(file))
    });
    found.ok_or_else(|| Error::no_such("file", &request.product))
}

/// The file, if its download is open.
pub fn file(tx: &Tx, request: &DownloadRequest) -> Result<PathBuf> {
    Ok(permit(tx, request)?.file.clone())
}

/// Fails unless this `share` of the file may be sent. `is_part` is true for less than the whole.
pub fn check(tx: &Tx, request: &DownloadRequest, share: Share, is_part: bool) -> Result<()> {
    let Permit {
        terms,
        usage,
        access,
        ..
    } = permit(tx, request)?;
    if access == DownloadAccess::Open || (is_part && usage.has_room_to_finish(terms, share)) {
        Ok(())
    } else {
        Err(closed())
    }
}

/// Checks it, and spends it.
pub fn count(tx: &Tx, request: &DownloadRequest, share: Share, is_part: bool) -> Result<()> {
    check(tx, request, share, is_part)?;
    let Permit {
        order_seq,
        counted_as,
        mut usage,
        access,
        ..
    } = permit(tx, request)?;
    usage.used.0 += share.0;
    if access == DownloadAccess::Open {
        usage.last_at = Some(tx.now);
    }
    Ok(store::entitlements::set_download_use(
        tx.db,
        order_seq,
        &counted_as,
        &usage,
    )?)
}

/// For the part of a transfer that was cut off.
pub fn give_back(tx: &Tx, request: &DownloadRequest, unsent: Share) -> Result<()> {
    let order = find::order_by_token(tx, &request.token)?;
    if let Some(terms) = tx.shop.config.catalogue.download_terms(&request.product) {
        let (counted_as, _) = choose_file(terms, request)?;
        let mut usage = store::entitlements::download_use(tx.db, order.seq, &counted_as)?;
        usage.used.0 = (usage.used.0 - unsent.0).max(0);
        store::entitlements::set_download_use(tx.db, order.seq, &counted_as, &usage)?;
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
    if renewable(tx, &order)?.is_empty() {
        return Err(Error::Conflict(
            "only a paid order with a file has downloads to renew".to_owned(),
        ));
    }
    start_afresh(tx, &order)?;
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

/// For a delivery that has waited since `due_at`. The time for a file that is untouched must not have run meanwhile.
pub fn make_up_for_delay(tx: &Tx, order: &Order, due_at: Millis) -> Result<()> {
    for item in &order.items {
        let Some(terms) = tx.shop.config.catalogue.download_terms(&item.product) else {
            continue;
        };
        if terms
            .expiry
            .is_none_or(|expiry| tx.now - due_at < expiry / 10)
        {
            continue;
        }
        for (counted_as, _) in terms.counted_files(&item.product) {
            let mut usage = store::entitlements::download_use(tx.db, order.seq, &counted_as)?;
            if usage.last_at.is_none() {
                usage.renewed_at = Some(tx.now);
                store::entitlements::set_download_use(tx.db, order.seq, &counted_as, &usage)?;
            }
        }
    }
    Ok(())
}

pub fn start_afresh(tx: &Tx, order: &Order) -> Result<()> {
    let fresh = DownloadUse {
        renewed_at: Some(tx.now),
        ..DownloadUse::default()
    };
    for item in &order.items {
        let terms = tx.shop.config.catalogue.download_terms(&item.product);
        for (counted_as, _) in terms
            .iter()
            .flat_map(|terms| terms.counted_files(&item.product))
        {
            store::entitlements::set_download_use(tx.db, order.seq, &counted_as, &fresh)?;
        }
    }
    Ok(())
}
