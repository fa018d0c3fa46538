//! The pages of single records.

use actix_web::{
    HttpRequest, HttpResponse,
    web::{Data, Path},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{parse_query, show};
use crate::{
    app::{
        goods::downloads,
        intents::queue::{self, About},
    },
    context::{Result, Tx, find},
    domain::trigger::Trigger,
    views,
    web::State,
};

/// Anyone can aim cheap payments at an order, and one order can hold 10,000 keys. The page shows so many.
const PAYMENTS_SHOWN: usize = 10;
const KEYS_SHOWN: usize = 100;

pub async fn record(
    state: Data<State>,
    request: HttpRequest,
    path: Path<(String, String)>,
) -> HttpResponse {
    let (list, id) = path.into_inner();
    let template = list.trim_end_matches('s').to_owned();
    show(state, request, &template, move |tx| {
        Ok(match list.as_str() {
            "orders" => order_context(tx, &id)?,
            "payments" => json!({ "payment": views::payments::get(tx, &id)?, "timeline": views::timeline::of_payment(tx, &id)? }),
            "events" => json!({ "event": views::events::get(tx, &id)?, "body": views::events::body(tx, &id)? }),
            "intents" => json!({ "intent": views::intents::get(tx, &id)?, "timeline": views::timeline::of_intent(tx, &id)? }),
            _ => json!({ "source": views::sources::get(tx, &id)? }),
        })
    })
    .await
}

fn order_context(tx: &Tx, id: &str) -> Result<Value> {
    let order = find::order(tx, id)?;
    let mut view = views::orders::view(tx, &order)?;
    let (key_count, payment_count) = (view.keys.len(), view.payments.len());
    view.keys.truncate(KEYS_SHOWN);
    let mut licences = Vec::new();
    for shown in &view.keys {
        if let Some(key) = find::sold_key(tx, &shown.key)? {
            licences.push(views::licences::view(tx, &key)?);
        }
    }
    view.payments.clear();
    let (payments, intents) = views::orders::main_parts(tx, &order, PAYMENTS_SHOWN)?;
    let held_payer = payments
        .first()
        .and_then(|payment| payment.email())
        .filter(|_| view.email.is_none());
    view.intents = Some(views::intents::views(tx, &intents)?);
    let details: Result<Vec<_>> = payments
        .iter()
        .map(|payment| views::payments::detail(tx, payment))
        .collect();
    let about = About::order(&order, payments.first());
    let deliveries = queue::listeners(tx, Trigger::OrderPaid, about)?;
    let others = deliveries.iter().filter(|effect| !effect.writes_to_buyer());
    let other_deliveries: Vec<&str> = others.map(|effect| effect.name.as_str()).collect();
    Ok(json!({
        "order": view,
        "licences": licences,
        "held_payer": held_payer,
        "items": views::orders::named_items(tx, &order),
        "key_count": key_count,
        "payment_count": payment_count,
        "metadata": order.metadata,
        "payments": details?,
        "has_file": !downloads::renewable(tx, &order)?.is_empty(),
        "has_deliveries": !deliveries.is_empty(),
        "has_receipt": deliveries.iter().any(|effect| effect.writes_to_buyer()),
        "other_deliveries": other_deliveries,
        "is_forgotten": order.forgotten,
        "timeline": views::timeline::of_parts(tx, &order, &payments, &intents)?,
    }))
}

#[derive(Deserialize)]
struct Typed {
    order: Option<String>,
}

/// Where the owner says what a payment is for, and sees an order before putting the payment onto it.
pub async fn match_payment(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
) -> HttpResponse {
    let typed = parse_query::<Typed>(&request);
    show(state, request, "match", move |tx| {
        let payment = find::payment(tx, &id)?;
        let typed = typed?.order.unwrap_or_default();
        let mut proposal = None;
        if let Some(order) = views::matching::typed_order(tx, typed.trim())? {
            proposal = Some(views::matching::proposal(tx, &payment, &order)?);
        }
        Ok(json!({
            "payment": views::payments::view(tx, &payment)?,
            "is_open": !payment.spent && payment.has_money_to_judge(),
            "typed": typed.trim(),
            "proposal": proposal,
            "likely": views::matching::likely_orders(tx, &payment)?,
            "products": views::products::list(tx)?,
        }))
    })
    .await
}
