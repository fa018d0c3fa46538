//! Buyers who race for a few seats on a buy page.

use paidonce::{
    app::checkouts::buy::{self, Bought},
    sandbox::Created,
    views,
};

use super::world::{PROVIDERS, World};
use crate::harness::*;

pub const SEATS: i64 = 2;

pub struct SeatBuyer {
    kind: ProviderKind,
    pub checkout: Created,
    pub has_paid: bool,
    /// While the checkout was still open.
    was_in_time: bool,
}

impl World {
    pub fn move_a_seat_buyer(&mut self) {
        let (which, now) = (self.below(5), self.clock.now() / 1000);
        let Some(buyer) = self
            .model
            .get_mut()
            .seat_buyers
            .get_mut(which)
            .filter(|buyer| !buyer.has_paid)
        else {
            return self.open_buy_page();
        };
        (buyer.has_paid, buyer.was_in_time) = (true, now < buyer.checkout.expires_at);
        let (kind, payment) = (buyer.kind, buyer.checkout.payment.clone().unwrap());
        self.note(format!("paid {payment} for a seat"));
        let event = self.provider(kind).step(&payment, Step::Settle);
        self.send_unreliably(kind, vec![event]);
    }

    fn open_buy_page(&mut self) {
        let (kind, visitor) = (
            PROVIDERS[self.below(2)],
            self.trace.borrow().len().to_string(),
        );
        let form = json!({ "source": self.source_name(kind), "email": "zoe@example.com", "token": visitor });
        let Ok(Bought::Checkout(url)) = buy::buy(
            self.app(),
            "seat",
            &serde_json::from_value(form).unwrap(),
            &visitor,
        ) else {
            return;
        };
        let checkout = self
            .provider(kind)
            .created()
            .into_iter()
            .find(|created| url.ends_with(&created.id))
            .unwrap();
        self.note(format!("reserved a seat with {}", checkout.id));
        let (now, buyers) = (
            self.clock.now() / 1000,
            &mut self.model.get_mut().seat_buyers,
        );
        buyers.push(SeatBuyer {
            kind,
            checkout,
            has_paid: false,
            was_in_time: false,
        });
        let claims = buyers.iter().filter(|buyer| {
            buyer.was_in_time || (!buyer.has_paid && now < buyer.checkout.expires_at)
        });
        assert!(
            claims.count() as i64 <= SEATS,
            "more seats are paid or payable than there are"
        );
    }

    /// After a copy is put back, the owner counts the tickets that have gone before accepting another.
    pub fn has_no_seat_for(&self, order: &str) -> bool {
        let model = self.model.borrow();
        let orders = || {
            model
                .seat_buyers
                .iter()
                .filter_map(|buyer| buyer.checkout.sale.order.as_deref())
        };
        orders().any(|id| id == order)
            && orders().filter(|id| model.has_happened("ship", id)).count() as i64 >= SEATS
    }

    pub fn judge_seats(&self) {
        let model = self.model.borrow();
        let mut tickets = 0;
        for buyer in model.seat_buyers.iter().filter(|buyer| buyer.has_paid) {
            let (order, payment) = (
                buyer.checkout.sale.order.as_ref().unwrap(),
                buyer.checkout.payment.as_ref().unwrap(),
            );
            let review = self
                .app()
                .read(|tx| views::payments::get(tx, payment))
                .unwrap()
                .payment
                .brief
                .review;
            let has_ticket = model.has_happened("ship", order);
            assert!(
                has_ticket
                    || self.has_no_seat_for(order) && model.has_put_a_copy_back
                    || (review.is_some() && (!buyer.was_in_time || model.has_skipped_a_year)),
                "{payment} got no seat: {review:?}"
            );
            tickets += i64::from(has_ticket);
        }
        assert!(tickets <= SEATS, "{tickets} seats were sold");
    }
}
