//! Orders and the requests that pay them, all made and signed before the clock starts.

use paidonce::{
    clock::Clock,
    sandbox::{SECRET, Signed, stripe::signature},
};

pub const ORDER_PREFIX: &str = "ord-";
pub const ORDER_ID_LENGTH: usize = 20;
pub const USUAL_BODY: usize = 1900;

fn random(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric)
        .take(length)
        .collect()
}

pub fn orders(count: usize) -> Vec<String> {
    (0..count)
        .map(|_| {
            format!(
                "{ORDER_PREFIX}{}",
                random(ORDER_ID_LENGTH - ORDER_PREFIX.len())
            )
        })
        .collect()
}

pub fn request(
    source: &str,
    Signed {
        header: (name, value),
        body,
    }: &Signed,
) -> Vec<u8> {
    let head = format!(
        "POST /webhooks/{source} HTTP/1.1\r\nhost: shop\r\ncontent-type: application/json\r\n{name}: {value}"
    );
    format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into_bytes()
}

/// A `payment_intent.succeeded` of `size` bytes for each order.
pub fn stripe_requests(orders: &[String], size: usize) -> Vec<Vec<u8>> {
    let now = Clock::default().now() / 1000;
    let template = include_str!("event.json").replace("1111111111", &now.to_string());
    let pay = |order: &String| {
        let ids = ["EVENT", "INTENT", "CHARGE", "METHOD", "REQUEST"];
        let body = ids
            .iter()
            .fold(template.replace("ORDER", order), |body, id| {
                body.replace(id, &random(24))
            });
        let body = body.replace(
            "FILLER",
            &random((size + "FILLER".len()).saturating_sub(body.len())),
        );
        request(
            "stripe",
            &Signed {
                header: ("stripe-signature", signature(SECRET, now, &body)),
                body,
            },
        )
    };
    orders.iter().map(pay).collect()
}
