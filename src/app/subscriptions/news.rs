//! Taking in what a provider has said of a subscription.

use rust_decimal::Decimal;

use super::{follow, odd_changes, subscribers};
use crate::{
    app::{
        goods::terms,
        history::Cause,
        inbox::{events, ownership},
        notices, presence,
        sources::clock,
    },
    context::{LiveSource, Result, Tx, find},
    domain::{
        fit,
        notice::{Notice, NoticeKind},
        payment::{
            Payment,
            facts::{Observation, Ranked},
        },
        subscription::{News, Snapshot, Subscription},
        time::Millis,
    },
    store,
};

/// Returns its payments as they then stand. `asked_at` is when the provider was asked.
pub fn take_in(
    tx: &Tx,
    source: &LiveSource,
    news: News,
    asked_at: Millis,
    cause: &str,
) -> Result<Vec<Payment>> {
    presence::check(tx)?;
    presence::check_by_provider(tx, source)?;
    clock::check_start(tx, source)?;
    let provider = source.provider_name();
    let stored = store::subscriptions::get(tx.db, provider, &news.id)?;
    if ownership::is_foreign_subscription(tx, source, &news)? {
        return Ok(Vec::new());
    }
    let mut subscription =
        stored.unwrap_or_else(|| Subscription::new(&news.id, provider, source.id));
    let before = subscription.snapshot.clone();
    subscription.source = source.id;
    let mut snapshot = news.snapshot.clone();
    if snapshot.is_period_unpaid {
        let payments = store::payments::of_subscription(tx.db, provider, &news.id)?;
        snapshot.is_period_unpaid = !payments.iter().any(|payment| snapshot.is_given_by(payment));
    }
    subscription.observe(snapshot, asked_at, tx.now);
    subscribers::find_order(tx, source, &mut subscription, &before, &news)?;
    store::subscriptions::save(tx.db, &subscription)?;
    let has_changed_plan = !before.lines.is_empty() && before.lines != subscription.snapshot.lines;
    if has_changed_plan && subscription.order_seq.is_some() {
        odd_changes::report_if_not_ours(tx, &subscription)?;
    }

    repeat_end_if_in_doubt(tx, &subscription, &before)?;

    let start = tx.policy(source.id)?.since;
    let mut payments = Vec::new();
    for mut observation in news.payments {
        // A change that starts the order buys the rest of its period, which was paid for before our time.
        if let Some(end) = news.prorated_until.get(&observation.payment_id)
            && store::subscriptions::get(tx.db, provider, &news.id)?
                .is_some_and(|known| known.order_seq.is_none())
        {
            observation.facts.period_end.get_or_insert(*end);
        }
        let one_off_items = news.one_off_items.get(&observation.payment_id);
        split_if_shared(tx, provider, &mut observation)?;
        // Its list of invoices reaches back to before we were here.
        let is_old = observation
            .facts
            .paid_at
            .is_some_and(|paid_at| paid_at < start);
        if is_old && store::payments::by_id(tx.db, provider, &observation.payment_id)?.is_none() {
            continue;
        }
        let payment = events::apply_fetched(tx, source, observation, Cause::News(cause))?;
        let lines = one_off_items.map_or(&[][..], Vec::as_slice);
        for (product, quantity) in fit::one_off_products(lines, &payment, &tx.shop.config.catalogue)
        {
            odd_changes::report_one_off_product(tx, &payment, &news.id, product, quantity)?;
        }
        payments.push(payment);
    }
    follow::keep_in_step(tx, provider, &news.id)?;
    if has_changed_plan {
        odd_changes::report_if_now_ours(tx, provider, &news.id)?;
    }
    Ok(payments)
}

/// One payment can settle the invoices of several subscriptions. It stays with the first, and is booked there.
/// Each of the others gets a payment of its own, which is worth its share and holds no money.
fn split_if_shared(tx: &Tx, provider: &str, observation: &mut Observation) -> Result<()> {
    let facts = &mut observation.facts;
    let (Some(shared), Some(ours)) = (
        store::payments::by_id(tx.db, provider, &observation.payment_id)?,
        facts.subscription.clone(),
    ) else {
        return Ok(());
    };
    let Some(first) = shared.facts.subscription.filter(|first| *first != ours) else {
        return Ok(());
    };
    observation.payment_id = format!("{}_{ours}", shared.id);
    facts.worth = Some(facts.money(facts.received()));
    facts.received = Some(Ranked(0, Decimal::ZERO));
    let message = format!(
        "Payment {} pays for subscriptions {first} and {ours}. Both count as paid, but a refund \
         or dispute changes only the first. In that case, end the second at the provider.",
        shared.id
    );
    let notice = Notice::new(NoticeKind::SharedPayment, &observation.payment_id, message);
    notices::open_once(tx, &notice)
}

/// It had ended, and has changed since. A lost database may have given access back in between, so the end is told again.
fn repeat_end_if_in_doubt(tx: &Tx, subscription: &Subscription, before: &Snapshot) -> Result<()> {
    let after = &subscription.snapshot;
    if after.status.gives_access()
        || (after.status, &after.account) == (before.status, &before.account)
        || !store::doubts::has_any(tx.db, subscription.source)?
    {
        return Ok(());
    }
    match find::order_at(tx, subscription.order_seq)? {
        Some(mut order) if order.is_end_announced => terms::withdraw_end(tx, &mut order),
        _ => Ok(()),
    }
}
