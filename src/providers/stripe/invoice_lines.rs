//! The kinds of line on an invoice, in the old API's form and the new.

use serde_json::Value;

use super::objects::reference;
use crate::domain::{
    payment::facts::Line,
    time::{Millis, from_seconds},
};

pub fn last_end(lines: &[Value], counts: fn(&Value) -> bool) -> Option<Millis> {
    let counted = lines.iter().filter(|line| counts(line));
    counted
        .filter_map(|line| line["period"]["end"].as_i64())
        .max()
        .map(from_seconds)
}

pub fn read_line(line: &Value) -> Option<Line> {
    let price =
        reference(&line["price"]).or(reference(&line["pricing"]["price_details"]["price"]))?;
    Some(Line {
        code: price.to_owned(),
        quantity: line["quantity"].as_i64().or(Some(1)),
    })
}

pub fn is_proration(line: &Value) -> bool {
    let parent = &line["parent"];
    let holders = [
        line,
        &parent["subscription_item_details"],
        &parent["invoice_item_details"],
    ];
    holders.iter().any(|holder| holder["proration"] == true)
}

pub fn is_prorated_charge(line: &Value) -> bool {
    is_proration(line) && line["amount"].as_i64() > Some(0)
}

pub fn is_prorated_credit(line: &Value) -> bool {
    is_proration(line) && line["amount"].as_i64().is_some_and(|amount| amount < 0)
}

pub fn is_whole_period(line: &Value) -> bool {
    let is_subscribed =
        line["type"] == "subscription" || line["parent"]["type"] == "subscription_item_details";
    is_subscribed && !is_proration(line)
}
