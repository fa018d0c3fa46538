//! Events that come twice, at the same moment or in another order.

use crate::harness::*;

for_both_providers!(
    a_repeat_and_a_second_event_fulfil_once,
    sixty_four_copies_then_sixty_four_events_fulfil_once,
    every_order_of_arrival_ends_paid_once
);

fn a_repeat_and_a_second_event_fulfil_once(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.checkout(kind, "O42");
    let [first, second] =
        [Step::Settle, Step::Echo].map(|step| shop.provider(kind).step(&payment, step));

    assert_eq!(
        [&first, &first, &second].map(|event| shop.send(kind, event)),
        ["accepted", "duplicate", "accepted"]
    );

    shop.assert_once("O42");
    assert_eq!(shop.stats()["deliveries"], 3);
    assert_eq!(shop.stats()["events"], 2);
    assert_eq!(shop.list("payments").len(), 1);
}

fn sixty_four_copies_then_sixty_four_events_fulfil_once(kind: ProviderKind) {
    let shop = Shop::started();
    let payment = shop.checkout(kind, "O42");

    let mut answers = shop.send_together(
        kind,
        &vec![shop.provider(kind).step(&payment, Step::Settle); 64],
    );
    answers.sort();
    assert_eq!(answers, [vec!["accepted"], vec!["duplicate"; 63]].concat());
    let others: Vec<Value> = (0..64)
        .map(|_| shop.provider(kind).step(&payment, Step::Echo))
        .collect();
    assert_eq!(shop.send_together(kind, &others), ["accepted"; 64]);

    shop.assert_once("O42");
    assert_eq!(
        (&shop.stats()["deliveries"], &shop.stats()["events"]),
        (&json!(128), &json!(65))
    );
}

fn every_order_of_arrival_ends_paid_once(kind: ProviderKind) {
    for arrival in [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ] {
        let shop = Shop::started();
        let payment = shop.checkout(kind, "O42");
        let events = [Step::Fail, Step::Processing, Step::Settle]
            .map(|step| shop.provider(kind).step(&payment, step));
        arrival
            .iter()
            .for_each(|position| shop.announce(kind, &events[*position]));
        shop.assert_once("O42");
        assert_eq!(shop.payment(&payment)["state"], "settled");
    }
}
