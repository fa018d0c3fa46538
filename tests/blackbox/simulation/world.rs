//! The moves of a run: buyers, providers, faults and changes to the configuration.

use std::cell::RefCell;

use paidonce::{
    app::{
        alerts,
        delivery::{self, Finished, Job},
        goods::stock,
        inbox::{
            events::Ack,
            lookups,
            polling::{self, PollScope},
        },
        orders::register::{self, NewItem, NewOrder},
    },
    clock::Clock,
    context::App,
    domain::time::{HOUR, MINUTE, SECOND},
    providers::Registry,
    sandbox::{btcpay, receiver::Receiver, stripe::Stripe},
    views::{self, lists::Query},
};
use rust_decimal::prelude::ToPrimitive;

use super::{
    model::{Model, PRICE, Payment, STOCK},
    owner::Owner,
};
use crate::harness::*;

const ORDERS: [&str; 3] = ["A", "B", "C"];
const PROVIDERS: [ProviderKind; 2] = [BTCPAY, STRIPE];

pub struct World {
    seed: u64,
    rng: RefCell<fastrand::Rng>,
    clock: Clock,
    btcpay: FaultyProvider<btcpay::Btcpay>,
    stripe: FaultyProvider<Stripe>,
    receiver: Receiver,
    names: Names,
    app: Option<App>,
    model: RefCell<Model>,
    /// Webhooks that a provider has yet to deliver, or will deliver again.
    in_flight: Vec<(ProviderKind, Value)>,
    is_healed: bool,
    trace: RefCell<Vec<String>>,
    dir: tempfile::TempDir,
}

/// What things are called in the configuration just now.
struct Names {
    btcpay: &'static str,
    stripe: &'static str,
    product: &'static str,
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
        let clock = Clock::stopped_at((1_800_000_000 + seed as i64) * SECOND);
        let mut world = Self {
            seed,
            rng: fastrand::Rng::with_seed(seed).into(),
            btcpay: faulty_provider(btcpay::Btcpay::start(&clock, btcpay::STORE, 0).unwrap()),
            stripe: faulty_provider(Stripe::start(&clock, Value::Null, 0).unwrap()),
            clock,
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
        world.restart();
        world
            .app()
            .write(|tx| stock::set(tx, "app", STOCK).map(drop))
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
             [effects.ship]\non = 'order.paid'\n{call}
             [effects.sync]\non = 'order.paid'\n{call}\nidempotent = true
             [effects.access]\non = ['order.paid', 'order.revoked', 'order.restored']\n{call}"
        )
    }

    pub fn app(&self) -> &App {
        self.app.as_ref().unwrap()
    }

    fn owner(&self) -> Owner<'_> {
        Owner {
            world: self,
            model: &self.model,
        }
    }

    fn source_name(&self, kind: ProviderKind) -> &'static str {
        if kind == BTCPAY {
            self.names.btcpay
        } else {
            self.names.stripe
        }
    }

    fn provider(&self, kind: ProviderKind) -> &FaultyProvider {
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
        match self.below(100) {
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
            _ => self
                .clock
                .advance([SECOND, MINUTE, 20 * MINUTE, HOUR][self.below(4)]),
        }
        self.clock.advance(self.below(2000) as i64);
    }

    fn register(&self) {
        let id = ORDERS[self.below(ORDERS.len())];
        let order = NewOrder {
            amount: PRICE.to_string(),
            currency: "USD".into(),
            items: vec![NewItem {
                product: self.names.product.into(),
                quantity: None,
            }],
            ..NewOrder::default()
        };
        let order = register::validate(id, order, &self.app().config().catalogue).unwrap();
        if self.app().write(|tx| register::register(tx, order)).is_ok() {
            self.model.borrow_mut().registered.insert(id.to_owned());
            self.note(format!("registered {id}"));
        }
    }

    fn open_checkout(&self) {
        let (kind, dollars) = (
            PROVIDERS[self.below(2)],
            [PRICE, PRICE, PRICE, 5][self.below(4)],
        );
        let claim = ORDERS.get(self.below(ORDERS.len() + 2));
        let price = format!("{dollars} USD");
        let id = self
            .provider(kind)
            .open(&claim.map_or_else(|| app(&price, 1), |order| sale(&price).for_order(order)));
        let order = claim.map_or(id.clone(), ToString::to_string);
        self.note(format!("opened {id} of {dollars} for {order}"));
        let (
            last_step,
            is_settled,
            is_late,
            refunded_at_provider,
            refund_keys,
            is_accepted,
            was_dismissed,
        ) = Default::default();
        self.model.borrow_mut().payments.push(Payment {
            kind,
            id,
            order,
            dollars,
            last_step,
            is_settled,
            is_late,
            refunded_at_provider,
            refund_keys,
            is_accepted,
            was_dismissed,
        });
    }

    fn move_a_payment(&mut self) {
        let mut model = self.model.borrow_mut();
        let which = self.below(model.payments.len().max(1));
        let Some(payment) = model.payments.get_mut(which) else {
            return;
        };
        let left = payment.dollars - payment.refunded_at_provider;
        let steps = match payment.last_step {
            None => vec![Step::Settle, Step::Settle, Step::Processing, Step::Fail],
            Some(Step::Processing) => vec![Step::Settle, Step::Settle, Step::Fail],
            Some(Step::Fail) => vec![Step::Late],
            _ if payment.is_late => vec![],
            // BTCPay cannot stop a refund in its own pages from crossing one that we are making.
            _ if left == 0 || !payment.refund_keys.is_empty() => vec![Step::Echo],
            _ => vec![
                Step::Echo,
                Step::Echo,
                Step::Refund(1.into()),
                Step::Refund(left.into()),
            ],
        };
        let Some(step) = self.pick(&steps) else {
            return;
        };
        payment.last_step = Some(step);
        match step {
            Step::Late if payment.kind == BTCPAY => payment.is_late = true,
            Step::Settle | Step::Late => payment.is_settled = true,
            Step::Refund(dollars) => payment.refunded_at_provider += dollars.to_i64().unwrap(),
            _ => {}
        }
        let (event, copies) = (
            self.provider(payment.kind).step(&payment.id, step),
            [0, 1, 1, 2, 3][self.below(5)],
        );
        self.note(format!(
            "{} {step:?}, to be sent {copies} times",
            payment.id
        ));
        self.in_flight.extend(vec![(payment.kind, event); copies]);
    }

    fn deliver_a_webhook(&mut self) {
        let which = self.below(self.in_flight.len().max(1));
        let Some((kind, event)) = self.in_flight.get(which) else {
            return;
        };
        let signed = self.provider(kind).sign(event, SECRET);
        let receipt = receive_in_process(self.app(), self.source_name(kind), signed);
        let id = event["id"].as_str().map_or_else(
            || {
                format!(
                    "{}:SandboxWebhook",
                    event["originalDeliveryId"].as_str().unwrap()
                )
            },
            str::to_owned,
        );
        self.note(format!("delivered {id}: {receipt:?}"));
        if let Some(receipt) = receipt {
            let is_new = self.model.borrow_mut().acknowledged.insert(id);
            assert!(
                is_new || receipt == Ack::Duplicate,
                "a repeat was taken for a new event"
            );
            self.in_flight.swap_remove(which);
        }
    }

    fn poll(&self, kind: ProviderKind, scope: PollScope) {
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

    fn work(&self) {
        let app = self.app();
        let looked_up: Vec<bool> = app
            .shop
            .sources
            .iter()
            .map(|source| lookups::run_due(app, source).is_ok())
            .collect();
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

    fn restart(&mut self) {
        self.note("restarted".to_owned());
        self.app = None;
        let path = self.dir.path().join("paidonce.toml");
        self.app = Some(open_in_process(
            &path,
            &self.config(),
            &self.clock,
            &Registry::default(),
        ));
        assert!(!self.app().read(views::stats::get).unwrap().restored);
    }

    /// All faults end. Webhooks that were lost stay lost.
    pub fn heal(&mut self) {
        self.is_healed = true;
        self.note("healed".to_owned());
        PROVIDERS
            .iter()
            .for_each(|kind| self.provider(kind).trouble().outage = None);
        while !self.in_flight.is_empty() {
            self.deliver_a_webhook();
        }
        for product in self.app().config().catalogue.all() {
            self.owner().add_keys(&product.id, 30);
        }
        // A refund made in one round is claimed and seen in the next, so the last round must start with none waiting.
        let mut was_waiting = true;
        for round in 0..100 {
            if round >= 3 && !was_waiting {
                break;
            }
            let intents = self.app().read(views::stats::get).unwrap().intents;
            was_waiting = ["pending", "failed", "unknown"]
                .iter()
                .any(|state| intents[state] > 0);
            self.clock.advance(2 * HOUR);
            let mut records = self.btcpay.records();
            let unclaimed: Vec<String> = records
                .pull_payments
                .keys()
                .filter(|id| {
                    records
                        .payouts
                        .iter()
                        .all(|payout| payout["pullPaymentId"] != **id)
                })
                .cloned()
                .collect();
            unclaimed.iter().for_each(|id| _ = records.pay_out(id));
            drop(records);
            PROVIDERS
                .iter()
                .for_each(|kind| self.poll(kind, PollScope::Routine));
            self.owner().settle_intents();
            self.work();
        }
    }

    pub fn judge(&self) -> Vec<String> {
        let refunds = |payment: &Payment| {
            self.provider(payment.kind)
                .refunds(&payment.id)
                .iter()
                .map(|amount| amount.to_i64().unwrap())
                .collect()
        };
        self.model.borrow().judge(self.app(), refunds);
        self.note(
            serde_json::to_string(&(
                self.app().read(views::stats::get).unwrap(),
                self.app()
                    .read(|tx| views::ledger::list(tx, &Query::default()))
                    .unwrap(),
            ))
            .unwrap(),
        );
        self.trace.borrow().clone()
    }
}
