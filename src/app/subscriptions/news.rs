//! Taking in what a provider has said of a subscription.

use rust_decimal::Decimal;

use super::{follow, odd_changes};
use crate::{
    app::{
        goods::terms, history::Cause, inbox::events, notices, orders::unpaid_for,
        payments::matching, presence, sources::clock,
    },
    context::{LiveSource, Result, Tx, find},
    domain::{
        catalogue::Product,
        fit,
        ids::is_buy_page_id,
        matching::items_subscribed_to,
        notice::{Notice, NoticeKind},
        order::{Basis, Item, Order},
        payment::{
            Payment,
            facts::{Observation, Ranked},
        },
        subscription::{Account, News, Snapshot, Subscription},
        term::Term,
        text::quoted,
        time::{Millis, iso},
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
    clock::check_start(tx, source)?;
    let provider = source.provider_name();
    let stored = store::subscriptions::get(tx.db, provider, &news.id)?;
    if news.is_foreign && stored.is_none() && !has_payment_of_ours(tx, source, &news)? {
        return Ok(Vec::new());
    }
    let mut subscription =
        stored.unwrap_or_else(|| Subscription::new(&news.id, provider, source.id));
    let before = subscription.snapshot.clone();
    subscription.source = source.id;
    subscription.observe(news.snapshot.clone(), asked_at, tx.now);
    if subscription.snapshot.created != before.created {
        leave_former_order(tx, &mut subscription, &news)?;
    }
    if let (None, Some(account)) = (subscription.order_seq, &news.snapshot.account)
        && subscription.snapshot.is_owed_an_order()
    {
        let paid_until = before.account.as_ref().map(|account| account.paid_until);
        let is_news = !before.is_owed_an_order()
            || before.lines != news.snapshot.lines
            || paid_until != Some(account.paid_until);
        subscription.order_seq = start_order(tx, source, &news, account, is_news)?;
    }
    store::subscriptions::save(tx.db, &subscription)?;
    if subscription.order_seq.is_some()
        && !before.lines.is_empty()
        && before.lines != subscription.snapshot.lines
    {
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
        for (product, quantity) in fit::surplus(lines, provider, &[], &tx.shop.config.catalogue) {
            odd_changes::report_one_off_product(tx, &payment, &news.id, product, quantity)?;
        }
        payments.push(payment);
    }
    follow::keep_in_step(tx, provider, &news.id)?;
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

/// A subscriber who was deleted comes back under the same id, and may do so for a new order.
fn leave_former_order(tx: &Tx, subscription: &mut Subscription, news: &News) -> Result<()> {
    let (Some(former), Ok(items)) = (
        find::order_at(tx, subscription.order_seq)?,
        items_subscribed_to(subscription, &tx.shop.config.catalogue),
    ) else {
        return Ok(());
    };
    if order_named(tx, news)?.is_some_and(|order| is_waiting_for(&order, &items)) {
        (subscription.order_seq, subscription.announced_ends) = (None, Vec::new());
        let end = former.term.map_or(tx.now, |term| term.ends_at.min(tx.now));
        store::entitlements::set_term(tx.db, former.seq, Some(Term::until(end)))?;
        terms::set(tx, former, Some(Term::until(end)), true)?;
    }
    Ok(())
}

fn order_named(tx: &Tx, news: &News) -> Result<Option<Order>> {
    let id = news.order_id.as_deref().unwrap_or_default();
    Ok(store::orders::by_id(tx.db, id)?)
}

fn is_waiting_for(order: &Order, items: &[Item]) -> bool {
    order.registered && order.paid_at.is_none() && order.items == items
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

fn has_payment_of_ours(tx: &Tx, source: &LiveSource, news: &News) -> Result<bool> {
    for payment in &news.payments {
        let id = &payment.payment_id;
        if store::payments::by_id(tx.db, source.provider_name(), id)?.is_some()
            || matching::order_that_lists(tx, id, payment.facts.other_ids())?.is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The owner accepts the credit of a subscriber who has no order, as they began before our time.
/// True if they now have one, as they do when it is accepted again.
pub fn adopt_subscriber(tx: &Tx, payment: &Payment) -> Result<bool> {
    let (provider, id) = (&payment.provider, payment.facts.subscription.as_deref());
    let stored = store::subscriptions::get(tx.db, provider, id.unwrap_or_default())?;
    let Some(mut subscription) = stored.filter(|_| payment.is_good()) else {
        return Ok(false);
    };
    if subscription.order_seq.is_some() || !subscription.snapshot.status.gives_access() {
        return Ok(payment.order_seq.is_some() && payment.review.is_none());
    }
    let snapshot = subscription.snapshot.clone();
    let plan = snapshot.lines.first().map_or("", |line| &line.code);
    let (Some(account), Some(product)) = (
        &snapshot.account,
        tx.shop.config.catalogue.by_plan(provider, plan),
    ) else {
        return Ok(false);
    };
    let news = News {
        id: subscription.id.clone(),
        snapshot: snapshot.clone(),
        email: payment.email().map(str::to_owned),
        ..News::default()
    };
    let source = tx.configured_source(subscription.source)?;
    subscription.order_seq = Some(pay_order(tx, source, &news, account, product)?);
    store::subscriptions::save(tx.db, &subscription)?;
    notices::close(tx, NoticeKind::UnmatchedSubscriber, &news.id)?;
    follow::keep_in_step(tx, provider, &news.id)?;
    Ok(true)
}

/// Makes and pays the order of a subscriber whose provider keeps the account. None if the owner must look first.
fn start_order(
    tx: &Tx,
    source: &LiveSource,
    news: &News,
    account: &Account,
    is_news: bool,
) -> Result<Option<i64>> {
    let plan = news.snapshot.lines.first().map_or("", |line| &line.code);
    let policy = tx.policy(source.id)?;
    let obstacle = match tx
        .shop
        .config
        .catalogue
        .by_plan(source.provider_name(), plan)
    {
        None if policy.ignores_unmatched => return Ok(None),
        None => format!(
            "no product has its plan {}. Add one and reload the configuration, and it is delivered",
            quoted(plan)
        ),
        Some(_) if news.snapshot.created < policy.since => format!(
            "it began before this source's start ({}), so it was probably delivered by hand. \
             To deliver it and follow it from now on, run `paidonce payments accept ID` on one of \
             its payments",
            iso(policy.since)
        ),
        Some(product) => {
            notices::close(tx, NoticeKind::UnmatchedSubscriber, &news.id)?;
            return pay_order(tx, source, news, account, product).map(Some);
        }
    };
    if is_news {
        let message = format!(
            "Subscriber {} at {} has got nothing, as {obstacle}.",
            news.id,
            source.name()
        );
        notices::open(
            tx,
            &Notice::new(NoticeKind::UnmatchedSubscriber, &news.id, message),
        )?;
    }
    Ok(None)
}

fn pay_order(
    tx: &Tx,
    source: &LiveSource,
    news: &News,
    account: &Account,
    product: &Product,
) -> Result<i64> {
    let items = vec![Item {
        product: product.id.clone(),
        quantity: 1,
    }];
    let named = order_named(tx, news)?;
    let is_lost = named.is_none();
    let order = match named.filter(|order| is_waiting_for(order, &items)) {
        Some(order) => order,
        None => {
            // A buy page's order is missing only from an older copy, and must come back as it was.
            let id = news
                .order_id
                .as_deref()
                .filter(|id| is_lost && is_buy_page_id(id))
                .unwrap_or(&news.id);
            let order = Order {
                email: news.email.clone(),
                ..Order::new(id, false, account.price.clone(), items, tx.now)
            };
            unpaid_for::insert(tx, order)?
        }
    };
    // No poll finds a trial, so we may hear of one long after we have caught up.
    let open_end = clock::windows(tx, source)?
        .iter()
        .map(|window| window.until)
        .max();
    let is_in_doubt =
        Some(news.snapshot.created) < open_end.max(store::doubts::past_end(tx.db, source.id)?);
    if is_in_doubt {
        store::keys::ask_about_frozen_pools(tx.db)?;
    }
    Ok(unpaid_for::pay(tx, order, Basis::Subscriber, Some(source.id), is_in_doubt)?.seq)
}
