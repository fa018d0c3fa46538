//! The moves of time: clocks that are wrong, spells switched off, and copies of the database put back.

use paidonce::{
    app::{
        inbox::polling::PollScope,
        presence,
        restore::{self, pools},
        startup,
    },
    domain::{
        restore::AfterRestore,
        time::{DAY, HOUR, MINUTE, Millis, SECOND},
    },
    views,
};

use super::world::{PROVIDERS, World};
use crate::harness::*;

impl World {
    /// With the server running.
    pub fn pass_time(&self, mut duration: Millis) {
        while duration > 0 {
            let step = duration.min(30 * MINUTE);
            self.pass_time_unseen(step);
            if step >= MINUTE {
                presence::beat(self.app()).unwrap();
            }
            duration -= step;
        }
    }

    fn pass_time_unseen(&self, duration: Millis) {
        self.clock.advance(duration);
        self.our_clock.advance(duration);
    }

    pub fn pick_a_skew(&self) -> Millis {
        [
            0,
            0,
            -10 * MINUTE,
            20 * MINUTE,
            -3 * HOUR,
            2 * HOUR,
            365 * DAY,
        ][self.below(7)]
    }

    pub fn set_our_clock(&self, skew: Millis) {
        self.note(format!("our clock is {skew} ms ahead"));
        self.model.borrow_mut().has_skipped_a_year |= skew > DAY;
        presence::beat(self.app()).unwrap();
        self.our_clock
            .advance(self.clock.now() + skew - self.our_clock.now());
        presence::beat(self.app()).unwrap();
    }

    /// Buyers go on buying.
    pub fn switch_off_for_a_while(&mut self) {
        self.note("switched off".to_owned());
        self.app = None;
        self.trade_unseen();
        self.pass_time_unseen(2 * HOUR);
        self.restart();
    }

    fn trade_unseen(&mut self) {
        self.open_checkout();
        self.move_a_subscriber();
        for _ in 0..4 {
            self.pass_time_unseen(self.below(20_000) as i64);
            self.move_a_payment();
        }
    }

    /// The shop trades on after a copy is made, and delivers everything. Then the copy takes its place.
    pub fn put_a_copy_back(&mut self) {
        let is_snapshot = self.below(2) == 0;
        self.note(format!("made a copy; as a snapshot: {is_snapshot}"));
        self.end_outages();
        for product in self.pools() {
            self.owner().add_keys(&product.id, 12);
        }
        startup::close(self.app()).unwrap();
        self.app = None;
        let folder = self.dir.path().to_owned();
        let [database, marker] = ["paidonce.db", "paidonce.db.marker"]
            .map(|name| std::fs::read(folder.join(name)).unwrap());
        let acknowledged = self.model.borrow().acknowledged.clone();

        self.restart();
        self.trade_unseen();
        let resent = self.in_flight.clone();
        self.catch_up();
        self.in_flight.clear();
        self.app = None;

        for name in [
            "paidonce.db",
            "paidonce.db-wal",
            "paidonce.db-shm",
            "paidonce.db.marker",
        ] {
            let _ = std::fs::rename(folder.join(name), folder.join(format!("{name}.lost")));
        }
        std::fs::write(folder.join("paidonce.db"), database).unwrap();
        if is_snapshot {
            write_marker_as_if_untouched(&folder, &marker);
            self.pass_time_unseen(2 * HOUR);
        } else {
            std::fs::write(folder.join("paidonce.db.marker"), marker).unwrap();
            self.pass_time_unseen(10 * SECOND);
            // The manual has the owner resend events after a restore.
            self.in_flight = resent;
        }
        self.model.get_mut().acknowledged = acknowledged;
        self.model.get_mut().has_put_a_copy_back = true;
        self.open();
        assert_eq!(
            self.app().read(views::stats::get).unwrap().restored,
            !is_snapshot
        );
        self.recover_from_the_copy();
    }

    fn recover_from_the_copy(&mut self) {
        self.note("put the copy back".to_owned());
        self.work();
        self.deliver_a_webhook();
        self.pass_time(10 * SECOND);
        let new_sale = self.open_catalogue_checkout();
        for kind in PROVIDERS {
            self.poll(kind, PollScope::AtStart);
        }
        self.settle_now(&new_sale);
        self.work();

        self.owner().resolve_exceptions();
        // The owner sees from the sent mail which keys have gone.
        let sold = self.model.borrow().keys_sold.clone();
        self.app()
            .write(move |tx| {
                restore::resume(tx, Some(AfterRestore::Delivered))?;
                // If an earlier restore had left sales held, that answer was for those, and the question stands.
                if views::stats::get(tx)?.in_doubt {
                    restore::resume(tx, Some(AfterRestore::Delivered))?;
                }
                for product in tx
                    .shop
                    .config
                    .catalogue
                    .all()
                    .filter(|product| product.id.starts_with("app"))
                {
                    let of_product = sold
                        .iter()
                        .filter(|(_, (_, sold_as))| *sold_as == product.id);
                    pools::confirm_pool(
                        tx,
                        &product.id,
                        &of_product.map(|(key, _)| key.clone()).collect::<Vec<_>>(),
                    )?;
                }
                Ok(())
            })
            .unwrap();
    }
}
