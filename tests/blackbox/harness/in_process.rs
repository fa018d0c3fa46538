//! A shop whose use cases run in this process, so that a test can set its clock.

use paidonce::{
    app::{
        alerts, delivery,
        inbox::{
            lookups,
            polling::{self, PollScope},
        },
        presence, startup,
    },
    context::App,
    domain::time::Millis,
    providers::Registry,
};

use super::*;

pub struct InProcess {
    /// Its stand-ins, folder and configuration. No server runs.
    pub around: Shop,
    pub clock: Clock,
    app: Option<App>,
}

impl InProcess {
    /// Its clock is `skew` ahead of the providers'.
    pub fn new(config: &str, skew: Millis) -> Self {
        let mut shop = Self {
            around: Shop::new().with(config),
            clock: Clock::default(),
            app: None,
        };
        shop.reopen_with(skew, |_| {});
        shop
    }

    pub fn app(&self) -> &App {
        self.app.as_ref().unwrap()
    }

    /// `meanwhile` runs while it is closed.
    pub fn reopen_with(&mut self, skew: Millis, meanwhile: impl FnOnce(&Shop)) {
        if let Some(app) = self.app.take() {
            startup::close(&app).unwrap();
        }
        meanwhile(&self.around);
        self.clock = Clock::default();
        self.clock.advance(skew);
        let (path, config) = (
            self.around.path("paidonce.toml"),
            self.around.config.to_string(),
        );
        self.app = Some(open_in_process(
            &path,
            &config,
            &self.clock,
            &Registry::default(),
        ));
    }

    /// Makes a sale from the catalogue, with no webhook.
    pub fn sell(&self, kind: ProviderKind) -> String {
        let provider = self.around.provider(kind);
        let payment = provider.open(&app("25.00 USD", 1));
        provider.step(&payment, Step::Settle);
        self.poll(kind);
        payment
    }

    pub fn poll(&self, kind: ProviderKind) {
        polling::poll(
            self.app(),
            self.app().shop.source(kind).unwrap(),
            PollScope::Routine,
            &|_| {},
        )
        .unwrap();
        self.work();
    }

    pub fn work(&self) {
        work_in_process(self.app());
    }
}

/// Does what the server's worker would, but for polling and the expiry of checkouts and orders.
pub fn work_in_process(app: &App) {
    presence::beat(app).unwrap();
    app.shop
        .sources
        .iter()
        .for_each(|source| lookups::run_due(app, source).unwrap());
    while paidonce::app::subscriptions::ask::check_due(app).unwrap()
        || paidonce::app::goods::terms::announce_due(app).unwrap()
    {}
    alerts::raise(app).unwrap();
    delivery::run_due(app, |job| delivery::perform(app, job)).unwrap();
}
