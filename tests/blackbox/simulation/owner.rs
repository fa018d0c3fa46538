//! The owner's moves.

use std::cell::RefCell;

use paidonce::{
    app::{
        goods::keys,
        intents,
        payments::{refunds, review},
        restore::{self, pools},
    },
    domain::{intent::transition::IntentAction, payment::PaymentState, restore::AfterRestore},
    views::{self, lists::Query},
};

use super::{model::Model, world::World};

pub struct Owner<'a> {
    pub world: &'a World,
    pub model: &'a RefCell<Model>,
}

fn in_state(state: &str) -> Query {
    Query {
        state: Some(state.to_owned()),
        ..Query::default()
    }
}

impl Owner<'_> {
    pub fn act(&self, product: &str) {
        let held = self
            .world
            .app()
            .read(|tx| views::payments::list(tx, &in_state("review")))
            .unwrap()
            .items;
        // A subscription's payment is held only for a moment, or in doubt.
        let held: Vec<String> = held
            .into_iter()
            .map(|payment| payment.brief.id)
            .filter(|id| self.model.borrow().knows(id))
            .collect();
        let (choice, held) = (self.world.below(7), self.world.pick(&held));
        self.world
            .note(format!("the owner does {choice}, with {held:?} held"));
        match (choice, held) {
            (0, Some(id)) => self.accept(id),
            (1, Some(id)) => self.dismiss(id),
            (2, _) => self.add_keys(product, 1),
            (3, _) => self.refund(),
            (4, _) => self.say_nothing_was_lost(),
            _ => self.settle_intents(),
        }
    }

    /// Each copy that is put back is answered for at once, so any other doubt is of a mere gap.
    /// Only a later revocation can still be one that the lost database had sent.
    pub fn say_nothing_was_lost(&self) {
        if self.model.borrow().has_put_a_copy_back {
            self.settle_intents();
        }
        if self.world.app().read(views::stats::get).unwrap().in_doubt {
            self.world
                .app()
                .write(|tx| restore::resume(tx, Some(AfterRestore::DeliverAgain)))
                .unwrap();
        }
        // That answer leaves out what a copy has put in doubt.
        if self.model.borrow().has_put_a_copy_back {
            self.resolve_exceptions();
            // Settling one can settle another of the same order.
            for _ in self.held_after_restore() {
                if let Some(id) = self
                    .held_after_restore()
                    .pop()
                    .map(|payment| payment.brief.id)
                {
                    self.world
                        .app()
                        .write(move |tx| {
                            restore::count_payment_as_delivered(tx, &id, Default::default())
                        })
                        .unwrap();
                }
            }
        }
        for product in self.world.pools().map(|product| product.id.clone()) {
            self.world
                .app()
                .write(move |tx| pools::confirm_pool(tx, &product, &[]).map(drop))
                .unwrap();
        }
    }

    fn held_after_restore(&self) -> Vec<views::payments::PaymentView> {
        let in_doubt = Query {
            review: Some("after_restore".into()),
            ..Query::default()
        };
        let app = self.world.app();
        app.read(|tx| views::payments::list(tx, &in_doubt))
            .unwrap()
            .items
    }

    /// Before answering that all was delivered, the owner settles what was not.
    pub fn resolve_exceptions(&self) {
        for payment in self.held_after_restore() {
            // Settling one can settle another of the same order.
            let still_held = self.held_after_restore();
            if still_held
                .iter()
                .all(|held| held.brief.id != payment.brief.id)
            {
                continue;
            }
            let order = payment.order.unwrap();
            let (was_shipped, has_access) = (
                self.model.borrow().has_happened("ship", &order),
                self.model.borrow().has_access(&order),
            );
            self.world.note(format!(
                "{order} was shipped: {was_shipped}, and has access: {has_access}"
            ));
            match (was_shipped, has_access) {
                (false, _) if payment.brief.state == PaymentState::Reversed => {
                    self.dismiss(payment.brief.id)
                }
                (false, _) if self.world.has_no_seat_for(&order) => self.dismiss(payment.brief.id),
                (false, _) => self.accept(payment.brief.id),
                (true, _) if !self.model.borrow().knows(&payment.brief.id) => {}
                (true, false) => self.dismiss(payment.brief.id),
                (true, true) => {}
            }
        }
        self.settle_intents();
    }

    fn accept(&self, id: String) {
        if let Ok(accepted) = self
            .world
            .app()
            .write(move |tx| review::accept(tx, &id, None))
            && self.model.borrow().knows(&accepted.id)
        {
            self.model.borrow_mut().payment(&accepted.id).is_accepted = true;
        }
    }

    fn dismiss(&self, id: String) {
        let dismissed = self
            .world
            .app()
            .write(move |tx| review::dismiss(tx, &id))
            .unwrap();
        if self.model.borrow().knows(&dismissed.id) {
            self.model.borrow_mut().payment(&dismissed.id).was_dismissed = true;
        }
    }

    pub fn add_keys(&self, product: &str, count: usize) {
        let mut model = self.model.borrow_mut();
        let keys: Vec<String> = (0..count)
            .map(|number| format!("KEY-{}", model.keys_made + number))
            .collect();
        model.keys_made += count;
        let product = product.to_owned();
        self.world
            .app()
            .write(move |tx| keys::add_to_pool(tx, &product, &keys))
            .unwrap();
    }

    fn refund(&self) {
        let mut model = self.model.borrow_mut();
        let which = self.world.below(model.payments.len().max(1));
        let Some(payment) = model
            .payments
            .get_mut(which)
            .filter(|payment| payment.refunded_at_provider == 0)
        else {
            return;
        };
        let key = ["first", "second"][self.world.below(2)];
        let amount = [None, Some("2")][self.world.below(2)];
        let id = payment.id.clone();
        if self
            .world
            .app()
            .write(move |tx| refunds::request(tx, &id, key, amount))
            .is_ok()
        {
            self.world.note(format!(
                "asked to refund {amount:?} of {} as {key}",
                payment.id
            ));
            payment.refund_keys.insert(key.to_owned());
        }
    }

    /// The owner looks at the other end, and tells the truth.
    pub fn settle_intents(&self) {
        let app = self.world.app();
        let listed = |state| {
            app.read(|tx| views::intents::list(tx, &in_state(state)))
                .unwrap()
                .items
        };
        for intent in listed("failed").into_iter().chain(listed("unknown")) {
            let has_happened = self
                .model
                .borrow()
                .keys_seen
                .contains(&intent.idempotency_key);
            let act = |action| {
                let (id, attempts) = (intent.id.clone(), intent.attempts);
                app.write(move |tx| intents::owner::act(tx, &id, action, Some(attempts)))
            };
            act(if has_happened {
                IntentAction::Done
            } else {
                IntentAction::Retry
            })
            .unwrap();
        }
    }
}
