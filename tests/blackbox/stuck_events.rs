//! Events that wait for their provider, and what the owner can do about them.

use crate::harness::*;

#[test]
fn a_double_clicked_event_retry_fulfils_once() {
    for kind in [BTCPAY, STRIPE] {
        let shop = Shop::started();
        let payment = shop.provider(kind).open(&app("25.00 USD", 1));
        shop.provider(kind).trouble().outage = Some(404);
        shop.tell(kind, &payment, Step::Settle);
        let id = shop.list("events")[0]["id"].as_str().unwrap().to_owned();
        until("its attempts are used up", || {
            shop.post(&format!("/api/events/{id}/retry")).status == 200 && {
                shop.settle();
                shop.list("events")[0]["state"] == "failed"
            }
        });
        assert_has(&shop.list("events")[0]["error"], "404");

        shop.provider(kind).trouble().outage = None;
        assert_eq!(
            [(); 2].map(|()| shop.post(&format!("/api/events/{id}/retry")).status),
            [200; 2]
        );
        shop.assert_once(&payment);
    }
}

#[test]
fn an_event_whose_invoice_never_comes_can_be_dismissed_and_brought_back() {
    let shop = Shop::started();
    let invoice = shop.checkout(BTCPAY, "O42");
    let event = shop.btcpay.step(&invoice, Step::Settle);
    let record = shop
        .btcpay
        .records()
        .invoices
        .shift_remove(&invoice)
        .unwrap();
    shop.announce(BTCPAY, &event);
    assert_eq!(shop.stats()["notices"], 1);

    assert_has(shop.cli("events dismiss 1").ok(), "now ignored");
    assert_eq!(
        (
            shop.post("/api/events/1/dismiss").status,
            &shop.stats()["notices"]
        ),
        (200, &json!(0))
    );

    shop.btcpay.records().invoices.insert(invoice, record);
    shop.cli("events retry 1").ok();
    until("it is decided", || {
        shop.stats()["event_states"]["done"] == 1
    });
    shop.assert_once("O42");
    assert_eq!(shop.post("/api/events/1/dismiss").status, 409);
}

#[test]
fn an_event_dismissed_during_a_lookup_that_then_fails_raises_no_notice() {
    let shop = Shop::new();
    let (answers, script) = crossbeam_channel::unbounded();
    let (asked, lookups) = crossbeam_channel::unbounded();
    let api = paidonce::sandbox::wire::Server::http(0, move |_| {
        let _ = asked.send(());
        script.recv().unwrap_or_else(|_| Response::cut())
    })
    .unwrap();
    let shop = shop
        .with(&format!("sources.btcpay.url = '{}'", api.url()))
        .start();
    let invoice = shop.checkout(BTCPAY, "O42");
    shop.send(BTCPAY, &shop.btcpay.step(&invoice, Step::Settle));
    until("the lookup has begun", || lookups.len() == 1);
    shop.cli("events dismiss 1").ok();
    answers.send(Response::status(502)).unwrap();

    // Lookups of one invoice never overlap, so the next begins only once that failure is recorded.
    shop.send(BTCPAY, &shop.btcpay.step(&invoice, Step::Echo));
    until("the next has begun", || lookups.len() == 2);
    assert_eq!(shop.stats()["notices"], 0);
}
