//! What a buyer may see and fetch. An order shows itself only to its own link and to the payment that paid it.

use std::path::PathBuf;

use rust_decimal::Decimal;
use serde::Serialize;

use super::{Error, Result, Service, Tx};
use crate::{
    domain::{
        catalogue,
        money::Money,
        order::Order,
        payment::Payment,
        states::{OrderState, PaymentState, ProviderKind, Review},
        text::clip,
        time::{DAY, Millis, iso},
    },
    store::DownloadUse,
};

/// How long a checkout's return link leads to the order, and how long a download can be resumed for free.
const GRACE: Millis = DAY;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Eq, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    /// In rising order of what a buyer most needs to hear.
    Expired,
    #[default]
    Waiting,
    Short,
    Review,
    Confirming,
    Refunded,
    Received,
    Paid,
}

#[derive(Default, Serialize)]
pub struct BuyerPage {
    stage: Stage,
    reference: String,
    token: Option<String>,
    total: Option<String>,
    short_by: Option<String>,
    lines: Vec<Line>,
}

#[derive(Serialize)]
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

/// A buyer's request for a file.
#[derive(Clone)]
pub struct Download {
    pub token: String,
    pub product: String,
    pub is_resuming: bool,
}

pub enum Return {
    /// The token of the order's page.
    Order(String),
    Status(BuyerPage),
}

#[derive(Serialize)]
pub struct KeyCheck {
    valid: bool,
    revoked: bool,
    product: Option<String>,
}

/// How one payment looks to whoever made it.
fn stage_of(payment: &Payment, price: Option<&Money>) -> (Stage, Option<String>) {
    let facts = &payment.facts;
    let received = facts.money(facts.received());
    let short_of = |due: &Money| {
        let gap = due.amount - received.amount_in(&due.currency)?;
        (gap > Decimal::ZERO).then(|| (Stage::Short, Some(Money::new(gap, &due.currency).to_string())))
    };
    let stage = match (payment.state, payment.review) {
        (PaymentState::Reversed, _) => Stage::Refunded,
        (_, Some(Review::AmountShort)) => return price.and_then(short_of).unwrap_or((Stage::Review, None)),
        (_, Some(Review::PaidPartial)) | (PaymentState::Pending, _) if !received.amount.is_zero() => {
            return short_of(&facts.money(facts.asked())).unwrap_or((Stage::Confirming, None));
        }
        (_, Some(Review::Unconfirmed)) | (PaymentState::Processing, _) => Stage::Confirming,
        (PaymentState::Pending, _) => Stage::Waiting,
        _ if payment.is_good() && payment.review.is_none() => Stage::Received,
        _ if payment.is_decidable() => Stage::Review,
        _ => Stage::Expired,
    };
    (stage, None)
}

fn expiry(order: &Order, download: &catalogue::Download, usage: &DownloadUse) -> Millis {
    usage.renewed_at.or(order.paid_at).unwrap_or(0) + download.expiry
}

impl Service {
    pub fn order_page(&self, token: &str) -> Result<BuyerPage> {
        self.read(|tx| tx.buyer_page(&tx.order_of_token(token)?))
    }

    /// Where a checkout's return link leads. An id that we do not know yet is a buyer who beat the webhook.
    pub fn return_from_checkout(&self, source: &str, id: &str) -> Result<Return> {
        let provider = self.shop.source(source)?.kind;
        self.read(|tx| {
            // A PaymentIntent's id is printed in many places, so only the Checkout Session's opens anything.
            let is_its_checkout = |payment: &Payment| {
                provider == ProviderKind::Btcpay || payment.facts.checkout_id.as_deref() == Some(id)
            };
            let page = BuyerPage { reference: clip(id, 100), ..BuyerPage::default() };
            let Some(payment) =
                tx.db.payment_known_as(id)?.filter(|payment| payment.provider == provider && is_its_checkout(payment))
            else {
                return Ok(Return::Status(page));
            };
            let order = tx.order_at(payment.order_seq)?;
            if let Some(order) =
                order.as_ref().filter(|order| order.paid_by.as_ref() == Some(&payment.id) && payment.is_good())
                && order.paid_at.max(payment.standing.settled_at).is_some_and(|paid_at| tx.now - paid_at <= GRACE)
            {
                return Ok(Return::Order(tx.shop.installation.page_token(&order.id)));
            }
            let (stage, short_by) = stage_of(&payment, order.as_ref().map(|order| &order.price));
            Ok(Return::Status(BuyerPage { stage, short_by, reference: payment.id, ..page }))
        })
    }

    /// The file, if its download is open.
    pub fn file_for(&self, download: &Download) -> Result<PathBuf> {
        self.read(|tx| Ok(tx.check_download(download)?.0))
    }

    /// Spends one of the order's downloads, unless this one only resumes the last.
    pub fn count_download(&self, download: Download) -> Result<()> {
        self.write(move |tx| match tx.check_download(&download)?.1 {
            Some((order_seq, usage)) => Ok(tx.db.set_download_use(order_seq, &download.product, &usage)?),
            None => Ok(()),
        })
    }

    /// Gives the order's downloads their full count and time again.
    pub fn renew_downloads(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.write(move |tx| {
            let order = tx.find_order(&id)?;
            let has_file = |product: &&String| {
                tx.shop.config.catalogue.get(product).is_some_and(|product| product.download.is_some())
            };
            let files: Vec<&String> = order.items.iter().map(|item| &item.product).filter(has_file).collect();
            let Some(payer) = tx.db.payer_of(&order)?.filter(|_| order.state == OrderState::Paid && !files.is_empty())
            else {
                return Err(Error::Conflict("only a paid order with a file has downloads to renew".to_owned()));
            };
            let fresh = DownloadUse { renewed_at: Some(tx.now), ..DownloadUse::default() };
            files.into_iter().try_for_each(|product| tx.db.set_download_use(order.seq, product, &fresh))?;
            Ok(tx.db.record_decision(payer.seq, "you renewed the downloads", "they are open again", tx.now)?)
        })
    }

    /// A key that is still in its pool counts as unknown.
    pub fn check_key(&self, key: &str) -> Result<KeyCheck> {
        self.read(|tx| {
            let key = key.trim();
            let found = tx
                .db
                .licence_key(key)?
                .map_or_else(|| tx.db.licence_key(&key.to_ascii_uppercase()), |found| Ok(Some(found)))?;
            let Some(found) = found.filter(|found| found.order_seq.is_some() || found.retired) else {
                return Ok(KeyCheck { valid: false, revoked: false, product: None });
            };
            let valid = tx.order_at(found.order_seq)?.is_none_or(|order| order.state == OrderState::Paid);
            Ok(KeyCheck { valid, revoked: !valid, product: Some(found.product) })
        })
    }
}

impl Tx<'_> {
    fn order_of_token(&self, token: &str) -> Result<Order> {
        let order = self.shop.installation.order_of_token(token).map_or(Ok(None), |id| self.db.order_by_id(&id))?;
        order.ok_or_else(|| Error::NotFound("there is no such order".to_owned()))
    }

    /// The file and, unless the download is free, its order's row and use once it is counted.
    fn check_download(&self, asked: &Download) -> Result<(PathBuf, Option<(i64, DownloadUse)>)> {
        let order = self.order_of_token(&asked.token)?;
        let terms = self.shop.config.catalogue.get(&asked.product).and_then(|product| product.download.as_ref());
        let terms = terms
            .filter(|_| order.has_product(&asked.product))
            .ok_or_else(|| Error::no_such("file", &asked.product))?;
        let usage = self.db.download_use(order.seq, &asked.product)?;
        let is_free = asked.is_resuming && usage.last_at.is_some_and(|last| self.now - last <= GRACE);
        let is_spent = self.now > expiry(&order, terms, &usage) || usage.used >= terms.limit;
        if order.state != OrderState::Paid || (is_spent && !is_free) {
            return Err(Error::Conflict("this download is closed".to_owned()));
        }
        let counted = DownloadUse { used: usage.used + 1, last_at: Some(self.now), ..usage };
        Ok((terms.file.clone(), (!is_free).then_some((order.seq, counted))))
    }

    fn buyer_page(&self, order: &Order) -> Result<BuyerPage> {
        let (stage, short_by) = match order.state {
            OrderState::Paid => (Stage::Paid, None),
            OrderState::Revoked => (Stage::Refunded, None),
            _ => {
                let payments = self.db.payments_of_order(order.seq)?;
                let stages = payments.iter().map(|payment| stage_of(payment, Some(&order.price)));
                // The order is still to be paid, whatever became of earlier tries.
                stages.filter(|(stage, _)| !matches!(stage, Stage::Refunded | Stage::Expired)).max().unwrap_or_default()
            }
        };
        let is_paid = stage == Stage::Paid;
        let keys = if is_paid { self.db.keys_of_order(order.seq)? } else { Vec::new() };
        let is_owed_keys = is_paid && self.db.is_owed_keys(order.seq)?;
        let mut lines = Vec::new();
        for item in &order.items {
            let product = self.shop.config.catalogue.get(&item.product);
            let keys: Vec<String> =
                keys.iter().filter(|key| key.product == item.product).map(|key| key.key.clone()).collect();
            let download = product.and_then(|product| product.download.as_ref()).filter(|_| is_paid);
            let usage = self.db.download_use(order.seq, &item.product)?;
            lines.push(Line {
                name: product.map_or(&item.product, |product| &product.name).clone(),
                product: item.product.clone(),
                quantity: item.quantity,
                are_keys_coming: is_owed_keys
                    && product.is_some_and(|product| product.keys.is_some())
                    && (keys.len() as i64) < item.quantity,
                keys,
                file: download.map(|download| File {
                    name: download.file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                    left: download.limit - usage.used,
                    until: iso(expiry(order, download, &usage))[..10].to_owned(),
                    is_open: usage.used < download.limit && self.now <= expiry(order, download, &usage),
                }),
            });
        }
        Ok(BuyerPage {
            stage,
            short_by,
            reference: order.id.clone(),
            token: Some(self.shop.installation.page_token(&order.id)),
            total: Some(order.price.to_string()),
            lines,
        })
    }
}
