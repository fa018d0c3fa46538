//! The awkward things that providers do, played at any webhook handler.

use rust_decimal::Decimal;
use serde::Serialize;
use serde_json::Value;

use super::{Sale, Signed, StandIn, Step, deliver};
use crate::{clock::Clock, domain::money::Money};

const AT_ONCE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    /// A payment settles
    Paid,
    /// The same event comes again, then another about the same payment
    Duplicate,
    /// One event comes 16 times at the same moment
    Concurrent,
    /// "Processing" arrives after "settled"
    #[value(alias = "out_of_order")]
    OutOfOrder,
    /// The buyer pays a hundredth of the price
    Underpaid,
    /// The money comes after the invoice expired (BTCPay), or after a first failure (Stripe)
    Late,
    /// A paid order is refunded in full
    Refund,
    /// The payment settles, and no webhook comes
    #[value(alias = "lost_webhook")]
    LostWebhook,
    /// A success arrives, signed with the wrong secret
    #[value(alias = "bad_signature")]
    BadSignature,
}

/// One delivery and its answer.
#[derive(Serialize)]
pub struct Delivery {
    pub what: String,
    /// None if no answer came.
    pub status: Option<u16>,
    pub answer: String,
}

impl Delivery {
    pub fn is_acknowledged(&self) -> bool {
        self.status
            .is_some_and(|status| (200..300).contains(&status))
    }
}

pub struct Stage<'a> {
    pub provider: &'a dyn StandIn,
    pub url: &'a str,
    pub secret: &'a str,
    /// Is given the payment's id, before anything is paid.
    pub on_checkout: &'a dyn Fn(&str),
    /// Lets the handler finish its work before the story goes on.
    pub pause: &'a dyn Fn(),
}

fn send(url: &str, signed: &Signed, what: String) -> Delivery {
    match deliver(url, signed) {
        Ok(reply) => Delivery {
            what,
            status: Some(reply.status),
            answer: reply.excerpt(),
        },
        Err(failure) => Delivery {
            what,
            status: None,
            answer: failure.message,
        },
    }
}

impl Scenario {
    /// Returns the payment's id, and each delivery.
    pub fn play(self, stage: &Stage, sale: &Sale) -> (String, Vec<Delivery>) {
        let (provider, url) = (stage.provider, stage.url);
        let mut sale = sale.clone();
        if self == Self::Underpaid {
            let hundredth = (sale.price.amount / Decimal::ONE_HUNDRED).trunc_with_scale(
                sale.price
                    .amount_text()
                    .split('.')
                    .nth(1)
                    .map_or(0, str::len) as u32,
            );
            sale.price = Money::new(hundredth, &sale.price.currency);
        }
        let payment = provider.open(&sale);
        (stage.on_checkout)(&payment);
        let step = |step| provider.step(&payment, step);
        let name = |event: &Value, note: &str| {
            format!("{}{note}", event["type"].as_str().unwrap_or_default())
        };
        let tell = |event: &Value, note: &str| {
            let delivery = send(url, &provider.sign(event, stage.secret), name(event, note));
            (stage.pause)();
            delivery
        };
        let deliveries = match self {
            Self::Paid => vec![tell(&step(Step::Settle), "")],
            Self::Underpaid => vec![tell(
                &step(Step::Settle),
                &format!(", for only {}", sale.price),
            )],
            Self::Duplicate => {
                let event = step(Step::Settle);
                let again = ", the same event signed afresh";
                vec![
                    tell(&event, ""),
                    tell(&event, again),
                    tell(&step(Step::Echo), ", another event about the same payment"),
                ]
            }
            Self::Concurrent => {
                let (event, start) = (step(Step::Settle), std::sync::Barrier::new(AT_ONCE));
                let copies: Vec<Signed> = (0..AT_ONCE)
                    .map(|_| provider.sign(&event, stage.secret))
                    .collect();
                let race = |signed| {
                    start.wait();
                    send(url, signed, name(&event, ", at the same moment"))
                };
                std::thread::scope(|scope| {
                    let racers: Vec<_> = copies
                        .iter()
                        .map(|signed| scope.spawn(|| race(signed)))
                        .collect();
                    racers.into_iter().flat_map(|racer| racer.join()).collect()
                })
            }
            Self::OutOfOrder => {
                let earlier = step(Step::Processing);
                vec![
                    tell(&step(Step::Settle), ""),
                    tell(&earlier, ", which happened first"),
                ]
            }
            Self::Late => vec![tell(&step(Step::Fail), ""), tell(&step(Step::Late), "")],
            Self::Refund => {
                vec![
                    tell(&step(Step::Settle), ""),
                    tell(&step(Step::Refund(sale.price.amount)), ", a full refund"),
                ]
            }
            Self::LostWebhook => {
                step(Step::Settle);
                Vec::new()
            }
            Self::BadSignature => {
                // The payment is never made: only the forged word of it exists.
                let forger =
                    super::start(provider.name(), &toml::Table::new(), &Clock::default(), 0);
                let forged = forger
                    .map(|forger| forger.step(&forger.open(&sale), Step::Settle))
                    .unwrap_or_default();
                vec![send(
                    url,
                    &provider.sign(&forged, "whsec_not_the_secret"),
                    name(&forged, ", with the wrong secret"),
                )]
            }
        };
        (stage.pause)();
        (payment, deliveries)
    }

    /// What a correct handler has done by the end.
    pub fn right_outcome(self, provider: &dyn StandIn) -> &'static str {
        match self {
            Self::Underpaid => "nothing is delivered, and the owner hears of the short payment",
            Self::Late if provider.holds_late_money() => {
                "nothing is delivered until the owner accepts the late payment"
            }
            Self::Refund => "the order is delivered once, then revoked",
            Self::LostWebhook => {
                "polling the provider finds the payment, and the order is delivered once"
            }
            Self::BadSignature => "the request is refused, and nothing is stored or delivered",
            _ => "the order is delivered exactly once",
        }
    }
}
