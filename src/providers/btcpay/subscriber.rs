//! BTCPay keeps a subscriber's account itself, and its invoices only buy credit. So we follow the subscriber.

use serde_json::{Value, json};

use super::{Btcpay, odd_answer};
use crate::{
    domain::{
        failure::{Failure, FailureKind},
        ids::is_plain_id,
        money::Money,
        payment::facts::{Facts, Line},
        subscription::{Account, News, Snapshot, Subscription, SubscriptionStatus},
        time::{DAY, from_seconds},
    },
    outbound::Method,
    providers::{KnownPayments, Subscriptions, api::text},
};

/// Stands between the customer and the offering in a subscription's id. No other id of BTCPay's has one.
pub const SEPARATOR: char = '.';

/// None unless it is a subscriber.
pub fn id_of(subscriber: &Value) -> Option<String> {
    let id = |part: &str| subscriber[part]["id"].as_str().filter(|id| is_plain_id(id));
    Some(format!("{}{SEPARATOR}{}", id("customer")?, id("offering")?))
}

/// The customer and the offering.
fn parts(id: &str) -> (&str, &str) {
    id.split_once(SEPARATOR).unwrap_or_default()
}

impl Subscriptions for Btcpay {
    fn fetch(
        &self,
        subscription: &Subscription,
        _known: &dyn KnownPayments,
    ) -> Result<News, Failure> {
        // Deleting a subscriber sends no webhook. The same customer can subscribe again.
        let deleted = || News {
            id: subscription.id.clone(),
            snapshot: Snapshot {
                status: SubscriptionStatus::Canceled,
                ..subscription.snapshot.clone()
            },
            ..News::default()
        };
        Ok(read(self, &subscription.id)?.unwrap_or_else(deleted))
    }

    fn portal_url(
        &self,
        subscription: &Subscription,
        _return_url: &str,
    ) -> Result<String, Failure> {
        let (customer, offering) = parts(&subscription.id);
        let body = json!({ "storeId": self.store_id, "offeringId": offering, "customerSelector": customer });
        let session: Value = self.write_at(Method::POST, "/api/v1/subscriber-portal", &body)?;
        self.page_of("subscriber-portal", &session)
    }
}

/// None if it has been deleted.
pub fn read(btcpay: &Btcpay, id: &str) -> Result<Option<News>, Failure> {
    let (customer, offering) = parts(id);
    let reply = btcpay
        .api
        .get_reply(&btcpay.in_store(&format!("/offerings/{offering}/subscribers/{customer}")))?;
    if reply.status == 404 && reply.excerpt().contains("subscriber-not-found") {
        return Ok(None);
    }
    let subscriber: Value = btcpay.api.read(&reply)?;
    news(id, &subscriber)
        .map(Some)
        .ok_or_else(|| odd_answer("a subscriber that cannot be read"))
}

fn news(id: &str, subscriber: &Value) -> Option<News> {
    let time = |field: &str| subscriber[field].as_i64().map(from_seconds);
    let status = match (
        subscriber["isActive"].as_bool()?,
        subscriber["phase"].as_str()?,
    ) {
        (false, _) if subscriber["isSuspended"] == true => SubscriptionStatus::Paused,
        (false, _) => SubscriptionStatus::Unpaid,
        (true, "Trial") => SubscriptionStatus::Trialing,
        (true, "Grace") => SubscriptionStatus::PastDue,
        (true, _) => SubscriptionStatus::Active,
    };
    let (plan, customer) = (&subscriber["plan"], &subscriber["customer"]);
    let account = Account {
        price: Money::price(&text(&plan["price"])?, plan["currency"].as_str()?).ok()?,
        paid_until: time("periodEnd")
            .or(time("trialEnd").filter(|_| status != SubscriptionStatus::Active)),
        grace_until: time("gracePeriodEnd"),
        shortest_period: match plan["recurringType"].as_str() {
            Some("Monthly") => 28 * DAY,
            Some("Quarterly") => 89 * DAY,
            Some("Yearly") => 365 * DAY,
            _ => 0,
        },
        began_with_change: false,
    };
    Some(News {
        id: id.to_owned(),
        snapshot: Snapshot {
            status,
            created: time("created")?,
            lines: vec![Line {
                code: text(&plan["id"])?,
                quantity: Some(1),
            }],
            customer: text(&customer["id"])?,
            account: Some(account),
            order_id: text(&subscriber["metadata"]["orderId"]),
            ..Snapshot::default()
        },
        email: text(&customer["identities"]["Email"]),
        ..News::default()
    })
}

/// Notes on `facts` whether the invoice buys a subscriber's credit. `redirect_url` names its plan checkout if so.
pub fn recognise_invoice(
    btcpay: &Btcpay,
    invoice: &str,
    redirect_url: Option<&str>,
    known: Option<&Facts>,
    facts: &mut Facts,
) -> Result<(), Failure> {
    // A checkout forgets its invoice at a retry, and is deleted in the end. So the first verdict stands.
    if let Some(known) = known {
        (facts.buys_credit, facts.subscription) = (known.buys_credit, known.subscription.clone());
    }
    let url = redirect_url.and_then(|url| url::Url::parse(url).ok());
    let checkout_id = url
        .as_ref()
        .and_then(|url| url.query_pairs().find(|(name, _)| name == "checkoutPlanId"));
    let Some((_, checkout_id)) =
        checkout_id.filter(|(_, id)| is_plain_id(id) && facts.subscription.is_none())
    else {
        return Ok(());
    };
    let reply = btcpay
        .api
        .get_reply(&format!("/api/v1/plan-checkout/{checkout_id}"))?;
    if matches!(reply.status, 403 | 404) {
        return Ok(());
    }
    // Anyone can put any checkout's id into an invoice of their own.
    let checkout: Value = btcpay.api.read(&reply)?;
    if checkout["invoiceId"] == invoice {
        (facts.buys_credit, facts.subscription) = (true, id_of(&checkout["subscriber"]));
    }
    if facts.buys_credit && facts.subscription.is_none() && facts.has_settled_with_money() {
        return Err(Failure::new(
            FailureKind::Unreachable,
            "BTCPay has not yet made the subscriber that an invoice paid for",
        ));
    }
    Ok(())
}
