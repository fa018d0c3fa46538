//! The buyer's details, from wherever an object keeps them.

use serde_json::Value;

use crate::{
    domain::payment::facts::Buyer,
    providers::api::{MOST_ANSWERS, text},
};

/// Goods go to the shipping address where there is one.
pub fn buyer(contact: &Value, shipping: &Value, custom_fields: &Value) -> Option<Buyer> {
    let address = [shipping, contact]
        .into_iter()
        .find_map(|holder| holder["address"].as_object());
    let answer = |field: &Value| {
        Some((
            text(&field["key"])?,
            text(&field[field["type"].as_str()?]["value"])?,
        ))
    };
    let name = text(&shipping["name"]).or_else(|| text(&contact["name"]));
    let buyer = Buyer {
        payer_name: text(&contact["name"]).filter(|payer| Some(payer) != name.as_ref()),
        name,
        phone: text(&contact["phone"]).or_else(|| text(&shipping["phone"])),
        address: address
            .into_iter()
            .flatten()
            .filter_map(|(part, value)| Some((part.clone(), text(value)?)))
            .take(MOST_ANSWERS)
            .collect(),
        answers: custom_fields
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(answer)
            .take(MOST_ANSWERS)
            .collect(),
    };
    if buyer == Buyer::default() {
        None
    } else {
        Some(buyer)
    }
}
