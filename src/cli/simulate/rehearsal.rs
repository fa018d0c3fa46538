//! A scenario played against the user's own configuration, on a throwaway database.

use std::{cell::RefCell, path::Path, sync::Arc};

use anyhow::{Context as _, Result, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::{ORDER, Simulate, list};
use crate::{
    cli::{Context, output::print},
    config::{Config, Network, Secret, Source, SourceKind},
    domain::{
        catalogue::KeySupply,
        money::{Money, usual_decimals},
        states::ProviderKind,
    },
    sandbox::{
        self, API_KEY, SECRET, Sale, StandIn,
        scenario::{Scenario, Stage},
    },
    service::{Clock, NewItem, NewOrder, Options, PollScope, Query, Service},
    web::{Ports, Web},
    worker::run_due_intents,
};

#[derive(Serialize)]
struct Sent {
    effect: String,
    trigger: String,
    is_ok: bool,
    text: String,
}

impl Simulate {
    pub(super) fn rehearse(&self, context: &Context) -> Result<()> {
        let dir = tempfile::tempdir()?;
        let (mut config, source, provider) = self.throwaway_config(context, dir.path())?;
        let ports = Ports::bind(&mut config.listen, &mut config.admin_listen)?;
        let url = format!("http://{}/webhooks/{source}", config.listen);
        let service = Arc::new(Service::open(config, Options { is_test: true, ..Options::default() })?);
        let web = Web::start(Arc::clone(&service), ports)?;
        let sale = self.prepare_sale(&service, provider.kind())?;

        let (sent, trouble) = (RefCell::new(Vec::new()), RefCell::new(Ok(())));
        let work = || {
            if self.scenario == Scenario::LostWebhook && service.config().sources[&source].poll.is_some() {
                service.poll(&source, PollScope::Routine, &|_| {})?;
            }
            service.look_up_due(&source)?;
            service.raise_alerts()?;
            run_due_intents(&service, |job| {
                let (effect, trigger, preview) =
                    (job.effect().to_owned(), job.trigger().to_string(), service.preview_job(&job));
                let finished = if self.send_effects { service.perform(job) } else { job.finish(Some(preview)) };
                let outcome = finished.outcome.clone().unwrap_or(Ok(String::new()));
                sent.borrow_mut().push(Sent {
                    effect,
                    trigger,
                    is_ok: outcome.is_ok(),
                    text: outcome.unwrap_or_else(|failure| failure.message),
                });
                finished
            })
        };
        let pause = || work().unwrap_or_else(|error| *trouble.borrow_mut() = Err(error));
        let (_, deliveries) =
            self.scenario.play(&Stage { provider: &*provider, url: &url, secret: SECRET, pause: &pause }, &sale);
        web.stop();
        trouble.into_inner()?;

        let (orders, payments, sent) =
            (service.orders(&Query::default())?.items, service.payments(&Query::default())?.items, sent.into_inner());
        let report = json!({ "source": source, "deliveries": deliveries, "orders": orders, "payments": payments, "effects": sent });
        context.out.either(&report, |_| {
            let mut text =
                format!("Source {source} ({}), on a throwaway database:{}\n", provider.kind(), list(&deliveries));
            for sent in &sent {
                let verb = if !sent.is_ok {
                    "FAILED"
                } else if self.send_effects {
                    "was sent"
                } else {
                    "would send"
                };
                text += &format!(
                    "\nEffect {} on {} {verb}:\n    {}\n",
                    sent.effect,
                    sent.trigger,
                    sent.text.trim_end().replace('\n', "\n    ")
                );
            }
            text += if sent.is_empty() { "\nNo effect runs.\n" } else { "" };
            text.extend(orders.iter().map(|order| format!("\nOrder {} is {}.", order.id, order.state)));
            text.extend(payments.iter().filter_map(|payment| {
                Some(format!("\nIts payment is held as {}: {}", payment.brief.review?, payment.note.as_ref()?))
            }));
            text + &format!("\nThe right outcome: {}.", self.scenario.right_outcome(provider.kind()))
        })?;
        ensure!(sent.iter().all(|sent| sent.is_ok), "an effect failed");
        ensure!(
            !payments.is_empty() || self.scenario != Scenario::LostWebhook,
            "the payment was missed, as the source is not polled; give it an api_key"
        );
        Ok(())
    }

    /// The user's configuration with one source, which now points at a stand-in, and nothing else that is real.
    fn throwaway_config(&self, context: &Context, dir: &Path) -> Result<(Config, String, Box<dyn StandIn>)> {
        let bare =
            |source: &str| Config::parse(&context.config, &format!("admin_token = \"{SECRET}-admin\"\n{source}"));
        let mut config = if context.config.exists() {
            context.load()?
        } else {
            if !context.out.is_json {
                print(&format!("There is no {}, so a sample effect stands in for yours.", context.config.display()))?;
            }
            ensure!(!self.send_effects, "there are no effects of yours to send");
            bare(
                "[effects.sample]\non = [\"order.paid\", \"order.revoked\", \"payment.needs_review\"]\ntype = \"http\"\nurl = \"http://127.0.0.1:9000\"",
            )?
        };
        let is_chosen = |source: &&Source| {
            self.source.as_ref().is_none_or(|name| source.name == *name)
                && self.provider.is_none_or(|kind| source.provider() == kind)
        };
        let chosen = config.sources.values().find(is_chosen).cloned();
        if let (None, Some(name)) = (&chosen, &self.source) {
            bail!("there is no source {name}");
        }
        let clock = Clock::default();
        let provider: Box<dyn StandIn> = match chosen.as_ref().map(|source| &source.kind) {
            Some(SourceKind::Btcpay { store_id }) => Box::new(sandbox::btcpay::Btcpay::start(&clock, store_id, 0)?),
            Some(SourceKind::Stripe(settings)) => {
                let account = json!({ "livemode": settings.live, "account": settings.account, "metadata": settings.only_metadata });
                Box::new(sandbox::stripe::Stripe::start(&clock, account, 0)?)
            }
            None => sandbox::start(self.provider.unwrap_or(ProviderKind::Btcpay), &clock, 0)?,
        };
        let made_up = bare(&format!("[sources.sample]\n{}", provider.source_lines()))?.sources.into_values().next();
        let source = chosen.or(made_up).context("there is no source")?;
        let source = Source {
            url: provider.url(),
            api_key: source.api_key.as_ref().map(|_| Secret::new(API_KEY)),
            secrets: vec![Secret::new(SECRET)],
            network: Network::default(),
            since: None,
            ..source
        };
        let name = source.name.clone();
        config.sources = [(name.clone(), source)].into();
        (config.database, config.backup, config.review_delay) = (dir.join("simulation.db"), None, 0);
        (config.listen, config.admin_listen) = (([127, 0, 0, 1], 0).into(), ([127, 0, 0, 1], 0).into());
        Ok((config, name, provider))
    }

    /// A sale from the catalogue where the provider can make one, and otherwise a registered order.
    fn prepare_sale(&self, service: &Service, kind: ProviderKind) -> Result<Sale> {
        let config = service.config();
        let product = match &self.product {
            Some(id) => Some(config.catalogue.get(id).with_context(|| format!("there is no product {id}"))?),
            None => config.catalogue.products().next(),
        };
        let is_payable = |price: &&Money| kind == ProviderKind::Btcpay || usual_decimals(&price.currency).is_some();
        let price = product.and_then(|product| product.prices.iter().find(is_payable).cloned());
        let email = self
            .to
            .clone()
            .or(config.smtp.as_ref().map(|smtp| smtp.from.email.to_string()))
            .or(Some("buyer@example.com".to_owned()));
        let sale = Sale {
            email,
            name: Some("Test Buyer".to_owned()),
            ..Sale::of(price.clone().unwrap_or(Money::new(25.into(), "USD")))
        };
        if let Some(product) = product {
            (product.keys == Some(KeySupply::Pool))
                .then(|| service.import_keys(&product.id, vec!["TEST-KEY-NOT-FROM-YOUR-POOL".to_owned()]))
                .transpose()?;
            product.track_stock.then(|| service.set_stock(&product.id, 1)).transpose()?;
            let reads_lines = config.sources.values().all(|source| source.api_key.is_some());
            match (kind, &product.stripe_link, &product.stripe_price) {
                (ProviderKind::Btcpay, ..) => return Ok(sale.with_item(&product.btcpay_item, 1)),
                (_, link, stripe_price)
                    if price.is_some() && (link.is_some() || (stripe_price.is_some() && reads_lines)) =>
                {
                    return Ok(Sale {
                        link: link.clone(),
                        ..sale.with_item(stripe_price.as_deref().unwrap_or("price_simulated"), 1)
                    });
                }
                _ => {}
            }
        }
        let items =
            product.map(|product| NewItem { product: product.id.clone(), quantity: None }).into_iter().collect();
        service
            .register_order(
                ORDER,
                NewOrder {
                    amount: sale.price.amount_text(),
                    currency: sale.price.currency.clone(),
                    items,
                    ..NewOrder::default()
                },
            )?
            .wait()?;
        Ok(sale.for_order(ORDER))
    }
}
