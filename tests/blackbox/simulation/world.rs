//! The moves of a run: buyers, providers, faults and changes to the configuration.

use std::cell::RefCell;

use paidonce::{
    app::{
        alerts,
        delivery::{self, Finished, Job},
        goods::stock,
        inbox::{
            lookups,
            polling::{self, PollScope},
        },
    },
    clock::Clock,
    context::App,
    domain::time::{HOUR, MINUTE, SECOND},
    providers::Registry,
    sandbox::{btcpay, receiver::Receiver, stripe::Stripe},
    views,
};

use super::{
    model::{Model, PRICE, STOCK},
    owner::Owner,
};
use crate::harness::*;

pub const ORDERS: [&str; 3] = ["A", "B", "C"];
pub const PROVIDERS: [ProviderKind; 2] = [BTCPAY, STRIPE];

pub struct World {
    pub seed: u64,
    pub rng: RefCell<fastrand::Rng>,
    /// The true time, which the providers keep.
    pub clock: Clock,
    pub our_clock: Clock,
    pub btcpay: FaultyProvider<btcpay::Btcpay>,
    pub stripe: FaultyProvider<Stripe>,
    pub receiver: Receiver,
    pub names: Names,
    pub app: Option<App>,
    pub model: RefCell<Model>,
    /// Webhooks that a provider has yet to deliver, or will deliver again.
    pub in_flight: Vec<(ProviderKind, Value)>,
    pub is_healed: bool,
    pub trace: RefCell<Vec<String>>,
    pub dir: tempfile::TempDir,
}

/// What things are called in the configuration just now.
pub struct Names {
    btcpay: &'static str,
    stripe: &'static str,
    pub product: &'static str,
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}\nseed {1} failed; replay it with PAIDONCE_SEEDS={1}..{2}",
                self.trace.borrow().join("\n"),
                self.seed,
                self.seed + 1
            );
        }
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        // Up to three hours before January ends.
        let start = (1_801_440_000 - seed as i64 % 10_800) * SECOND;
        let clock = Clock::stopped_at(start);
        let mut world = Self {
            seed,
            rng: fastrand::Rng::with_seed(seed).into(),
            btcpay: faulty_provider(btcpay::Btcpay::start(&clock, btcpay::STORE, 0).unwrap()),
            stripe: faulty_provider(Stripe::start(&clock, Value::Null, 0).unwrap()),
            clock,
            our_clock: Clock::stopped_at(start),
            receiver: Receiver::start().unwrap(),
            names: Names {
                btcpay: BTCPAY,
                stripe: STRIPE,
                product: "app",
            },
            app: None,
            model: RefCell::default(),
            in_flight: Vec::new(),
            is_healed: false,
            trace: RefCell::default(),
            dir: tempfile::tempdir().unwrap(),
        };
        world.btcpay.records().period = super::subscriber::PERIOD;
        world.stripe.records().period = super::subscriber::PERIOD;
        world.our_clock.advance(world.pick_a_skew());
        world.restart();
        PROVIDERS
            .iter()
            .for_each(|kind| world.poll(kind, PollScope::AtStart));
        world
            .app()
            .write(|tx| {
                stock::set(tx, "app", STOCK)
                    .and(stock::set(tx, "seat", super::seats::SEATS))
                    .map(drop)
            })
            .unwrap();
        world.owner().add_keys("app", 2);
        world
    }

    fn config(&self) -> String {
        let Names {
            btcpay,
            stripe,
            product,
        } = self.names;
        let (btcpay_lines, stripe_lines) = (self.btcpay.source_lines(), self.stripe.source_lines());
        let call = format!(
            "type = 'http'\nurl = '{}'\nretry = ['1s', '1m']",
            self.receiver.url()
        );
        format!(
            "admin_token = '{TOKEN}'
             [sources.{btcpay}]\n{btcpay_lines}secret = '{SECRET}'
             [sources.{stripe}]\n{stripe_lines}secret = '{SECRET}'
             [products.{product}]\nname = 'App'\nprice = '{PRICE} USD'\nkeys = 'pool'\ntrack_stock = true
             btcpay_item = 'app'\nstripe_link = 'plink_app'
             [products.pro]\nname = 'Pro'\nkeys = 'generate'\nstripe_price = 'pro'\nbtcpay_plan = 'pro'\ngrace = '30m'
             [products.team]\nname = 'Team'\nkeys = 'generate'\nstripe_price = 'team'\nbtcpay_plan = 'team'\ngrace = '30m'
             [products.seat]\nname = 'Seat'\nprice = '40 USD'\nkeys = 'generate'\ntrack_stock = true\nbuy = ['{btcpay}', '{stripe}']
             [effects.ship]\non = 'order.paid'\n{call}
             [effects.sync]\non = 'order.paid'\n{call}\nidempotent = true
             [effects.access]\non = ['order.paid', 'order.revoked', 'order.restored', 'order.renewed', 'order.changed', 'order.ended']\n{call}"
        )
    }

    pub fn app(&self) -> &App {
        self.app.as_ref().unwrap()
    }

    pub fn pools(&self) -> impl Iterator<Item = &paidonce::domain::catalogue::Product> {
        self.app()
            .config()
            .catalogue
            .all()
            .filter(|product| product.id.starts_with("app"))
    }

    pub fn owner(&self) -> Owner<'_> {
        Owner {
            world: self,
            model: &self.model,
        }
    }

    pub fn source_name(&self, kind: ProviderKind) -> &'static str {
        if kind == BTCPAY {
            self.names.btcpay
        } else {
            self.names.stripe
        }
    }

    pub fn provider(&self, kind: ProviderKind) -> &FaultyProvider {
        if kind == BTCPAY {
            &self.btcpay
        } else {
            &self.stripe
        }
    }

    pub fn below(&self, bound: usize) -> usize {
        self.rng.borrow_mut().usize(..bound)
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> Option<T> {
        (!choices.is_empty()).then(|| choices[self.below(choices.len())].clone())
    }

    pub fn note(&self, line: String) {
        self.trace.borrow_mut().push(line);
    }

    pub fn make_a_move(&mut self) {
        match self.below(124) {
            0..8 => self.register(),
            8..18 => self.open_checkout(),
            18..40 => self.move_a_payment(),
            40..62 => self.deliver_a_webhook(),
            62..76 => self.work(),
            76..80 => self.poll(PROVIDERS[self.below(2)], PollScope::Routine),
            80..83 => {
                self.provider(PROVIDERS[self.below(2)]).trouble().outage = self
                    .pick(&[None, None, Some(502), Some(401), Some(429)])
                    .flatten()
            }
            83..86 => self.with_failing_commits(),
            86..88 => self.crash_in_mid_call(),
            88..90 => self.rename_something(),
            90..97 => self.owner().act(self.names.product),
            97..99 => self.set_our_clock(self.pick_a_skew()),
            99 => self.switch_off_for_a_while(),
            100 => self.put_a_copy_back(),
            111..120 => self.move_a_seat_buyer(),
            101..111 => self.move_a_subscriber(),
            _ => self.pass_time([SECOND, MINUTE, 20 * MINUTE, HOUR][self.below(4)]),
        }
        self.pass_time(self.below(2000) as i64);
    }

    pub fn poll(&self, kind: ProviderKind, scope: PollScope) {
        let source = self.app().shop.source(self.source_name(kind)).unwrap();
        self.note(format!(
            "polled {kind}: {:?}",
            polling::poll(self.app(), source, scope, &|_| {}).ok()
        ));
    }

    fn perform(&self, job: Job) -> Finished {
        let effect = job.intent.lane.clone();
        let answers = [
            (Response::cut(), true),
            (Response::status(500), true),
            (Response::status(503), false),
            (Response::status(400), false),
        ];
        let (answer, takes_effect) = answers
            .get(if self.is_healed { 9 } else { self.below(9) })
            .cloned()
            .unwrap_or((Response::status(200), true));
        self.receiver.answer_with([answer]);
        PROVIDERS.iter().for_each(|kind| {
            self.provider(kind).trouble().lost_replies =
                usize::from(!self.is_healed && self.below(2) == 0)
        });
        let calls_before = self.receiver.count();

        let finished = delivery::perform(self.app(), job);
        if takes_effect && let Some(call) = self.receiver.calls().get(calls_before) {
            let body = call.json();
            self.note(format!(
                "{effect} happened for {}: {}",
                body["data"]["order"]["id"], body["type"]
            ));
            self.model
                .borrow_mut()
                .record_call(&effect, call.header("idempotency-key"), &body);
        }
        finished
    }

    pub fn work(&self) {
        let app = self.app();
        let looked_up: Vec<bool> = app
            .shop
            .sources
            .iter()
            .map(|source| lookups::run_due(app, source).is_ok())
            .collect();
        while paidonce::app::subscriptions::ask::check_due(app).unwrap_or(false)
            || paidonce::app::goods::terms::announce_due(app).unwrap_or(false)
        {}
        while paidonce::app::checkouts::expire::check_due(app).unwrap_or(false)
            || paidonce::app::orders::cancel::expire_due(app).unwrap_or(false)
        {}
        let ran =
            alerts::raise(app).is_ok() && delivery::run_due(app, |job| self.perform(job)).is_ok();
        self.note(format!("worked: {looked_up:?} {ran}"));
    }

    /// Every commit raises the database's progress, so failing that fails each one at its last step.
    fn with_failing_commits(&mut self) {
        let database = rusqlite::Connection::open(&self.app().config().database).unwrap();
        let fail = "CREATE TRIGGER disk_fault BEFORE UPDATE ON counts WHEN new.name = 'progress' BEGIN SELECT raise(ABORT, 'disk fault'); END";
        database.execute_batch(fail).unwrap();
        self.note("commits fail".to_owned());
        self.deliver_a_webhook();
        self.register();
        self.poll(PROVIDERS[self.below(2)], PollScope::Routine);
        self.work();
        database.execute_batch("DROP TRIGGER disk_fault").unwrap();
    }

    /// Of the calls that are in flight together, the last to start is the first to arrive.
    fn crash_in_mid_call(&mut self) {
        let wanted = self
            .app()
            .read(delivery::due_lanes)
            .unwrap()
            .into_iter()
            .map(|due| (due.lane, 3))
            .collect();
        for job in delivery::record_and_claim(self.app(), Vec::new(), wanted)
            .unwrap()
            .jobs
            .into_iter()
            .rev()
        {
            if self.below(3) > 0 {
                self.perform(job);
            }
        }
        self.restart();
    }

    fn rename_something(&mut self) {
        let (name, choices) = match self.below(5) {
            0 | 1 => (&mut self.names.btcpay, [BTCPAY, "coins"]),
            2 | 3 => (&mut self.names.stripe, [STRIPE, "cards"]),
            _ => (&mut self.names.product, ["app", "app2"]),
        };
        *name = if *name == choices[0] {
            choices[1]
        } else {
            choices[0]
        };
        let line = format!("renamed to {name}");
        self.note(line);
        self.model.get_mut().has_renamed_product |= self.names.product != "app";
        self.restart();
    }

    pub fn restart(&mut self) {
        self.open();
        assert!(!self.app().read(views::stats::get).unwrap().restored);
    }

    pub fn open(&mut self) {
        self.note("restarted".to_owned());
        self.app = None;
        let path = self.dir.path().join("paidonce.toml");
        self.app = Some(open_in_process(
            &path,
            &self.config(),
            &self.our_clock,
            &Registry::default(),
        ));
    }
}
