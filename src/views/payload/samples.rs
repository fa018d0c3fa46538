//! Made-up payloads, for checking templates at start-up.

use super::{AttentionPart, Data, Payload, RefundPart, summary};
use crate::{
    config::Config,
    domain::{
        failure::{Failure, FailureKind},
        intent::{Details, Intent, IntentKind, State},
        money::Money,
        notice::NoticeKind,
        order::{Item, Order, OrderState},
        payment::{
            Payment, PaymentState,
            facts::{Buyer, DisputeState, Ranked},
        },
        source::SourceId,
        time::iso,
        trigger::Trigger,
    },
    views::{
        intents::IntentView,
        orders::{KeyView, OrderView},
        payments::{DisputeView, PaymentView},
    },
};

/// The fullest and the barest payload that a trigger can have.
pub fn samples(trigger: Trigger, config: &Config) -> [Payload; 2] {
    [
        sample(trigger, config, true),
        sample(trigger, config, false),
    ]
}

fn price() -> Money {
    Money::new(25.into(), "USD")
}

fn sample(trigger: Trigger, config: &Config, is_full: bool) -> Payload {
    let payment = payment(is_full);
    let mut data = Data::default();
    if is_full || trigger.is_about_order() {
        data.order = Some(order(config, &payment));
    }
    if is_full || !matches!(trigger, Trigger::IntentFailed | Trigger::Attention) {
        data.payment = Some(PaymentView::new(&payment, "shop", None));
    }
    match trigger {
        Trigger::PaymentRefunded => data.refund = Some(RefundPart::new(&price())),
        Trigger::PaymentDisputed => {
            data.dispute = Some(DisputeView {
                id: "sample".into(),
                state: DisputeState::Open,
                amount: price().amount_text(),
            });
        }
        Trigger::TaskDone => {
            data.task = Some(super::TaskPart {
                effect: "sample".to_owned(),
                note: is_full.then(|| "Sample.".to_owned()),
            })
        }
        Trigger::OrderRenewed => {
            data.renewed_items = data.order.as_ref().map(|order| order.items.clone());
        }
        Trigger::LinksRequested => data.links = Some(Vec::new()),
        Trigger::IntentFailed => data.intent = Some(failed_intent()),
        Trigger::Attention => {
            data.attention = Some(AttentionPart {
                kind: NoticeKind::EmptyPool,
                message: "Sample.".into(),
            })
        }
        _ => {}
    }
    data.summary = summary(trigger, &data);
    Payload {
        r#type: trigger,
        timestamp: iso(0),
        test: true,
        data,
    }
}

fn payment(has_buyer: bool) -> Payment {
    let mut payment = Payment {
        state: PaymentState::Settled,
        ..Payment::new("sample", "sample", SourceId(0), 0)
    };
    payment.facts.currency = Some(price().currency);
    if has_buyer {
        payment.facts.email = Some(Ranked(0, "buyer@example.com".to_owned()));
        payment.facts.buyer = Some(Ranked(
            0,
            Buyer {
                name: Some("Sample Buyer".to_owned()),
                ..Buyer::default()
            },
        ));
    }
    payment
}

fn order(config: &Config, payer: &Payment) -> OrderView {
    let order = Order {
        state: OrderState::Paid,
        ..Order::new("1001", true, price(), Vec::new(), 0)
    };
    let mut view = OrderView::bare(&order, std::slice::from_ref(payer), config.base_url(), 0);
    view.payments
        .push(PaymentView::new(payer, "shop", None).brief);
    if let Some(product) = config.catalogue.for_sale.keys().next() {
        view.items.push(Item {
            product: product.clone(),
            quantity: 1,
        });
        view.keys.push(KeyView {
            product: product.clone(),
            key: "SAMPLE".to_owned(),
            revoked: false,
        });
    }
    view
}

fn failed_intent() -> IntentView {
    let intent = Intent::new(
        "sample",
        "",
        IntentKind::Effect(Trigger::OrderPaid, Details::default()),
        0,
    );
    let state = State::Failed(Failure::new(FailureKind::Refused, "sample"));
    IntentView::bare(
        &Intent {
            seq: 1,
            attempts: 1,
            state,
            ..intent
        },
        String::new(),
    )
}
