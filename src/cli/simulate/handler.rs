//! A scenario aimed at a handler that the user is writing.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::{ORDER, Simulate, list};
use crate::{
    cli::Context,
    clock::Clock,
    domain::money::Money,
    sandbox::{
        self, API_KEY, Sale,
        scenario::{Scenario, Stage},
    },
};

pub fn aim_at(simulate: &Simulate, url: &str, context: &Context) -> Result<()> {
    let kind = simulate
        .provider
        .context("say whose webhooks to send: --provider btcpay or --provider stripe")?;
    // The handler must be able to tell that no real money is involved.
    let provider = sandbox::start(
        kind,
        &toml::toml! { live = false },
        &Clock::default(),
        simulate.api_port,
    )?;
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    provider.api().intercept(move |_, answer| {
        counter.fetch_add(1, Ordering::Relaxed);
        answer()
    });
    let sale = Sale::of(Money::new(25.into(), "USD")).for_order(ORDER);
    // A handler may look the payment up after it has answered.
    let stage = Stage {
        on_checkout: &|_| {},
        provider: &*provider,
        url,
        secret: &simulate.secret,
        pause: &|| std::thread::sleep(std::time::Duration::from_millis(300)),
    };
    let (payment, deliveries) = simulate.scenario.play(&stage, &sale);
    let is_forged = simulate.scenario == Scenario::BadSignature;
    let is_right = deliveries
        .iter()
        .all(|delivery| delivery.status.is_some() && delivery.is_acknowledged() != is_forged);
    let proves = match (is_right, is_forged) {
        _ if deliveries.is_empty() => "Nothing: there were no replies.",
        (true, true) => {
            "The handler did not acknowledge a forged event. Run `paid` too, as it may refuse \
             everything."
        }
        (true, false) => "The handler acknowledged each delivery, so the provider would not retry.",
        (false, true) => "A fault: the handler did not refuse a forged event.",
        (false, false) => {
            "A fault: a delivery was not acknowledged. If the cause is the signature, pass \
             --secret."
        }
    };
    let (lookups, expected) = (
        requests.load(Ordering::Relaxed),
        simulate.scenario.right_outcome(&*provider),
    );
    let report = json!({ "payment": payment, "deliveries": deliveries, "api_requests": lookups, "proves": proves, "check_yourself": expected });
    context.out.either(&report, |_| {
        format!(
            "Order {ORDER} costs {}; its payment is {payment}.{}\n\n\
             The stand-in API at {} (key {API_KEY}, BTCPay store {}) got {lookups} requests.\n\
             What the replies prove: {proves}\n\
             What they do not: what the handler did. See in your own records that {expected}.",
            sale.price,
            list(&deliveries),
            provider.url(),
            sandbox::btcpay::STORE
        )
    })?;
    ensure!(is_right, "the handler's replies were not right");
    Ok(())
}
