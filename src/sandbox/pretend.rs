//! The pages of `try`: a checkout with pretend buttons at each stand-in, and a front page with the mailbox.

use std::{collections::HashMap, io, sync::Arc};

use minijinja::{Environment, value::Serde};
use parking_lot::Mutex;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{
    Created, Cycle, SECRET, StandIn, Step, deliver,
    receiver::Receiver,
    smtp::Smtp,
    wire::{Request, Response, Server},
};
use crate::{app::checkouts::create, context::App, domain::text::sentence};

const PAGE: &str = include_str!("pretend.html");

/// Everything outside the server.
pub struct Surroundings {
    /// Each with its source's name.
    pub providers: Vec<(String, Box<dyn StandIn>)>,
    pub receiver: Receiver,
    pub smtp: Smtp,
}

struct Site {
    around: Surroundings,
    app: Arc<App>,
    dashboard: String,
    /// Those that are running, by the id of their checkout.
    subscriptions: Mutex<HashMap<String, String>>,
}

/// Serves the front page until the result is dropped.
pub fn serve(around: Surroundings, app: Arc<App>, dashboard: String) -> io::Result<Server> {
    let site = Arc::new(Site {
        around,
        app,
        dashboard,
        subscriptions: Mutex::default(),
    });
    let for_front = Arc::clone(&site);
    let front = Server::http(0, move |request| for_front.front(&request))?;
    for (position, (_, provider)) in site.around.providers.iter().enumerate() {
        let (site, home) = (Arc::downgrade(&site), front.url());
        provider
            .api()
            .intercept(move |request, usual| match site.upgrade() {
                Some(site) if !request.is_for_an_api() => site.checkout(position, request, &home),
                _ => usual(),
            });
    }
    Ok(front)
}

fn render(context: &Value) -> Response {
    let mut environment = Environment::new();
    let page = environment
        .add_template("pretend.html", PAGE)
        .and_then(|()| {
            environment
                .get_template("pretend.html")?
                .render(Serde(context))
        });
    Response::html(&page.unwrap_or_else(|error| error.to_string()))
}

impl Site {
    fn front(&self, request: &Request) -> Response {
        let mut mistake = None;
        if let (Some(order), Some(source), "POST") = (
            request.field::<String>("order"),
            request.field::<String>("source"),
            request.method.as_str(),
        ) {
            match create::for_order(&self.app, order.trim(), &source, None) {
                Ok(url) => return Response::redirect(&url),
                Err(error) => mistake = Some(sentence(&error.to_string())),
            }
        }
        let config = self.app.config();
        let products = config
            .catalogue
            .for_sale
            .values()
            .map(|product| json!({ "name": product.name, "url": config.buy_url(product) }));
        let mut checkouts = Vec::new();
        for (_, provider) in &self.around.providers {
            let link = |created: Created| json!({ "order": created.sale.order, "price": created.sale.price.to_string(), "url": format!("{}/pay/{}", provider.url(), created.id) });
            checkouts.extend(provider.created().into_iter().rev().map(link));
        }
        let calls = self
            .around
            .receiver
            .calls()
            .into_iter()
            .rev()
            .map(|call| json!({ "effect": call.path.trim_matches('/'), "body": call.body }));
        render(&json!({
            "page": if request.path == "/mail" { "mail" } else { "front" },
            "products": Vec::from_iter(products),
            "sources": Vec::from_iter(config.sources.keys()),
            "mail": self.mail(),
            "calls": Vec::from_iter(calls),
            "checkouts": checkouts,
            "dashboard": self.dashboard,
            "mistake": mistake,
        }))
    }

    /// Newest first.
    fn mail(&self) -> Vec<Value> {
        let read = |mail: &super::smtp::Mail| {
            let message = mail_parser::MessageParser::default()
                .parse(&mail.message)
                .unwrap_or_default();
            let text = message.body_text(0).unwrap_or_default();
            json!({ "to": mail.to.join(", "), "subject": message.subject(), "lines": Vec::from_iter(text.lines()), "attachments": message.attachments().len() })
        };
        self.around
            .smtp
            .mailbox()
            .mail
            .iter()
            .rev()
            .map(read)
            .collect()
    }

    fn checkout(&self, position: usize, request: &Request, home: &str) -> Response {
        let (source, provider) = &self.around.providers[position];
        let id = request.path.rsplit('/').next().unwrap_or_default();
        let Some(created) = provider
            .created()
            .into_iter()
            .find(|created| created.id == id)
        else {
            return render(&json!({ "page": "portal", "home": home }));
        };
        if let (Some(button), "POST") = (request.field::<String>("button"), request.method.as_str())
        {
            let events = match &created.payment {
                Some(payment) => press(&**provider, &created, payment, &button),
                None => self.press_for_subscription(&**provider, &created, &button),
            };
            for event in events {
                let _ = deliver(
                    &self.app.config().webhook_url(source),
                    &provider.sign(&event, SECRET),
                );
            }
            return Response::redirect(&created.return_url);
        }
        render(&json!({
            "page": "checkout", "home": home, "source": source, "price": created.sale.price.to_string(), "order": created.sale.order,
            "is_subscription": created.payment.is_none(), "is_paid": provider.is_paid(&created),
            "is_running": self.subscriptions.lock().contains_key(&created.id),
        }))
    }

    fn press_for_subscription(
        &self,
        provider: &dyn StandIn,
        created: &Created,
        button: &str,
    ) -> Vec<Value> {
        let mut running = self.subscriptions.lock();
        match (button, running.get(&created.id).cloned()) {
            ("pay", None) if !provider.is_paid(created) => {
                let (id, events) = provider.subscribe(&created.sale, false);
                running.insert(created.id.clone(), id);
                events
            }
            ("renew", Some(id)) => provider.cycle(&id, Cycle::Renew),
            ("cancel", Some(id)) => {
                running.remove(&created.id);
                provider.cycle(&id, Cycle::Cancel)
            }
            _ => Vec::new(),
        }
    }
}

/// Returns the webhooks that follow. A button that no longer applies does nothing.
fn press(provider: &dyn StandIn, created: &Created, payment: &str, button: &str) -> Vec<Value> {
    let price = created.sale.price.amount;
    match (button, provider.is_paid(created)) {
        ("refund", true) => provider.refund_rest(payment),
        (_, true) | ("refund", _) => Vec::new(),
        ("underpay", _) => vec![provider.underpay(payment, price / Decimal::TWO)],
        ("late", _) => [Step::Fail, Step::Late]
            .map(|step| provider.step(payment, step))
            .to_vec(),
        ("twice", _) => {
            let settled = provider.step(payment, Step::Settle);
            vec![settled.clone(), settled, provider.step(payment, Step::Echo)]
        }
        _ => vec![provider.step(payment, Step::Settle)],
    }
}
