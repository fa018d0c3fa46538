//! What buyers and their software read: the order's page, the return link and the key check.

use serde::Serialize;

use crate::{
    context::{Result, Tx, find},
    domain::{
        buyer::{self, Stage},
        entitlement::{Access, DownloadAccess, Entitlement},
        order::{Item, Order},
        payment::PaymentState,
        text::clip,
        time::iso_date,
    },
    store,
};

#[derive(Serialize)]
pub struct BuyerPage {
    stage: &'static str,
    short_by: Option<String>,
    reference: String,
    token: Option<String>,
    total: Option<String>,
    lines: Vec<Line>,
}

#[derive(Default, Serialize)]
struct Line {
    product: String,
    name: String,
    quantity: i64,
    keys: Vec<String>,
    are_keys_coming: bool,
    file: Option<File>,
}

#[derive(Serialize)]
struct File {
    name: String,
    left: i64,
    until: String,
    is_open: bool,
}

impl BuyerPage {
    /// A page that tells nothing of any order.
    fn status_only(stage: Stage, reference: &str) -> Self {
        let short_by = match &stage {
            Stage::Short(gap) => Some(gap.to_string()),
            _ => None,
        };
        Self {
            stage: stage.into(),
            short_by,
            reference: reference.to_owned(),
            token: None,
            total: None,
            lines: Vec::new(),
        }
    }
}

pub fn order_page(tx: &Tx, token: &str) -> Result<BuyerPage> {
    let order = find::order_by_token(tx, token)?;
    let payments = if order.paid_by.is_some() {
        Vec::new()
    } else {
        store::payments::of_order(tx.db, order.seq)?
    };
    Ok(BuyerPage {
        token: Some(token.to_owned()),
        total: Some(order.price.to_string()),
        lines: order
            .items
            .iter()
            .map(|item| line(tx, &order, item))
            .collect::<Result<_>>()?,
        ..BuyerPage::status_only(buyer::stage_of_order(&order, &payments), &order.id)
    })
}

fn line(tx: &Tx, order: &Order, item: &Item) -> Result<Line> {
    let mut line = Line {
        product: item.product.clone(),
        quantity: item.quantity,
        ..Line::default()
    };
    let Some(entitlement) = store::entitlements::get(tx.db, order.seq, &item.product)? else {
        let product = tx
            .shop
            .config
            .catalogue
            .for_sale_or_discontinued(&item.product);
        line.name = product
            .map_or(&item.product, |product| &product.name)
            .clone();
        return Ok(line);
    };
    line.name = entitlement.name.clone();
    if entitlement.access(tx.now) == Access::Active {
        line.keys = store::keys::of_entitlement(tx.db, &entitlement)?;
        line.are_keys_coming = entitlement.keys_owed > 0;
        line.file = file(tx, &entitlement)?;
    }
    Ok(line)
}

fn file(tx: &Tx, entitlement: &Entitlement) -> Result<Option<File>> {
    let Some(terms) = tx
        .shop
        .config
        .catalogue
        .download_terms(&entitlement.product)
    else {
        return Ok(None);
    };
    let usage = store::entitlements::download_use(tx.db, entitlement)?;
    Ok(Some(File {
        name: terms
            .file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        left: usage.left(terms),
        until: iso_date(entitlement.downloads_end_at(terms, &usage)),
        is_open: entitlement.download_access(terms, &usage, tx.now) == DownloadAccess::Open,
    }))
}

/// Where a checkout's return link leads.
pub enum Return {
    /// To the order's page, which has this token.
    Order(String),
    Status(BuyerPage),
}

pub fn return_link(tx: &Tx, source: &str, checkout_id: &str) -> Result<Return> {
    let source = tx.shop.source(source)?;
    let payment = store::payments::by_checkout(tx.db, source.provider_name(), checkout_id)?;
    let is_awaited = payment
        .as_ref()
        .is_none_or(|payment| payment.state == PaymentState::Pending);
    if is_awaited && source.has_api_key() && source.provider.could_be_checkout(checkout_id) {
        source.awaited.ask(checkout_id);
    }
    let Some(payment) = payment else {
        // The buyer may have beaten the webhook.
        return Ok(Return::Status(BuyerPage::status_only(
            Stage::Waiting,
            &clip(checkout_id, 100),
        )));
    };
    match find::order_at(tx, payment.order_seq)? {
        Some(order) if buyer::return_link_opens(&order, &payment, tx.now) => {
            Ok(Return::Order(tx.shop.installation.page_token(&order.id)))
        }
        order => Ok(Return::Status(BuyerPage::status_only(
            buyer::stage_of_payment(&payment, order.as_ref()),
            &payment.id,
        ))),
    }
}

#[derive(Default, Serialize)]
pub struct KeyCheck {
    valid: bool,
    revoked: bool,
    product: Option<String>,
}

/// A key that is still in its pool counts as unknown.
pub fn check_key(tx: &Tx, typed: &str) -> Result<KeyCheck> {
    let mut found = store::keys::get(tx.db, typed.trim())?;
    if found.is_none() {
        found = store::keys::get(tx.db, &typed.trim().to_ascii_uppercase())?;
    }
    let Some(key) = found else {
        return Ok(KeyCheck::default());
    };
    let access = match key.order_seq {
        Some(order_seq) => store::entitlements::get(tx.db, order_seq, &key.product)?
            .map(|owned| owned.access(tx.now)),
        // It was sold, though a restore has lost its order.
        None if key.retired => Some(Access::Active),
        None => None,
    };
    let Some(access) = access else {
        return Ok(KeyCheck::default());
    };
    Ok(KeyCheck {
        valid: access == Access::Active,
        revoked: access == Access::Revoked,
        product: Some(key.product),
    })
}
