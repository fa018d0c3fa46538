//! A paid invoice. We read those of subscriptions, and those paid from credit or outside Stripe, of which no PaymentIntent tells.

use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Stripe,
    buyer::buyer,
    currency::Unit,
    invoice_lines::{
        is_prorated_charge, is_prorated_credit, is_proration, is_whole_period, last_end, read_line,
    },
    lists::List,
    objects::{self, EventInfo, reference},
    odd_answer,
};
use crate::{
    domain::{
        failure::Failure,
        ids::is_plain_id,
        payment::facts::{Claim, Facts, Firmness, Line, Observation, Ranked},
        time::{Millis, from_seconds},
    },
    providers::{Content, Foreign, api::text},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Invoice {
    pub id: String,
    pub created: Option<i64>,
    status: Value,
    billing_reason: Value,
    currency: String,
    metadata: Value,
    subtotal: Option<i64>,
    total: Option<i64>,
    amount_due: Option<u64>,
    amount_paid: Option<u64>,
    amount_paid_off_stripe: Option<u64>,
    pre_payment_credit_notes_amount: Option<i64>,
    status_transitions: Value,
    lines: Value,
    parent: Value,
    /// Only if it was asked for.
    payments: Value,
    customer_email: Value,
    customer_name: Value,
    customer_phone: Value,
    customer_address: Value,
    customer_shipping: Value,
    // Until API version 2025-03-31.
    paid_out_of_band: Option<bool>,
    subscription: Value,
    payment_intent: Value,
}

impl Invoice {
    pub fn is_paid(&self) -> bool {
        self.status == "paid"
    }

    pub fn paid_at(&self) -> Option<Millis> {
        self.status_transitions["paid_at"]
            .as_i64()
            .map(from_seconds)
    }

    pub fn is_a_paid_renewal(&self) -> bool {
        self.billing_reason == "subscription_cycle" && self.is_honoured()
    }

    /// It is paid, and not merely waived.
    pub fn is_honoured(&self) -> bool {
        self.is_paid() && !self.is_waived()
    }

    /// Stripe calls an invoice paid once credit notes leave nothing owed.
    pub fn is_waived(&self) -> bool {
        let total = self.total.unwrap_or(0);
        let cleared = self.pre_payment_credit_notes_amount.unwrap_or(0);
        // They can clear no more than what the customer's credit had left due.
        let has_cleared_the_rest = cleared > total / 2
            && self.amount_paid == Some(0)
            && self
                .amount_due
                .is_some_and(|due| due == 0 || Ok(due) == cleared.try_into());
        total > 0 && (cleared >= total || has_cleared_the_rest)
    }

    /// In the smallest unit. None unless it bills a change of plan.
    pub fn cost_of_change(&self) -> Option<i64> {
        let is_for_a_change = self.billing_reason == "subscription_update"
            || (self.billing_reason == "manual" && self.prorated_until().is_some());
        self.total.filter(|total| *total > 0 && is_for_a_change)
    }

    /// What was left of its `total` once the customer's credit had been used.
    pub fn less_credit(&self, total: i64) -> i64 {
        let due = self.amount_due.and_then(|due| i64::try_from(due).ok());
        due.map_or(total, |due| due.min(total))
    }

    /// Nothing was paid on it, and nothing is owed any more.
    pub fn is_cancelled(&self) -> bool {
        self.status == "void" || self.is_waived()
    }

    pub fn is_uncollectible(&self) -> bool {
        self.status == "uncollectible"
    }

    pub fn is_open(&self) -> bool {
        self.status == "open"
    }

    pub fn subscription(&self) -> Option<&str> {
        reference(&self.subscription).or(reference(
            &self.parent["subscription_details"]["subscription"],
        ))
    }

    fn is_paid_outside(&self) -> bool {
        // Nothing is due on one that the customer's credit covers.
        let has_no_payment =
            (self.amount_due > Some(0) || self.total > Some(0)) && self.amount_paid == Some(0);
        self.paid_out_of_band == Some(true)
            || self.amount_paid_off_stripe > Some(0)
            || has_no_payment
    }

    /// For one that was partly paid outside Stripe. The rest is a payment of its own, which can be taken back.
    fn paid_through_stripe_too(&self) -> u64 {
        match (self.amount_due, self.amount_paid_off_stripe) {
            (Some(due), Some(outside @ 1..)) => due.saturating_sub(outside),
            _ => 0,
        }
    }

    /// The invoice as a payment of so much through Stripe. `heard_at` stands in for a missing time.
    fn observe(
        &self,
        stripe: &Stripe,
        payment_id: &str,
        received: u64,
        heard_at: Millis,
    ) -> Result<Observation, String> {
        let unit = Unit::of(&self.currency, &stripe.settings)?;
        let contact = json!({ "name": self.customer_name, "phone": self.customer_phone, "address": self.customer_address });
        let paid_at = self.paid_at().unwrap_or(heard_at);
        let received = unit.major(received).map(|amount| Ranked(0, amount));
        let facts = Facts {
            progress: objects::SETTLED,
            created: Some(self.created.map_or(heard_at, from_seconds)),
            paid_at: Some(paid_at),
            asked: received.clone(),
            received,
            email: text(&self.customer_email).map(|email| Ranked(0, email)),
            buyer: buyer(&contact, &self.customer_shipping, &Value::Null)
                .map(|buyer| Ranked(0, buyer)),
            is_waived: self.is_waived(),
            unit_unknown: unit.decimals.is_none(),
            is_test: !stripe.settings.live,
            currency: Some(unit.currency),
            ..Facts::default()
        };
        Ok(Observation {
            payment_id: payment_id.to_owned(),
            facts,
            is_complete: false,
            occurred: Some(paid_at),
        })
    }

    fn major(&self, stripe: &Stripe, minor: Option<i64>) -> Option<Decimal> {
        Unit::of(&self.currency, &stripe.settings)
            .ok()?
            .major(minor?.max(0).unsigned_abs())
    }

    pub fn parse(
        &self,
        event: &EventInfo,
        stripe: &Stripe,
    ) -> Result<(Content, Option<Foreign>), String> {
        if let Some(subscription) = self.subscription().filter(|_| stripe.api.has_key()) {
            return Ok((Content::NeedsLookup(subscription.to_owned()), None));
        }
        if !self.is_paid_outside() {
            return Ok((
                Content::unused("Its PaymentIntent tells of its money."),
                None,
            ));
        }
        if !is_plain_id(&self.id) {
            return Err("it has no usable `id`".to_owned());
        }
        // As for an invoice that is marked at any provider, it is worth what was owed and no money has come through Stripe.
        let total = self
            .total
            .filter(|total| *total >= 0)
            .or(self.amount_due.and_then(|due| due.try_into().ok()));
        let total = total.ok_or("it has no usable `total`")?;
        let owed = total
            .saturating_sub(self.pre_payment_credit_notes_amount.unwrap_or(0))
            .saturating_sub_unsigned(self.paid_through_stripe_too());
        let [total, owed] = [total, owed].map(|minor| self.major(stripe, Some(minor)));
        let mut observation = self.observe(stripe, &self.id, 0, event.at)?;
        let facts = &mut observation.facts;
        facts.asked = total.map(|total| Ranked(0, total));
        facts.worth = owed.map(|owed| facts.money(owed));
        facts.claim = text(&self.metadata["order_id"]).map(|order_id| Claim {
            firmness: Firmness::Final,
            by_merchant: true,
            order_id,
        });
        let foreign = objects::foreign(&self.metadata, None, &stripe.settings);
        Ok((Content::Observation(Box::new(observation)), foreign))
    }

    /// One for each PaymentIntent that paid it. A trial's, or one paid from credit, is a payment of nothing.
    /// One that only credits the customer is no payment.
    pub fn subscription_payments(&self, stripe: &Stripe) -> Result<Vec<Observation>, Failure> {
        if !is_plain_id(&self.id) {
            return Err(odd_answer("an invoice with no usable id"));
        }
        let mut parts = self.payment_intents(stripe)?;
        if parts.is_empty() {
            parts.push((
                self.id.clone(),
                if self.is_paid_outside() {
                    0
                } else {
                    self.amount_paid.unwrap_or(0)
                },
            ));
        }
        let period_end = self.period_end();
        let is_for_nothing =
            self.total.is_some_and(|total| total <= 0) && self.amount_paid == Some(0);
        if (is_for_nothing || self.is_waived())
            && period_end.is_none()
            && self.billing_reason != "subscription_create"
        {
            return Ok(Vec::new());
        }
        let created = self.created.map_or(0, from_seconds);
        let mut payments = Vec::new();
        for (id, amount) in parts {
            let mut payment = self
                .observe(stripe, &id, amount, created)
                .map_err(|cause| odd_answer(&cause))?;
            payment.facts.period_end = period_end;
            payment.facts.shorter_period_end =
                self.first_end().filter(|end| Some(*end) < period_end);
            payment.facts.period_lines = self.subscribed_lines();
            payment.facts.shipping = buyer(&Value::Null, &self.customer_shipping, &Value::Null);
            payment.facts.is_no_renewal = self.gives_free_time() || self.swaps_paid_time();
            payment.facts.is_for_a_change = self.cost_of_change().is_some();
            payment.facts.subtotal = self
                .major(stripe, self.subtotal.or(self.total))
                .map(|subtotal| payment.facts.money(subtotal));
            if amount == 0 && self.is_paid_outside() {
                let total = self.major(stripe, self.total);
                payment.facts.worth = total.map(|total| payment.facts.money(total));
            }
            payments.push(payment);
        }
        Ok(payments)
    }

    /// It starts a period out of turn, and puts no price on it. A trial in mid-term is billed so.
    fn gives_free_time(&self) -> bool {
        let lines = self.lines().iter();
        let mut periods = lines.filter(|line| is_whole_period(line)).peekable();
        self.billing_reason == "subscription_update"
            && periods.peek().is_some()
            && periods.all(|line| line["amount"] == 0)
    }

    /// It starts a period out of turn, mostly on credit for unused time. A move from yearly to monthly is billed so.
    fn swaps_paid_time(&self) -> bool {
        self.billing_reason == "subscription_update"
            && self.credited_until().is_some()
            && self.is_mostly_from_credit()
    }

    /// Those of its lines that are not a subscription's.
    pub fn one_off_lines(&self) -> Vec<Line> {
        self.lines()
            .iter()
            .filter(|line| {
                line["type"] == "invoiceitem" || line["parent"]["type"] == "invoice_item_details"
            })
            .filter(|line| !is_proration(line))
            .filter_map(read_line)
            .collect()
    }

    /// The end of the period whose unused time it credits.
    pub fn credited_until(&self) -> Option<Millis> {
        last_end(self.lines(), is_prorated_credit)
    }

    /// Each line of a change that it charges for, with the end of its period.
    pub fn charged_changes(&self) -> impl Iterator<Item = (Line, Option<i64>)> {
        self.changes(is_prorated_charge)
    }

    /// The same for those that it credits.
    pub fn credited_changes(&self) -> impl Iterator<Item = (Line, Option<i64>)> {
        self.changes(is_prorated_credit)
    }

    fn changes(&self, counts: fn(&Value) -> bool) -> impl Iterator<Item = (Line, Option<i64>)> {
        let lines = self.lines().iter().filter(move |line| counts(line));
        lines.filter_map(|line| Some((read_line(line)?, line["period"]["end"].as_i64())))
    }

    /// Money covers no more than half of what it charges.
    pub fn is_mostly_from_credit(&self) -> bool {
        let amounts = self
            .lines()
            .iter()
            .filter_map(|line| line["amount"].as_u64());
        let charged = amounts.fold(0, u64::saturating_add);
        self.amount_due.or(self.amount_paid).unwrap_or(0) <= charged / 2
    }

    /// Only its first few come with it, and prorations come before the line for its period.
    pub fn fetch_other_lines(&mut self, stripe: &Stripe) -> Result<(), Failure> {
        if is_plain_id(&self.id) && (self.is_paid() || self.lines["has_more"] == true) {
            let path = format!("/v1/invoices/{}/lines?", self.id);
            self.lines = json!({ "data": whole_list(stripe, &self.lines, path)? });
        }
        Ok(())
    }

    /// The end of the period in which it charges for a change.
    pub fn prorated_until(&self) -> Option<Millis> {
        last_end(self.lines(), is_prorated_charge)
    }

    /// The end of the whole period that it bills.
    pub fn billed_until(&self) -> Option<Millis> {
        last_end(self.lines(), is_whole_period)
    }

    /// The end of the shortest whole period that it bills in advance.
    fn first_end(&self) -> Option<Millis> {
        let periods = self.lines().iter().filter(|line| is_whole_period(line));
        let ends = periods.filter_map(|line| line["period"]["end"].as_i64());
        ends.filter(|end| Some(*end) > self.created)
            .min()
            .map(from_seconds)
    }

    fn lines(&self) -> &[Value] {
        self.lines["data"].as_array().map_or(&[], Vec::as_slice)
    }

    /// What it bills a whole period of.
    pub fn subscribed_lines(&self) -> Vec<Line> {
        let lines = self.lines().iter();
        lines
            .filter(|line| is_whole_period(line))
            .filter_map(read_line)
            .filter(|line| line.quantity > Some(0))
            .collect()
    }

    /// The `plan` with the changes that it bills. Each credits the line that it ends, and charges for the new one.
    pub fn after_prorations(&self, mut plan: Vec<Line>) -> Vec<Line> {
        let lines = self.lines().iter();
        let mut changes: Vec<&Value> = lines.filter(|line| is_proration(line)).collect();
        changes.sort_by_key(|line| (line["period"]["start"].as_i64(), is_prorated_charge(line)));
        for change in changes {
            if let Some(line) = read_line(change) {
                plan.retain(|known| known.code != line.code);
                plan.extend(is_prorated_charge(change).then_some(line));
            }
        }
        plan
    }

    /// With what each paid.
    fn payment_intents(&self, stripe: &Stripe) -> Result<Vec<(String, u64)>, Failure> {
        let total = self.amount_paid.unwrap_or(0);
        if total == 0 {
            return Ok(Vec::new());
        }
        if let Some(id) = reference(&self.payment_intent).filter(|_| !self.is_paid_outside()) {
            return Ok(vec![(id.to_owned(), total)]);
        }
        let payments = whole_list(
            stripe,
            &self.payments,
            format!("/v1/invoice_payments?invoice={}&", self.id),
        )?;
        let part = |payment: &Value| {
            let id = reference(&payment["payment"]["payment_intent"])
                .filter(|_| payment["status"] == "paid")?;
            Some((
                id.to_owned(),
                payment["amount_paid"].as_u64().unwrap_or(total),
            ))
        };
        Ok(payments.iter().filter_map(part).collect())
    }

    /// None if it buys no time: it is for usage, or for a change within a period.
    fn period_end(&self) -> Option<Millis> {
        if self.billing_reason == "subscription_threshold" {
            return None;
        }
        let lines = self.lines();
        let charged = last_end(lines, is_prorated_charge);
        let credited = last_end(lines, is_prorated_credit);
        // A proration buys time if it leads up to the first billing day, or moves to a longer interval.
        let is_new_time = self.billing_reason == "subscription_create"
            || (credited.is_some() && charged > credited);
        // Usage is billed for a period that is over.
        let is_ahead = |end: &Millis| Some(*end) > self.created.map(from_seconds);
        last_end(lines, is_whole_period)
            .filter(is_ahead)
            .or(charged.filter(|_| is_new_time))
    }
}

/// A list inside an object may be cut short or left out, and is then fetched from `path`.
fn whole_list(stripe: &Stripe, inside: &Value, path: String) -> Result<Vec<Value>, Failure> {
    match inside["data"].as_array() {
        Some(items) if inside["has_more"] != true => Ok(items.clone()),
        _ => List::new(&stripe.api, path).all(),
    }
}
