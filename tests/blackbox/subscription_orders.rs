//! Which order a subscription pays, and which payment an order for one goes by.

use crate::{
    harness::*,
    subscriptions::{PLANS, cycle, plan, subscribe},
};

fn shop_with_order(config: &str) -> Shop {
    let shop = Shop::new().with(PLANS).with(config).start();
    register(&shop, &[]);
    shop
}

fn register(shop: &Shop, payments: &[Value]) {
    let items = json!([{ "product": "pro" }]);
    let order = json!({ "amount": "25", "currency": "USD", "items": items, "payments": payments });
    assert!(shop.call("PUT", "/api/orders/O42", order).status < 300);
}

#[test]
fn an_order_that_lists_a_subscriptions_start_is_paid_by_whichever_invoice_is_paid_first() {
    for listed in ["id", "invoice", "subscription"] {
        let shop = shop_with_order("");
        let (id, _) = shop.stripe.subscribe(&plan("pro"), false);
        let session = shop.purchase(&shop.stripe.payments_of(&id)[0]).session;
        register(&shop, &[session[listed].clone()]);
        shop.stripe.records().invoices[0]["status"] = json!("void");
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        assert_eq!(shop.order("O42")["subscription"]["id"], id, "{listed}");
        assert_eq!(heard(&shop), "paid");
    }
}

#[test]
fn a_checkout_for_something_else_does_not_pay_the_order_that_it_names() {
    let shop = shop_with_order("products.app.stripe_price = 'app'");
    for price in ["app", "sticker"] {
        let payment = shop.stripe.open(&sale("25.00 USD").with_item(price, 1));
        let session = with(
            &shop.purchase(&payment).session,
            json!({ "client_reference_id": "O42" }),
        );
        shop.announce(
            STRIPE,
            &shop.stripe_event("checkout.session.completed", session),
        );
        assert_held(&shop, &payment, "claim_conflict", "buys item");
    }
}

#[test]
fn a_trial_does_not_tie_an_order_to_a_subscription_whose_money_has_gone_back() {
    let (shop, sale) = (shop_with_order(""), plan("pro").for_order("O42"));
    let [first, second] = [(); 2].map(|()| {
        let id = subscribe(&shop, STRIPE, &sale, true);
        cycle(&shop, STRIPE, &id, Cycle::Renew);
        id
    });
    shop.tell(STRIPE, &shop.stripe.payments_of(&first)[0], refund("50"));
    cycle(&shop, STRIPE, &first, Cycle::Cancel);
    assert_eq!(shop.order("O42")["subscription"]["id"], second);
    assert!(is_key_valid(&shop, "O42"));
    assert_lacks(heard(&shop), "ended");
}

#[test]
fn a_pass_that_takes_over_from_a_subscription_still_runs_out() {
    let shop = shop_with_order("products.pro.term = '90d'");
    let id = subscribe(&shop, STRIPE, &plan("pro").for_order("O42"), false);
    let before = shop.order("O42")["valid_until"].clone();
    shop.pay(
        STRIPE,
        &sale("25.00 USD").with_item("pro", 1).for_order("O42"),
    );
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    assert!(shop.order("O42")["valid_until"].as_str() > before.as_str());
}

#[test]
fn a_trial_of_a_product_together_with_an_unknown_price_is_held() {
    let shop = Shop::new().with(PLANS).start();
    let (id, events) = shop.stripe.subscribe(&plan("pro"), true);
    let items = json!({ "items": { "data": [{ "price": "pro" }, { "price": "metered" }] } });
    let subscription = with(&shop.stripe.records().subscriptions[&id].object, items);
    shop.stripe.api().intercept(move |request, usual| {
        if request.path.starts_with("/v1/subscriptions/") {
            Response::json(200, &subscription)
        } else {
            usual()
        }
    });
    shop.announce_all(STRIPE, &events);
    assert_eq!(shop.list("payments?review=unmatched").len(), 1);
}

#[test]
fn a_subscription_to_other_goods_does_not_pay_the_order_that_a_backend_named() {
    for (code, seats) in [("team", 1), ("pro", 2)] {
        let shop = shop_with_order("");
        let (id, events) = shop
            .stripe
            .subscribe(&sale("50.00 USD").with_item(code, seats), false);
        shop.stripe.records().subscriptions[&id].object["metadata"] = json!({ "order_id": "O42" });
        shop.announce_all(STRIPE, &events);
        assert_held(
            &shop,
            &shop.stripe.payments_of(&id)[0],
            "claim_conflict",
            "other goods",
        );
        assert_eq!(heard(&shop), "");
    }
}

#[test]
fn what_a_buyer_adds_to_a_backends_checkout_is_reported() {
    let shop = shop_with_order("");
    let payment = shop.stripe.open(&sale("75.00 USD").with_item("pro", 3));
    let session = with(
        &shop.purchase(&payment).session,
        json!({ "client_reference_id": "O42" }),
    );
    shop.announce(
        STRIPE,
        &shop.stripe_event("checkout.session.completed", session),
    );
    assert_eq!(heard(&shop), "paid");
    assert_has(shop.cli("status").out, "also paid for Pro (quantity 2)");
}

#[test]
fn a_checkout_for_more_than_its_order_is_reported_even_if_its_lines_are_unknown() {
    for (price, is_reported) in [("26.00 USD", false), ("75.00 USD", true)] {
        let shop = Shop::started();
        shop.register("O42", "25.00 USD");
        shop.pay(STRIPE, &sale(price).for_order("O42"));
        let status = shop.cli("status").out;
        assert_eq!(status.contains("something worth 50.00 USD"), is_reported);
    }
}

#[test]
fn a_change_of_plan_is_reported_for_an_order_with_no_product() {
    let shop = Shop::new().with(PLANS).start();
    shop.call(
        "PUT",
        "/api/orders/O42",
        json!({ "amount": "50", "currency": "USD" }),
    );
    let id = subscribe(&shop, STRIPE, &plan("own").for_order("O42"), false);
    assert_has(shop.cli("status").ok(), "Nothing needs you");
    cycle(&shop, STRIPE, &id, Cycle::Change("own", 5));
    assert_has(shop.cli("status").out, "holds no product");
}
