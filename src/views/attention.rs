//! What needs the owner. The home page, `status`, the metrics and the alerts all read it from here.

use serde::Serialize;
use strum::VariantArray;
use utoipa::ToSchema;

use super::{
    intents::{self, IntentView},
    lists::Query,
    payments::{self, PaymentView},
    products::{self, ProductView},
    sources::{self, SourceView},
};
use crate::{
    config::check_readable,
    context::{Result, Tx},
    domain::{
        notice::{Notice, NoticeKind},
        time::iso,
    },
    store::{self, WriteFault, doubts::SourceDoubt, installation::Pause, keys::Freeze},
};

/// Of each kind of thing. The lists have the rest.
const SHOWN: usize = 10;

/// Up to ten of each kind of thing that waits for the owner.
#[derive(Serialize, ToSchema)]
pub struct Attention {
    pub payments: Vec<PaymentView>,
    pub intents: Vec<IntentView>,
    pub notices: Vec<NoticeView>,
    /// Those whose pool is empty or frozen, with no order waiting yet.
    pub products: Vec<ProductView>,
    /// Those whose webhooks seem not to arrive.
    pub sources: Vec<SourceView>,
}

#[derive(Serialize, ToSchema)]
pub struct NoticeView {
    pub id: String,
    pub kind: NoticeKind,
    /// The product, source, effect, intent or order that it is about.
    pub subject: String,
    pub message: String,
    pub order: Option<String>,
    pub at: String,
    /// False if it ends only when its cause does.
    pub can_dismiss: bool,
}

pub fn get(tx: &Tx) -> Result<Attention> {
    let first = |state: &str| Query {
        state: Some(state.to_owned()),
        limit: Some(SHOWN),
        ..Query::default()
    };
    let mut attention = Attention {
        payments: payments::list(tx, &first("review"))?.items,
        intents: intents::list(tx, &first("unknown"))?.items,
        notices: notices(tx)?,
        products: products::list(tx)?,
        sources: sources::list(tx)?,
    };
    attention
        .intents
        .extend(intents::list(tx, &first("failed"))?.items);
    attention.products.retain(|product| {
        (product.keys_left == Some(0) || product.pool_frozen) && product.orders_waiting == 0
    });
    attention.sources.retain(|source| source.silence.is_some());
    Ok(attention)
}

fn notices(tx: &Tx) -> Result<Vec<NoticeView>> {
    let mut notices = derived_notices(tx)?;
    for kind in recorded_kinds() {
        notices.extend(
            store::notices::open_of_kind(tx.db, kind, SHOWN)?
                .into_iter()
                .map(|stored| stored.notice),
        );
    }
    notices
        .into_iter()
        .map(|notice| notice_view(tx, notice))
        .collect()
}

fn notice_view(tx: &Tx, notice: Notice) -> Result<NoticeView> {
    // A derived notice is stored only once a running server has seen it.
    let stored = store::notices::open_about(tx.db, notice.kind, &notice.subject)?;
    Ok(NoticeView {
        id: stored.as_ref().map_or(0, |stored| stored.seq).to_string(),
        at: iso(stored.map_or(tx.now, |stored| stored.opened_at)),
        order: store::orders::id_of(tx.db, notice.order_seq)?,
        can_dismiss: notice.kind.can_be_dismissed(),
        kind: notice.kind,
        subject: notice.subject,
        message: notice.message,
    })
}

fn recorded_kinds() -> impl Iterator<Item = NoticeKind> {
    NoticeKind::VARIANTS
        .iter()
        .copied()
        .filter(|kind| !kind.is_derived())
}

pub fn count_notices(tx: &Tx) -> Result<i64> {
    let mut count = derived_notices(tx)?.len() as i64;
    for kind in recorded_kinds() {
        count += store::notices::count_open(tx.db, kind)?;
    }
    Ok(count)
}

/// The notices that follow from the state of things.
pub fn derived_notices(tx: &Tx) -> Result<Vec<Notice>> {
    let catalogue = &tx.shop.config.catalogue;
    let mut notices = Vec::new();
    notices.extend(tx.shop.health.fault().as_ref().map(writes_failing));
    notices.extend(older_copy(tx)?);
    for product in catalogue.all() {
        let Some(terms) = &product.download else {
            continue;
        };
        let Err(cause) = terms.files.iter().try_for_each(|file| check_readable(file)) else {
            continue;
        };
        if catalogue.for_sale.contains_key(&product.id)
            || store::entitlements::was_sold_since(
                tx.db,
                &product.id,
                terms.expiry.map_or(0, |expiry| tx.now - expiry),
            )?
        {
            let message = format!("Buyers of {} cannot download it: {cause}.", product.name);
            notices.push(Notice::new(NoticeKind::MissingFile, &product.id, message));
        }
    }
    Ok(notices)
}

pub fn writes_failing(fault: &WriteFault) -> Notice {
    let message = format!(
        "paidonce cannot write to its database, so it takes no payment in: {}. Is the disk full?",
        fault.cause
    );
    Notice::new(NoticeKind::WritesFailing, "", message)
}

fn older_copy(tx: &Tx) -> Result<Option<Notice>> {
    let message = if store::installation::pause(tx.db)? == Pause::Restored {
        "The database was moved or is an older copy, so nothing is delivered until you say \
         which. See `paidonce resume --help`."
    } else if gap_needs_answer(tx)? {
        "Some orders wait, as another copy of the database may have delivered them. \
         If paidonce was only switched off or moved, run `paidonce resume --deliver-again`. \
         Otherwise see `paidonce resume --help`."
    } else {
        return Ok(None);
    };
    Ok(Some(Notice::new(
        NoticeKind::OlderCopy,
        "",
        message.to_owned(),
    )))
}

/// Whether anything that another copy may have done waits for the owner's word.
pub fn gap_needs_answer(tx: &Tx) -> Result<bool> {
    if store::intents::has_any_in_doubt_of_copy(tx.db)?
        || store::payments::is_any_held_in_doubt(tx.db)?
        || store::keys::has_pools_frozen(tx.db, Freeze::UntilAnswered)?
    {
        return Ok(true);
    }
    let cannot_catch_up = |doubt: &SourceDoubt| {
        tx.shop
            .source_by_id(doubt.source)
            .is_some_and(|source| source.config.poll.is_none())
    };
    Ok(store::keys::has_pools_frozen(tx.db, Freeze::UntilCaughtUp)?
        && store::doubts::all(tx.db)?.iter().any(cannot_catch_up))
}
