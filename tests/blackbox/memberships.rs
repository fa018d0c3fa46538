//! Calls whose method and address depend on the order, as in the manual's examples.

use crate::{
    harness::*,
    subscriptions::{plan, subscribe},
};

/// The manual's effect, aimed at the stand-in.
fn member_shop(effect: &str, origin: &str) -> Shop {
    let shop = Shop::new()
        .with("effects.ship = '-'\nproducts.pro = { name = 'Pro', stripe_price = 'pro' }\nproducts.team = { name = 'Team', stripe_price = 'team' }");
    let sample = project::sample("docs/subscriptions.md", &format!("effects.{effect}"))
        .replace(origin, &shop.receiver.url());
    shop.with(&sample)
        .with(&format!("effects.{effect}.headers.Authorization = 'token'"))
        .start()
}

fn join_and_leave(shop: &Shop, field: &str, answer: &str) -> String {
    let (id, events) = shop.stripe.subscribe(&plan("pro"), false);
    let first = shop.stripe.payments_of(&id).remove(0);
    shop.stripe
        .records()
        .purchases
        .get_mut(&first)
        .unwrap()
        .session["custom_fields"] =
        json!([{ "key": field, "type": "text", "text": { "value": answer } }]);
    shop.announce_all(STRIPE, &events);
    shop.announce(STRIPE, &shop.stripe.cycle(&id, Cycle::Cancel)[0]);
    id
}

fn calls(shop: &Shop) -> Vec<String> {
    shop.receiver
        .calls()
        .iter()
        .map(|call| format!("{} {}{} {}", call.method, call.path, call.query, call.body))
        .collect()
}

#[test]
fn a_github_collaborator_is_added_and_removed_and_a_buyers_text_stays_one_segment() {
    let shop = member_shop("github", "https://api.github.com");
    join_and_leave(&shop, "github", "../zoë?x=1#@evil");
    let path = "/repos/me/app/collaborators/..%2Fzo%C3%AB%3Fx%3D1%23%40evil";
    assert_eq!(
        calls(&shop),
        [
            format!("PUT {path} {{\"permission\": \"pull\"}}"),
            format!("DELETE {path} ")
        ]
    );
}

#[test]
fn a_discord_role_is_added_and_removed() {
    let shop = member_shop("discord", "https://discord.com");
    join_and_leave(&shop, "discord", "80351110224678912");
    let path = "/api/v10/guilds/SERVER_ID/members/80351110224678912/roles/ROLE_ID";
    assert_eq!(
        calls(&shop),
        [format!("PUT {path} "), format!("DELETE {path} ")]
    );
}

#[test]
fn a_missing_or_climbing_value_holds_the_call_for_the_owner() {
    for (field, answer) in [("other", "zoe"), ("github", "..")] {
        let shop = member_shop("github", "https://api.github.com");
        let id = join_and_leave(&shop, field, answer);
        assert_has(&shop.intent(&id, "github")["error"], "missing or unusable");
        assert_eq!(
            (
                shop.list("intents?state=failed").len(),
                shop.receiver.count()
            ),
            (2, 0)
        );
    }
}

#[test]
fn a_call_with_no_body_whose_reply_is_lost_is_in_doubt() {
    let shop = Shop::new().with("effects.ship.method = 'DELETE'").start();
    shop.receiver.answer_with([Response::cut()]);
    shop.buy(STRIPE, "O42");
    assert_eq!(
        (&shop.intent("O42", "ship")["state"], shop.receiver.count()),
        (&json!("unknown"), 1)
    );
}

#[test]
fn no_template_can_choose_the_host() {
    for url in [
        "http://{{ order.id }}/",
        "http://127.0.0.1{{ order.id }}",
        "http://127.0.0.1:1{% if order %}/{% endif %}",
    ] {
        assert_has(
            Shop::new()
                .with(&format!("effects.ship.url = '{url}'"))
                .cli("status")
                .failed(),
            "no buyer chooses the host",
        );
    }
}

#[test]
fn the_owner_is_told_if_a_member_who_is_removed_has_a_second_order() {
    let shop = member_shop("github", "https://api.github.com");
    join_and_leave(&shop, "github", "zoe");
    assert_has(shop.cli("status").ok(), "Nothing needs you");

    let kept = subscribe(&shop, STRIPE, &plan("team"), false);
    join_and_leave(&shop, "github", "zoe");
    assert_has(
        shop.get("/api/attention"),
        &format!("the same buyer still has order \\\"{kept}"),
    );
}

#[test]
fn the_end_of_a_pass_does_not_reach_the_effect_of_what_was_bought_with_it_for_good() {
    for (product, calls) in [("app", "paid"), ("pass", "paid ended")] {
        let shop = Shop::new()
            .with("products.pass = { name = 'Pass', price = '5.00 USD', term = '1s' }")
            .with("effects.ship.on = ['order.paid', 'order.ended']")
            .with(&format!("effects.ship.products = ['{product}']"))
            .start();
        let items = json!([{ "product": "app" }, { "product": "pass" }]);
        let order = json!({ "amount": "30", "currency": "USD", "items": items });
        shop.call("PUT", "/api/orders/O42", order);
        shop.pay(STRIPE, &sale("30.00 USD").for_order("O42"));
        shop.settle();
        assert_eq!(heard(&shop), calls);
    }
}

#[test]
fn an_effect_that_waits_only_for_the_end_is_reported_when_a_refund_takes_its_place() {
    let shop = Shop::new()
        .with(crate::subscriptions::PLANS)
        .with("effects.ship.on = ['order.paid', 'order.ended']")
        .start();
    let id = subscribe(&shop, STRIPE, &plan("pro"), false);
    shop.tell(STRIPE, &shop.stripe.payments_of(&id)[0], refund("50"));
    assert_has(shop.cli("status").out, "listens only for order.ended");
}

#[test]
fn a_removal_that_goes_out_late_is_reported_if_its_buyer_has_joined_again() {
    let shop = member_shop("github", "https://api.github.com");
    shop.cli("pause").ok();
    join_and_leave(&shop, "github", "zoe");
    subscribe(&shop, STRIPE, &plan("pro"), false);
    assert_lacks(shop.cli("status").out, "the same buyer");
    shop.cli("resume").ok();
    until("the owner is told", || {
        shop.cli("status").out.contains("the same buyer")
    });
}

#[test]
fn a_notice_of_a_second_order_stays_dismissed_when_its_removal_goes_out() {
    let shop = member_shop("github", "https://api.github.com");
    subscribe(&shop, STRIPE, &plan("team"), false);
    shop.cli("pause").ok();
    join_and_leave(&shop, "github", "zoe");
    let notice = shop.get("/api/attention")["notices"][0].clone();
    assert_has(&notice, "the same buyer");
    shop.post(&format!(
        "/api/notices/{}/dismiss",
        notice["id"].as_str().unwrap()
    ));
    shop.cli("resume").ok();
    shop.settle();
    assert_has(calls(&shop).join("\n"), "DELETE");
    assert_lacks(shop.cli("status").out, "the same buyer");
}

#[test]
fn a_pass_that_has_ended_does_not_stop_word_that_what_was_bought_for_good_is_back() {
    let shop = Shop::new()
        .with("products.pass = { name = 'Pass', price = '5.00 USD', term = '1s' }")
        .with("effects.ship.on = ['order.paid', 'order.revoked', 'order.restored', 'order.ended']")
        .with("effects.ship.products = ['app']")
        .start();
    let items = json!([{ "product": "app" }, { "product": "pass" }]);
    let order = json!({ "amount": "30", "currency": "USD", "items": items });
    shop.call("PUT", "/api/orders/O42", order);
    let first = shop.pay(STRIPE, &sale("30.00 USD").for_order("O42"));
    shop.tell(STRIPE, &first, refund("30"));
    let second = shop.pay(STRIPE, &sale("30.00 USD").for_order("O42"));
    shop.receiver.answer_with([Response::status(400)]);
    shop.cli(&format!("payments accept {second}")).ok();
    until("the pass has ended", || {
        shop.order("O42")["access"] == "ended"
    });
    shop.settle();

    let failed = shop.list("intents?state=failed").remove(0);
    assert_has(&failed["actions"], "retry");
    assert_eq!(shop.act_on(&failed, "retry").status, 200);
    shop.settle();
    assert_eq!(heard(&shop), "paid revoked restored restored");
}
