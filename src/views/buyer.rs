//! What buyers read: the order's page and the return link.

use serde::Serialize;

use crate::{
    context::{Error, Result, Tx, find},
    domain::{
        buyer::{self, Stage},
        catalogue::file_name,
        entitlement::{Access, DownloadAccess, Entitlement},
        intent::{Intent, IntentStatus},
        order::{Item, Order, OrderAccess},
        payment::{Payment, PaymentState, payer_of},
        time::iso_date,
        trigger::Trigger,
    },
    store,
};

#[derive(Default, Serialize)]
pub struct BuyerPage {
    stage: &'static str,
    short_by: Option<String>,
    can_send_rest: bool,
    /// An email with the order's link has gone to the buyer.
    has_receipt: bool,
    closed_because: Option<&'static str>,
    /// How often a return link has been refreshed with no word of its payment, this time included.
    waited: Option<u32>,
    reference: String,
    token: Option<String>,
    /// Each with its label.
    sums: Vec<(&'static str, String)>,
    lines: Vec<Line>,
    /// The owner's, from to-dos that are done.
    notes: Vec<String>,
    valid_until: Option<String>,
    subscription: Option<super::orders::SubscriptionView>,
}

#[derive(Default, Serialize)]
struct Line {
    product: String,
    name: String,
    quantity: i64,
    keys: Vec<Key>,
    are_keys_coming: bool,
    /// A database that was since lost gave them out, so only the receipt has them.
    are_keys_lost: bool,
    files: Vec<File>,
}

#[derive(Serialize)]
struct Key {
    key: String,
    disabled: bool,
    machines: Vec<super::licences::MachineView>,
}

#[derive(Serialize)]
struct File {
    name: String,
    left: Option<i64>,
    until: Option<String>,
    is_open: bool,
}

impl BuyerPage {
    fn status_only(stage: Stage, reference: &str) -> Self {
        let mut page = Self {
            reference: reference.to_owned(),
            ..Self::default()
        };
        if let Stage::Short { by, can_send_rest } = &stage {
            (page.short_by, page.can_send_rest) = (Some(by.to_string()), *can_send_rest);
        }
        Self {
            stage: stage.into(),
            ..page
        }
    }
}

pub fn order_page(tx: &Tx, token: &str) -> Result<BuyerPage> {
    let order = find::order_by_token(tx, token)?;
    let payments = if order.paid_by.is_some() {
        store::payments::that_count(tx.db, order.seq)?
    } else {
        store::payments::of_order(tx.db, order.seq)?
    };
    let mut page = BuyerPage {
        valid_until: order.term.map(|term| iso_date(term.valid_until)),
        subscription: super::orders::subscription(tx, &order)?,
        token: Some(token.to_owned()),
        sums: sums(&order, &payments),
        lines: order
            .items
            .iter()
            .map(|item| line(tx, &order, item))
            .collect::<Result<_>>()?,
        ..BuyerPage::status_only(buyer::stage_of_order(&order, &payments), &order.id)
    };
    for intent in store::intents::of_order(tx.db, order.seq)? {
        if intent.state.status() == IntentStatus::Done
            && intent.trigger() != Some(Trigger::TaskDone)
        {
            page.notes.extend(intent.note().map(str::to_owned));
        }
    }
    if order.access(tx.now) == OrderAccess::Ended {
        page.stage = "ended";
    }
    Ok(page)
}

fn sums(order: &Order, payments: &[Payment]) -> Vec<(&'static str, String)> {
    let Some((paid, refunded)) = buyer::paid_and_refunded(order, payments) else {
        let is_due = order.paid_at.is_none() && order.registered;
        return Vec::from_iter(is_due.then(|| ("Price", order.price.to_string())));
    };
    let mut sums = vec![("Paid", paid.to_string())];
    if !refunded.amount.is_zero() {
        sums.push(("Refunded", refunded.to_string()));
    }
    if let Some(Payment { facts, .. }) = payer_of(order, payments)
        && facts.refund_offered() > facts.refunded()
    {
        let unclaimed = facts.money(facts.refund_offered() - facts.refunded());
        sums.push((
            "Refund to claim, by a link from the shop",
            unclaimed.to_string(),
        ));
    }
    sums
}

/// For a download that was refused.
pub fn closed_download(tx: &Tx, token: &str, product: &str) -> Result<BuyerPage> {
    let order = find::order_by_token(tx, token)?;
    let entitlement = store::entitlements::get(tx.db, order.seq, product)?;
    let because = match entitlement {
        None => "unpaid",
        Some(owned) if owned.access(tx.now) == Access::Revoked => "refunded",
        Some(owned) if owned.access(tx.now) == Access::Ended => "ended",
        Some(owned) if files(tx, &owned)?.iter().any(|file| file.left == Some(0)) => "used_up",
        Some(_) => "expired",
    };
    Ok(BuyerPage {
        stage: "closed",
        closed_because: Some(because),
        token: Some(token.to_owned()),
        reference: order.id,
        ..BuyerPage::default()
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
        for key in store::keys::of_order(tx.db, order.seq)? {
            if key.product == item.product && key.unit <= Some(entitlement.quantity) {
                line.keys.push(Key {
                    machines: super::licences::machines(tx, &key)?,
                    key: key.key,
                    disabled: key.disabled,
                });
            }
        }
        line.are_keys_coming = entitlement.keys_owed > 0;
        line.are_keys_lost = store::keys::has_lost_some(tx.db, &entitlement)?;
        line.files = files(tx, &entitlement)?;
    }
    Ok(line)
}

fn files(tx: &Tx, entitlement: &Entitlement) -> Result<Vec<File>> {
    let Some(terms) = tx
        .shop
        .config
        .catalogue
        .download_terms(&entitlement.product)
    else {
        return Ok(Vec::new());
    };
    let mut files = Vec::new();
    for (counted_as, path) in terms.counted_files(&entitlement.product) {
        let usage = store::entitlements::download_use(tx.db, entitlement.order_seq, &counted_as)?;
        files.push(File {
            name: file_name(path),
            left: usage.left(terms),
            until: entitlement.downloads_end_at(terms, &usage).map(iso_date),
            is_open: entitlement.download_access(terms, &usage, tx.now) == DownloadAccess::Open,
        });
    }
    Ok(files)
}

/// Where a checkout's return link leads.
pub enum Return {
    /// To the order's page, which has this token.
    Order(String),
    Status(Box<BuyerPage>),
}

/// Ten minutes of refreshing.
const LONGEST_WAIT: u32 = 200;

/// `waited` counts the times that the page has refreshed.
pub fn return_link(tx: &Tx, source: &str, checkout_id: &str, waited: u32) -> Result<Return> {
    let source = tx.shop.source(source)?;
    let payment = store::payments::by_checkout(tx.db, source.provider_name(), checkout_id)?;
    if payment.is_none() && !source.provider.could_be_checkout(checkout_id) {
        return Err(Error::NotFound("there is no such checkout".to_owned()));
    }
    if source.has_api_key()
        && payment
            .as_ref()
            .is_none_or(|payment| payment.state == PaymentState::Pending)
    {
        source.awaited.ask(checkout_id);
    }
    let Some(payment) = payment else {
        // The buyer may have beaten the webhook.
        let stage = if waited < LONGEST_WAIT {
            "waiting"
        } else {
            "not_heard"
        };
        let waited = Some(waited.min(LONGEST_WAIT) + 1);
        return Ok(Return::Status(Box::new(BuyerPage {
            stage,
            waited,
            reference: checkout_id.to_owned(),
            ..BuyerPage::default()
        })));
    };

    let mut page = BuyerPage::status_only(buyer::stage_of_payment(&payment), &payment.id);
    if let Some(order) = find::order_at(tx, payment.order_seq)? {
        if buyer::return_link_opens(&order, &payment, tx.now) {
            return Ok(Return::Order(tx.shop.installation.page_token(&order.id)));
        }
        page.has_receipt = has_receipt(tx, &order)?;
    }
    Ok(Return::Status(Box::new(page)))
}

fn has_receipt(tx: &Tx, order: &Order) -> Result<bool> {
    let is_receipt = |intent: &Intent| {
        let is_email = tx.shop.config.writes_to_buyer(&intent.lane);
        is_email && intent.state.status() == IntentStatus::Done
    };
    Ok(tx.shop.config.public_url.is_some()
        && store::intents::of_order(tx.db, order.seq)?
            .iter()
            .any(is_receipt))
}
