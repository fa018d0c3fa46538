//! A scenario aimed at a handler that the user is writing.

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::{ORDER, Simulate, list};
use crate::{
    cli::Context,
    domain::{money::Money, states::ProviderKind},
    sandbox::{
        self, API_KEY, Sale, StandIn,
        scenario::{Scenario, Stage},
    },
    service::Clock,
};

impl Simulate {
    pub(super) fn aim_at(&self, url: &str, context: &Context) -> Result<()> {
        let kind = self.provider.context("say whose webhooks to send: --provider btcpay or --provider stripe")?;
        let provider: Box<dyn StandIn> = match kind {
            ProviderKind::Stripe => Box::new(sandbox::stripe::Stripe::start(
                &Clock::default(),
                json!({ "livemode": false }),
                self.api_port,
            )?),
            ProviderKind::Btcpay => sandbox::start(kind, &Clock::default(), self.api_port)?,
        };
        let sale = Sale::of(Money::new(25.into(), "USD")).for_order(ORDER);
        // A handler may look the payment up after it has answered.
        let stage = Stage {
            provider: &*provider,
            url,
            secret: &self.secret,
            pause: &|| std::thread::sleep(std::time::Duration::from_millis(300)),
        };
        let (payment, deliveries) = self.scenario.play(&stage, &sale);
        let is_forged = self.scenario == Scenario::BadSignature;
        let is_right =
            deliveries.iter().all(|delivery| delivery.status.is_some() && delivery.is_acknowledged() != is_forged);
        let proves = match (is_right, is_forged) {
            _ if deliveries.is_empty() => "Nothing: there were no replies.",
            (true, true) => {
                "The handler did not acknowledge a forged event. Run `paid` too, as it may refuse everything."
            }
            (true, false) => "The handler acknowledged each delivery, so the provider would not retry.",
            (false, true) => "A fault: the handler did not refuse a forged event.",
            (false, false) => "A fault: a delivery was not acknowledged. If the cause is the signature, pass --secret.",
        };
        let (lookups, expected) = (provider.trouble().requests.len(), self.scenario.right_outcome(kind));
        let report = json!({ "payment": payment, "deliveries": deliveries, "api_requests": lookups, "proves": proves, "check_yourself": expected });
        context.out.either(&report, |_| {
            format!(
                "Order {ORDER} costs {}; its payment is {payment}.{}\n\nThe stand-in API at {} (key {API_KEY}, BTCPay store {}) got {lookups} requests.\n\
                 What the replies prove: {proves}\nWhat they do not: what the handler did. See in your own records that {expected}.",
                sale.price,
                list(&deliveries),
                provider.url(),
                sandbox::btcpay::STORE
            )
        })?;
        ensure!(is_right, "the handler's replies were not right");
        Ok(())
    }
}
