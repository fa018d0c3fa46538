//! A poll of BTCPay stays small however long the history, and still finds everything in the end.

use paidonce::{
    app::inbox::polling::{self, PollScope},
    context::App,
    views,
};

use crate::harness::*;

struct Store {
    shop: Shop,
    app: App,
}

impl Store {
    /// With so many unpaid invoices from long ago, newest first.
    fn with_history(invoices: i64) -> (Self, Vec<String>) {
        let shop = Shop::new().with("sources.btcpay.since = 2020-01-01");
        let mut ids = Vec::new();
        for age in 0..invoices {
            let id = shop.btcpay.open(&app("25.00 USD", 1));
            let invoice = &mut shop.btcpay.records().invoices[&id];
            invoice["createdTime"] = json!(now() - 86_400 - 600 * age);
            invoice["monitoringExpiration"] = json!(now() - 60);
            ids.push(id);
        }
        let app = shop.open_in_process();
        (Self { shop, app }, ids)
    }

    /// Returns how many requests it made.
    fn poll(&self, scope: PollScope) -> usize {
        self.shop.btcpay.trouble().requests.clear();
        polling::poll(
            &self.app,
            self.app.shop.source(BTCPAY).unwrap(),
            scope,
            &|_| {},
        )
        .unwrap();
        self.shop.btcpay.trouble().requests.len()
    }

    fn orders(&self, state: &str) -> Value {
        json!(self.app.read(views::stats::get).unwrap())["orders"][state].clone()
    }
}

#[test]
fn a_sweep_goes_a_stretch_at_a_time_and_reaches_the_oldest_invoice() {
    let (store, ids) = Store::with_history(1400);
    store.poll(PollScope::AtStart);
    for id in [&ids[0], &ids[498], &ids[499], &ids[500], &ids[1399]] {
        store.shop.btcpay.step(id, Step::Settle);
    }
    assert_eq!(store.poll(PollScope::Routine), 2);

    assert!(store.poll(PollScope::AtStart) < 10);
    assert_ne!(store.orders("paid"), 5);
    // A restart does not set it back.
    for scope in [PollScope::AtStart, PollScope::Routine] {
        assert!(store.poll(scope) < 10);
    }
    assert_eq!(store.orders("paid"), 5);
}

#[test]
fn unclaimed_refunds_are_looked_at_in_turn() {
    let (store, ids) = Store::with_history(40);
    let btcpay = &store.shop.btcpay;
    let mut refunds = Vec::new();
    for id in &ids {
        btcpay.step(id, Step::Settle);
    }
    store.poll(PollScope::AtStart);
    for id in &ids {
        refunds.push(btcpay.records().offer(&format!("Refund {id}"), "25", "USD"));
    }
    store.poll(PollScope::Routine);
    assert!(store.poll(PollScope::Routine) < 20);

    for refund in &refunds {
        btcpay.records().pay_out(refund);
    }
    for _ in 0..8 {
        store.poll(PollScope::Routine);
    }
    assert_eq!(store.orders("revoked"), 40);
}
