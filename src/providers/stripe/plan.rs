//! Which of a subscription's plans has been paid for, going by its invoices. They are given oldest first.

use std::collections::BTreeSet;

use super::invoice::Invoice;
use crate::domain::{
    subscription::{Debt, PaidPlan, UnpaidChange},
    time::Millis,
};

/// Stripe calls a subscription active while a debit is pending, and again once its debt is written off.
pub fn unpaid_change(invoices: &[Invoice]) -> Option<UnpaidChange> {
    let newest_first = invoices.iter().rev();
    let mut paid_since = 0;
    let mut replaced = None;
    for invoice in newest_first.take_while(|invoice| !invoice.is_a_paid_renewal()) {
        let Some(cost) = invoice.cost_of_change() else {
            continue;
        };
        let unpaid = |debt| {
            let invoice = invoice.id.clone();
            Some(UnpaidChange { invoice, debt })
        };
        if invoice.is_honoured() {
            // Credit may have come from the very change that is unpaid.
            paid_since = invoice.less_credit(cost).saturating_add(paid_since);
        } else if invoice.is_cancelled() && paid_since > 0 {
            // A change that is tried again costs a little less, as less of the period is left.
            if paid_since < cost / 4 * 3 {
                replaced = unpaid(Debt::Replaced);
            }
        } else if invoice.is_cancelled() || invoice.is_uncollectible() {
            return unpaid(Debt::WrittenOff);
        } else if paid_since > 0 {
            return unpaid(Debt::InTheWay);
        } else {
            return unpaid(Debt::Open);
        }
    }
    replaced
}

/// The plan as it stood before any change that is unpaid. With `has_one_line`, a change tells the whole plan.
pub fn paid_plan(mut invoices: &[Invoice], has_one_line: bool) -> PaidPlan {
    while let Some(unpaid) = unpaid_change(invoices).filter(|unpaid| unpaid.debt != Debt::Replaced)
        && let Some(position) = invoices
            .iter()
            .position(|invoice| invoice.id == unpaid.invoice)
    {
        invoices = &invoices[..position];
    }
    let mut plan = PaidPlan::default();
    for invoice in invoices.iter().filter(|invoice| invoice.is_honoured()) {
        let mut lines = invoice.subscribed_lines();
        if lines.is_empty()
            && invoice.prorated_until().is_some()
            && (has_one_line || !plan.lines.is_empty())
        {
            lines = invoice.after_prorations(plan.lines.clone());
        }
        if !lines.is_empty() {
            plan = PaidPlan {
                invoice: invoice.id.clone(),
                lines,
            };
        }
    }
    plan
}

/// The ends of the periods that were billed and not paid.
pub fn unpaid_periods(invoices: &[Invoice]) -> Vec<Millis> {
    let ends = |is_paid: bool| {
        invoices
            .iter()
            .filter(move |invoice| is_paid == invoice.is_honoured())
            .filter_map(Invoice::billed_until)
    };
    // One that was voided may have been billed again.
    let paid: BTreeSet<Millis> = ends(true).collect();
    ends(false).filter(|end| !paid.contains(end)).collect()
}

/// The ids of the paid invoices that live on credit for time that was never paid for. `invoices` are oldest first.
pub fn paid_from_unpaid_time(invoices: &[Invoice], unpaid_periods: &[Millis]) -> BTreeSet<String> {
    let charged = |is_paid: bool| {
        let invoices = invoices
            .iter()
            .filter(move |invoice| is_paid == invoice.is_honoured());
        invoices.flat_map(Invoice::charged_changes)
    };
    // One that was voided may have been billed again.
    let paid_changes: BTreeSet<_> = charged(true).collect();
    let unpaid_changes: BTreeSet<_> = charged(false)
        .filter(|change| !paid_changes.contains(change))
        .collect();
    let (mut ids, mut has_such_credit) = (BTreeSet::new(), false);
    for invoice in invoices.iter().filter(|invoice| invoice.is_paid()) {
        let credited = invoice.credited_until();
        has_such_credit |= credited.is_some_and(|end| unpaid_periods.contains(&end))
            || invoice
                .credited_changes()
                .any(|change| unpaid_changes.contains(&change));
        has_such_credit &= invoice.is_mostly_from_credit();
        if has_such_credit {
            ids.insert(invoice.id.clone());
        }
    }
    ids
}
