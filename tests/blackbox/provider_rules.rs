//! Keeping to what each provider allows, sends and risks.

use paidonce::{domain::time::DAY, providers::Registry};

use crate::harness::*;

#[test]
fn stripes_default_polling_fits_half_of_its_smallest_allowance_of_reads() {
    let gap = Registry::default()
        .find("stripe")
        .unwrap()
        .default_poll()
        .unwrap();
    assert!(30 * DAY / gap <= 5_000);
}

#[test]
fn a_claim_link_uses_the_address_that_buyers_reach() {
    let shop = Shop::new()
        .with("sources.btcpay.browser_url = 'https://btcpay.example.com/'")
        .start();
    let invoice = shop.buy(BTCPAY, "O42");
    shop.cli(&format!("payments refund {invoice}")).ok();
    shop.settle();
    assert_has(
        &shop.payment(&invoice)["refunds"][0]["claim_url"],
        "https://btcpay.example.com/pull-payments/",
    );
}

#[test]
fn btcpays_own_fields_are_not_the_buyers_answers() {
    let shop = Shop::started();
    let invoice = shop.btcpay.open(&sale("25.00 USD"));
    shop.btcpay.records().invoices[&invoice]["metadata"] = json!({
        "itemCode": "app", "size": "M", "invoice_amount": "25", "invoice_currency": "USD", "taxOnTip": 0, "comment": "a difficult man",
    });
    shop.tell(BTCPAY, &invoice, Step::Settle);
    assert_eq!(
        shop.order(&invoice)["buyer"]["answers"],
        json!({ "size": "M" })
    );
}

#[test]
fn doctor_demands_only_the_events_that_this_btcpay_has() {
    let shop = Shop::new().with("public_url = 'https://pay.example.com'\nsources.stripe = '-'");
    shop.cli("connect btcpay").ok();
    let events = [
        "InvoiceCreated",
        "InvoiceReceivedPayment",
        "InvoicePaymentSettled",
        "InvoiceProcessing",
        "InvoiceSettled",
        "InvoiceExpired",
        "InvoiceInvalid",
        "InvoiceExpiredPaidPartial",
        "InvoicePaidAfterExpiration",
        "PayoutCreated",
        "PayoutApproved",
        "PayoutUpdated",
    ];
    shop.btcpay.records().webhooks[0]["authorizedEvents"] =
        json!({ "everything": false, "specificEvents": events });
    assert_has(shop.cli("doctor").failed(), "leaves out events");
    shop.btcpay.records().version = "2.3.9";
    assert_has(shop.cli("doctor").ok(), "is in order");
}

#[test]
fn doctor_says_what_a_btcpay_key_risks_and_checks_each_stripe_permission() {
    let shop = Shop::new();
    assert_has(shop.cli("doctor").ok(), "whoever steals it could claim");
    shop.btcpay
        .records()
        .permissions
        .push("canmanagepullpayments");
    assert_has(shop.cli("doctor").ok(), "can approve payouts");

    shop.stripe.api().intercept(|request, usual| {
        if request.path == "/v1/events" {
            usual()
        } else {
            Response::status(403)
        }
    });
    let said = shop.cli("doctor").failed();
    for permission in [
        "Checkout Sessions",
        "PaymentIntents",
        "Charges and Refunds",
        "Disputes",
        "Invoices",
    ] {
        assert_has(&said, &format!("cannot read {permission}"));
    }
}
