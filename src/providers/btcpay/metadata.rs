//! What an invoice's metadata says was bought, and by whom. A buyer can have written any of it.

use serde_json::Value;

use crate::{
    domain::{
        order::MOST_LINES,
        payment::facts::{Buyer, Line},
        text::clip,
    },
    providers::api::{MOST_ANSWERS, text},
};

const ADDRESS: [(&str, &str); 6] = [
    ("buyerAddress1", "line1"),
    ("buyerAddress2", "line2"),
    ("buyerCity", "city"),
    ("buyerState", "state"),
    ("buyerZip", "postal_code"),
    ("buyerCountry", "country"),
];

/// Metadata that is not an answer to a form.
const CONVENTIONAL: &[&str] = &[
    "orderId",
    "orderUrl",
    "itemCode",
    "itemDesc",
    "posData",
    "receiptData",
    "buyerEmail",
    "buyerName",
    "buyerPhone",
    "paymentRequestId",
    "physical",
    "taxIncluded",
];

/// The cart comes first: `itemCode` is set for any one-line cart, whatever its count.
pub fn lines(metadata: &Value) -> Vec<Line> {
    let unwrapped: Option<Value> = metadata["posData"]
        .as_str()
        .and_then(|json| serde_json::from_str(json).ok());
    let line = |entry: &Value| Line {
        code: text(&entry["id"]).unwrap_or_default(),
        quantity: text(&entry["count"])
            .and_then(|count| count.trim_end_matches(".0").parse().ok())
            .filter(|count| *count > 0),
    };
    match unwrapped.as_ref().unwrap_or(&metadata["posData"])["cart"]
        .as_array()
        .filter(|cart| !cart.is_empty())
    {
        // One line past the limit is kept, so that the order is refused rather than cut short.
        Some(cart) => cart.iter().take(MOST_LINES + 1).map(line).collect(),
        None => text(&metadata["itemCode"])
            .map(|code| Line {
                code,
                quantity: Some(1),
            })
            .into_iter()
            .collect(),
    }
}

pub fn buyer(metadata: &Value) -> Buyer {
    let is_answer = |key: &str| {
        !CONVENTIONAL.contains(&key) && ADDRESS.iter().all(|(theirs, _)| *theirs != key)
    };
    let answers = metadata
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| is_answer(key));
    Buyer {
        name: text(&metadata["buyerName"]),
        phone: text(&metadata["buyerPhone"]),
        address: ADDRESS
            .iter()
            .filter_map(|(theirs, ours)| Some(((*ours).to_owned(), text(&metadata[theirs])?)))
            .collect(),
        answers: answers
            .filter_map(|(key, answer)| Some((clip(key, 100), text(answer)?)))
            .take(MOST_ANSWERS)
            .collect(),
    }
}
