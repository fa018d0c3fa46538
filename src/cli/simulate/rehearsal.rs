//! A scenario played against the user's own configuration, on a throwaway database.

use std::{cell::RefCell, sync::Arc};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::{
    Simulate, list,
    throwaway::{self, Throwaway},
};
use crate::{
    app::{
        alerts, delivery,
        inbox::{
            lookups,
            polling::{PollScope, poll},
        },
        orders::register,
        startup,
    },
    cli::Context,
    context::{self, App, Options, find},
    sandbox::{
        SECRET,
        scenario::{Scenario, Stage},
    },
    views::{self, lists::Query, orders::OrderView, payments::PaymentView},
    web::{Ports, Web},
};

#[derive(Serialize)]
struct Sent {
    effect: String,
    trigger: &'static str,
    is_ok: bool,
    text: String,
}

pub fn rehearse(simulate: &Simulate, context: &Context) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let Throwaway {
        mut config,
        source,
        provider,
    } = throwaway::configure(simulate, context, dir.path())?;
    let ports = Ports::bind(&mut config.listen, &mut config.admin_listen)?;
    let url = format!("http://{}/webhooks/{source}", config.listen);
    let app = Arc::new(startup::open(
        config,
        Options {
            is_test: true,
            ..Options::default()
        },
        None,
    )?);
    let web = Web::start(Arc::clone(&app), ports)?;
    let sale = throwaway::prepare_sale(simulate, &app, &*provider)?;

    let results = RefCell::new(Vec::new());
    let pause = || {
        results
            .borrow_mut()
            .push(run_due_work(simulate, &app, &source))
    };
    let on_checkout = |payment: &str| {
        let listed = list_on_order(&app, sale.order.clone(), payment.to_owned());
        results.borrow_mut().push(listed.map(|()| Vec::new()))
    };
    let stage = Stage {
        on_checkout: &on_checkout,
        provider: &*provider,
        url: &url,
        secret: SECRET,
        pause: &pause,
    };
    let (_, deliveries) = simulate.scenario.play(&stage, &sale);
    web.stop();
    let mut sent = Vec::new();
    for result in results.into_inner() {
        sent.extend(result?);
    }

    let orders = app
        .read(|tx| views::orders::list(tx, &Query::default()))?
        .items;
    let payments = app
        .read(|tx| views::payments::list(tx, &Query::default()))?
        .items;
    let report = json!({ "source": source, "deliveries": deliveries, "orders": orders, "payments": payments, "effects": sent });
    context.out.either(&report, |_| {
        format!(
            "Source {source} ({}), on a throwaway database:{}\n{}{}\nThe right outcome: {}.",
            provider.name(),
            list(&deliveries),
            describe_effects(&sent, simulate.send_effects),
            describe_outcome(&orders, &payments),
            simulate.scenario.right_outcome(&*provider)
        )
    })?;
    ensure!(sent.iter().all(|sent| sent.is_ok), "an effect failed");
    ensure!(
        !payments.is_empty() || simulate.scenario != Scenario::LostWebhook,
        "the payment was missed, as the source is not polled; give it an api_key"
    );
    Ok(())
}

/// As a backend would. A one-off payment that only names a subscription's order is held.
fn list_on_order(app: &App, order: Option<String>, payment: String) -> context::Result<()> {
    let Some(order) = order else {
        return Ok(());
    };
    app.write(move |tx| register::list_payments(tx, &find::order(tx, &order)?, &[payment]))
}

/// Does what the server's worker would, and returns what its effects sent or would send.
fn run_due_work(simulate: &Simulate, app: &App, source: &str) -> context::Result<Vec<Sent>> {
    let source = app.shop.source(source)?;
    if simulate.scenario == Scenario::LostWebhook && source.config.poll.is_some() {
        poll(app, source, PollScope::Routine, &|_| {})?;
    }
    lookups::run_due(app, source)?;
    alerts::raise(app)?;
    let mut sent = Vec::new();
    delivery::run_due(app, |job| {
        let finished = if simulate.send_effects {
            delivery::perform(app, job)
        } else {
            let preview = delivery::preview(app, &job);
            job.finish(preview)
        };
        let outcome = finished.outcome.clone().unwrap_or(Ok(String::new()));
        sent.push(Sent {
            effect: finished.job.intent.lane.clone(),
            trigger: finished.job.intent.trigger_name(),
            is_ok: outcome.is_ok(),
            text: outcome.unwrap_or_else(|failure| failure.message),
        });
        finished
    })?;
    Ok(sent)
}

fn describe_effects(sent: &[Sent], were_sent: bool) -> String {
    if sent.is_empty() {
        return "\nNo effect runs.\n".to_owned();
    }
    let mut text = String::new();
    for sent in sent {
        let verb = match (sent.is_ok, were_sent) {
            (false, _) => "FAILED",
            (true, true) => "was sent",
            (true, false) => "would send",
        };
        let indented = sent.text.trim_end().replace('\n', "\n    ");
        text += &format!(
            "\nEffect {} on {} {verb}:\n    {indented}\n",
            sent.effect, sent.trigger
        );
    }
    text
}

fn describe_outcome(orders: &[OrderView], payments: &[PaymentView]) -> String {
    let mut text = String::new();
    for order in orders {
        text += &format!("\nOrder {} is {}.", order.id, order.state);
    }
    for payment in payments {
        if let (Some(review), Some(note)) = (payment.brief.review, &payment.note) {
            text += &format!("\nIts payment is held as {review}: {note}");
        }
    }
    text
}
