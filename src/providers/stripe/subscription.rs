//! A subscription is read whole each time, with its invoices, so the order of its events does not matter.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::{
    Stripe, form,
    invoice::Invoice,
    lists::List,
    lookup,
    objects::{self, EventInfo, Object, reference},
    odd_answer, plan,
};
use crate::{
    domain::{
        failure::{Failure, FailureKind},
        payment::facts::{Claim, Facts, Firmness, Line, Observation, have_a_code_in_common},
        subscription::{News, Snapshot, Subscription, SubscriptionStatus},
        time::{Millis, SECOND, from_seconds},
    },
    outbound::Method,
    providers::{Content, KnownPayments, Subscriptions, api::text},
};

/// How many of its latest invoices are read. Until it has an order, we look further back for the payment that made one.
const RECENT_INVOICES: usize = 8;
const INVOICES_TO_SEARCH: usize = 100;
const CHECKOUT_LAG: Millis = 6 * SECOND;

#[derive(Deserialize)]
struct Listed<T> {
    data: Vec<T>,
    #[serde(default)]
    has_more: bool,
}

impl Subscriptions for Stripe {
    fn fetch(
        &self,
        subscription: &Subscription,
        known: &dyn KnownPayments,
    ) -> Result<News, Failure> {
        read(self, &subscription.id, Vec::new(), known)
    }

    fn may_be_sold(&self) -> bool {
        self.sells_by_price
    }

    fn trace(&self, payment_id: &str, known: &dyn KnownPayments) -> Result<Option<News>, Failure> {
        let query = form([
            ("payment[type]", "payment_intent"),
            ("payment[payment_intent]", payment_id),
        ]);
        let payments: Vec<Value> =
            List::new(&self.api, format!("/v1/invoice_payments?{query}&")).all()?;
        let Some(id) = payments
            .iter()
            .find_map(|payment| reference(&payment["invoice"]))
        else {
            return Ok(None);
        };
        let invoice: Invoice = self.api.get(&format!("/v1/invoices/{id}"))?;
        match invoice.subscription().map(str::to_owned) {
            Some(subscription) => read(self, &subscription, vec![invoice], known).map(Some),
            None => Ok(None),
        }
    }

    fn portal_url(&self, subscription: &Subscription, return_url: &str) -> Result<String, Failure> {
        let fields = [
            ("customer", subscription.snapshot.customer.as_str()),
            ("return_url", return_url),
        ];
        let session: Value = self.post(
            self.api
                .request(Method::POST, "/v1/billing_portal/sessions")?,
            &form(fields),
        )?;
        session["url"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| odd_answer("a portal session with no address"))
    }
}

pub fn read(
    stripe: &Stripe,
    id: &str,
    invoices: Vec<Invoice>,
    known: &dyn KnownPayments,
) -> Result<News, Failure> {
    Ok(read_by_invoice(stripe, id, invoices, known)?.0)
}

/// `invoices` are those that events have told of. It also returns a payment's id for each invoice's.
pub fn read_by_invoice(
    stripe: &Stripe,
    id: &str,
    mut invoices: Vec<Invoice>,
    known: &dyn KnownPayments,
) -> Result<(News, HashMap<String, String>), Failure> {
    let mut payment_ids = HashMap::new();
    let object: Value = stripe.api.get(&format!("/v1/subscriptions/{id}"))?;
    let has_order = known.has_order_for(id)?;
    let listed = latest_invoices(stripe, id, has_order)?;
    invoices.retain(Invoice::is_paid);
    for invoice in listed.into_iter().rev() {
        // The list's copy has its payments. But a paid invoice stays paid, whatever a list says.
        if invoice.is_paid() {
            invoices.retain(|told| told.id != invoice.id);
        }
        if invoices.iter().all(|told| told.id != invoice.id) {
            invoices.push(invoice);
        }
    }
    invoices.sort_by_key(|invoice| invoice.created);
    for invoice in &mut invoices {
        invoice.fetch_other_lines(stripe)?;
    }
    let mut snapshot = snapshot(&object)?;
    snapshot.unpaid_change = plan::unpaid_change(&invoices);
    snapshot.paid_plan = plan::paid_plan(&invoices, snapshot.lines.len() == 1);
    let first_invoice = invoices.first().map(|invoice| invoice.id.clone());
    let unpaid_periods = plan::unpaid_periods(&invoices);
    let from_unpaid_time = plan::paid_from_unpaid_time(&invoices, &unpaid_periods);
    snapshot.is_period_unpaid = snapshot.period_end.is_some_and(|end| {
        let mut own = invoices
            .iter()
            .filter(|invoice| invoice.billed_until() == Some(end));
        unpaid_periods.contains(&end) || own.any(|invoice| from_unpaid_time.contains(&invoice.id))
    });
    invoices.retain(Invoice::is_paid);

    let mut news = News {
        id: id.to_owned(),
        snapshot,
        ..News::default()
    };
    let origin = if has_order {
        Origin::default()
    } else {
        // Its plan may have changed before we heard of it, and that change may be unpaid.
        let Snapshot {
            lines, paid_plan, ..
        } = &news.snapshot;
        let lines = if news.snapshot.has_paid_lines() || paid_plan.lines.is_empty() {
            lines.clone()
        } else {
            paid_plan.lines.clone()
        };
        let paid_at = invoices.first().and_then(Invoice::paid_at);
        let started_at = paid_at.unwrap_or(news.snapshot.created);
        origin(stripe, &object, lines, started_at, &mut news, known)?
    };
    for (number, invoice) in (1..).zip(&invoices) {
        let mut shared = origin.facts.clone();
        if !has_order {
            let own = invoice.subscribed_lines();
            if number < invoices.len()
                && !own.is_empty()
                && !have_a_code_in_common(&own, &shared.lines)
            {
                shared.lines = own;
            }
            shared.link = news.snapshot.link_for(&shared.lines);
            // Its first invoice may never be paid, so each later one must lead to the same order.
            let ids = [&origin.checkout_id, &origin.invoice, &first_invoice];
            shared.listed_as = ids
                .into_iter()
                .flatten()
                .cloned()
                .chain([id.to_owned()])
                .collect();
        }
        let is_first = origin.invoice.as_ref() == Some(&invoice.id);
        for mut payment in invoice.subscription_payments(stripe)? {
            if is_first && let Some(checkout_id) = &origin.checkout_id {
                payment = as_first_payment(payment, checkout_id, known)?;
            }
            payment.facts.merge(shared.clone());
            payment.facts.changes_an_unpaid_period = payment.facts.period_end.is_none()
                && invoice
                    .prorated_until()
                    .is_some_and(|end| unpaid_periods.contains(&end));
            payment.facts.is_from_unpaid_time =
                payment.facts.period_end.is_some() && from_unpaid_time.contains(&invoice.id);
            payment.facts.subscription = Some(id.to_owned());
            payment.facts.subscribed_at = Some(news.snapshot.created);
            payment_ids.insert(invoice.id.clone(), payment.payment_id.clone());
            news.payments.push(payment);
        }
        if let Some(payment_id) = payment_ids.get(&invoice.id) {
            news.one_off_items
                .insert(payment_id.clone(), invoice.one_off_lines());
            news.prorated_until.extend(
                invoice
                    .prorated_until()
                    .filter(|end| !unpaid_periods.contains(end))
                    .map(|end| (payment_id.clone(), end)),
            );
        }
    }
    Ok((news, payment_ids))
}

/// Newest first. They reach back to its last renewal that money paid for, as any debt since then still counts.
fn latest_invoices(stripe: &Stripe, id: &str, has_order: bool) -> Result<Vec<Invoice>, Failure> {
    let path = format!("/v1/invoices?subscription={id}&expand%5B%5D=data.payments&");
    let limit = if has_order {
        RECENT_INVOICES
    } else {
        INVOICES_TO_SEARCH
    };
    let recent: Listed<Invoice> = stripe.api.get(&format!("{path}limit={limit}"))?;
    // Credit may have come from a debt that lies further back.
    let ends_all_debt =
        |invoice: &Invoice| invoice.is_a_paid_renewal() && !invoice.is_mostly_from_credit();
    if !recent.has_more || recent.data.iter().any(ends_all_debt) {
        return Ok(recent.data);
    }
    List::new(&stripe.api, path).all()
}

/// With no API key, its checkout was stored as a payment of its own. It must not become a second one now.
fn as_first_payment(
    mut payment: Observation,
    checkout_id: &str,
    known: &dyn KnownPayments,
) -> Result<Observation, Failure> {
    if known.facts(checkout_id)?.is_some() {
        payment.payment_id = checkout_id.to_owned();
    }
    payment.facts.checkout_id = Some(checkout_id.to_owned());
    Ok(payment)
}

/// How a subscription was bought.
#[derive(Default)]
struct Origin {
    /// What any of its payments needs to find or make the order.
    facts: Facts,
    checkout_id: Option<String>,
    invoice: Option<String>,
}

fn origin(
    stripe: &Stripe,
    subscription: &Value,
    lines: Vec<Line>,
    started_at: Millis,
    news: &mut News,
    known: &dyn KnownPayments,
) -> Result<Origin, Failure> {
    let foreign_marks = |metadata| Some(objects::foreign(metadata, None, &stripe.settings)?.marks);
    let mut origin = Origin::default();
    origin.facts.lines = lines;
    origin.facts.claim = text(&subscription["metadata"]["order_id"]).map(|order_id| Claim {
        firmness: Firmness::Final,
        by_merchant: true,
        order_id,
    });
    news.foreign_marks = foreign_marks(&subscription["metadata"]);

    let sessions: Listed<Object> = stripe.api.get(&format!(
        "/v1/checkout/sessions?subscription={}&limit=1",
        news.id
    ))?;
    // Its first invoice is paid a moment before its checkout, which names the buyer and the order, is complete.
    if sessions.data.is_empty() && (known.now() - started_at).abs() < CHECKOUT_LAG {
        return Err(Failure::new(
            FailureKind::Unreachable,
            "Stripe does not yet show whether a checkout started a subscription",
        ));
    }
    let event = EventInfo {
        kind: "checkout.session.completed",
        at: known.now(),
        refunds_uncaptured: false,
    };
    if let Some(session) = sessions.data.first()
        && let Ok(Content::Observation(seen)) = session.observe(&event, &stripe.settings)
    {
        let Facts {
            claim,
            link,
            email,
            buyer,
            checkout_id,
            ..
        } = seen.facts;
        let both = news
            .foreign_marks
            .take()
            .zip(foreign_marks(&session.metadata));
        news.foreign_marks = both.map(|(own, more)| own.into_iter().chain(more).collect());
        // Its price may have changed before we heard of it. That matters only for a link of ours.
        let sold = match &checkout_id {
            Some(id)
                if link
                    .as_ref()
                    .is_some_and(|link| stripe.links.contains(link)) =>
            {
                lookup::line_items(stripe, id)?
            }
            _ => origin.facts.lines.clone(),
        };
        news.snapshot.link_codes = sold.into_iter().map(|line| line.code).collect();
        news.snapshot.link = link;
        origin.facts.merge(Facts {
            claim,
            email,
            buyer,
            ..Facts::default()
        });
        (origin.checkout_id, origin.invoice) = (checkout_id, session.invoice().map(str::to_owned));
    }
    Ok(origin)
}

fn time(value: &Value) -> Option<Millis> {
    value.as_i64().map(from_seconds)
}

fn snapshot(object: &Value) -> Result<Snapshot, Failure> {
    let status = match object["status"].as_str() {
        Some("incomplete_expired") => SubscriptionStatus::Canceled,
        _ => SubscriptionStatus::deserialize(&object["status"]).map_err(|_| {
            Failure::new(
                FailureKind::Unreachable,
                "Stripe gave a subscription status that paidonce does not know",
            )
        })?,
    };
    let items = object["items"]["data"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    // Since API version 2025-03-31 the period is on the items.
    let period_end = items
        .iter()
        .chain([object])
        .filter_map(|holder| time(&holder["current_period_end"]))
        .max();
    let line = |item: &Value| Line {
        code: reference(&item["price"]).unwrap_or_default().to_owned(),
        // A metered price has no quantity.
        quantity: item["quantity"].as_i64().or(Some(1)),
    };
    Ok(Snapshot {
        status,
        created: time(&object["created"]).unwrap_or_default(),
        lines: items
            .iter()
            .map(line)
            .filter(|line| line.quantity > Some(0))
            .collect(),
        trial_end: time(&object["trial_end"]),
        period_end,
        stops_at: time(&object["ended_at"])
            .or(time(&object["cancel_at"]))
            .or(period_end.filter(|_| object["cancel_at_period_end"] == true)),
        is_cancelled_for_debt: object["cancellation_details"]["reason"] == "payment_failed",
        customer: reference(&object["customer"])
            .unwrap_or_default()
            .to_owned(),
        ..Snapshot::default()
    })
}
