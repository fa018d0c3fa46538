//! The moves of a run: buyers, providers, faults and the owner.

use std::cell::RefCell;

use paidonce::{
    config::Config,
    domain::time::{HOUR, MINUTE, SECOND},
    sandbox::{btcpay, receiver::Receiver, stripe::Stripe},
    service::{Clock, Finished, IntentAction, Job, NewItem, NewOrder, Options, PollScope, Query, Service},
    worker::run_due_intents,
};
use rust_decimal::prelude::ToPrimitive;

use super::model::{Model, PRICE, Payment, STOCK};
use crate::harness::*;

const ORDERS: [&str; 3] = ["A", "B", "C"];
const PROVIDERS: [ProviderKind; 2] = [BTCPAY, STRIPE];

pub struct World {
    seed: u64,
    rng: RefCell<fastrand::Rng>,
    clock: Clock,
    btcpay: btcpay::Btcpay,
    stripe: Stripe,
    receiver: Receiver,
    config: Config,
    service: Option<Service>,
    model: RefCell<Model>,
    /// Webhooks that a provider has yet to deliver, or will deliver again.
    in_flight: Vec<(ProviderKind, Value)>,
    is_healed: bool,
    trace: RefCell<Vec<String>>,
    _dir: tempfile::TempDir,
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
        let (btcpay, stripe) =
            (btcpay::Btcpay::start(&clock, btcpay::STORE, 0).unwrap(), Stripe::start(&clock, Value::Null, 0).unwrap());
        let (receiver, dir) = (Receiver::start().unwrap(), tempfile::tempdir().unwrap());
        let config = format!(
            "admin_token = '{TOKEN}'\n[sources.btcpay]\n{}secret = '{SECRET}'\n[sources.stripe]\n{}secret = '{SECRET}'
             [products.app]\nname = 'App'\nprice = '{PRICE} USD'\nstripe_link = 'plink_app'\nkeys = 'pool'\ntrack_stock = true
             [effects.ship]\non = 'order.paid'\ntype = 'http'\nurl = '{2}'\nretry = ['1s', '1m']
             [effects.sync]\non = 'order.paid'\ntype = 'http'\nurl = '{2}'\nretry = ['1s', '1m']\nidempotent = true",
            btcpay.source_lines(),
            stripe.source_lines(),
            receiver.url()
        );
        let config = Config::parse(&dir.path().join("paidonce.toml"), &config).unwrap();
        let rng = fastrand::Rng::with_seed(seed).into();
        let (model, trace, in_flight) = Default::default();
        let mut world = Self {
            seed,
            rng,
            clock,
            btcpay,
            stripe,
            receiver,
            config,
            service: None,
            model,
            in_flight,
            is_healed: false,
            trace,
            _dir: dir,
        };
        world.restart();
        world.service().set_stock("app", STOCK).unwrap();
        world.add_keys(2);
        world
    }

    fn service(&self) -> &Service {
        self.service.as_ref().unwrap()
    }

    fn provider(&self, kind: ProviderKind) -> &dyn StandIn {
        if kind == BTCPAY { &self.btcpay } else { &self.stripe }
    }

    fn below(&self, bound: usize) -> usize {
        self.rng.borrow_mut().usize(..bound)
    }

    fn pick<T: Clone>(&self, choices: &[T]) -> Option<T> {
        (!choices.is_empty()).then(|| choices[self.below(choices.len())].clone())
    }

    fn note(&self, line: String) {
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
                self.provider(PROVIDERS[self.below(2)]).trouble().outage =
                    self.pick(&[None, None, Some(502), Some(401), Some(429)]).flatten()
            }
            83..86 => self.with_failing_commits(),
            86..89 => self.crash_in_mid_call(),
            89..96 => self.act_as_owner(),
            _ => self.clock.advance([SECOND, MINUTE, 20 * MINUTE, HOUR][self.below(4)]),
        }
        self.clock.advance(self.below(2000) as i64);
    }

    fn register(&self) {
        let id = ORDERS[self.below(ORDERS.len())];
        let order = NewOrder {
            amount: PRICE.to_string(),
            currency: "USD".into(),
            items: vec![NewItem { product: "app".into(), quantity: None }],
            ..NewOrder::default()
        };
        if self.service().register_order(id, order).unwrap().wait().is_ok() {
            self.model.borrow_mut().registered.insert(id.to_owned());
            self.note(format!("registered {id}"));
        }
    }

    fn open_checkout(&self) {
        let (kind, dollars) = (PROVIDERS[self.below(2)], [PRICE, PRICE, PRICE, 5][self.below(4)]);
        let claim = ORDERS.get(self.below(ORDERS.len() + 2));
        let price = format!("{dollars} USD");
        let id = self.provider(kind).open(&claim.map_or_else(|| app(&price, 1), |order| sale(&price).for_order(order)));
        let order = claim.map_or(id.clone(), ToString::to_string);
        self.note(format!("opened {id} of {dollars} for {order}"));
        let (last_step, is_settled, is_late, refunded_at_provider, refund_keys, is_accepted, was_dismissed) =
            Default::default();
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
        let Some(payment) = model.payments.get_mut(which) else { return };
        let left = payment.dollars - payment.refunded_at_provider;
        let steps = match payment.last_step {
            None => vec![Step::Settle, Step::Settle, Step::Processing, Step::Fail],
            Some(Step::Processing) => vec![Step::Settle, Step::Settle, Step::Fail],
            Some(Step::Fail) => vec![Step::Late],
            _ if payment.is_late => vec![],
            // BTCPay cannot stop a refund in its own pages from crossing one that we are making.
            _ if left == 0 || !payment.refund_keys.is_empty() => vec![Step::Echo],
            _ => vec![Step::Echo, Step::Echo, Step::Refund(1.into()), Step::Refund(left.into())],
        };
        let Some(step) = self.pick(&steps) else { return };
        payment.last_step = Some(step);
        match step {
            Step::Late if payment.kind == BTCPAY => payment.is_late = true,
            Step::Settle | Step::Late => payment.is_settled = true,
            Step::Refund(dollars) => payment.refunded_at_provider += dollars.to_i64().unwrap(),
            _ => {}
        }
        let (event, copies) = (self.provider(payment.kind).step(&payment.id, step), [0, 1, 1, 2, 3][self.below(5)]);
        self.note(format!("{} {step:?}, to be sent {copies} times", payment.id));
        self.in_flight.extend(vec![(payment.kind, event); copies]);
    }

    fn deliver_a_webhook(&mut self) {
        let which = self.below(self.in_flight.len().max(1));
        let Some((kind, event)) = self.in_flight.get(which) else { return };
        let signed = self.provider(*kind).sign(event, SECRET);
        let receipt = self.service().receive(kind.as_str(), Some(&signed.header.1), signed.body).unwrap().wait().ok();
        let id = event["id"]
            .as_str()
            .map_or_else(|| format!("{}:SandboxWebhook", event["originalDeliveryId"].as_str().unwrap()), str::to_owned);
        self.note(format!("delivered {id}: {receipt:?}"));
        if let Some(receipt) = receipt {
            let is_new = self.model.borrow_mut().acknowledged.insert(id);
            assert!(is_new || format!("{receipt:?}") == "Duplicate", "a repeat was taken for a new event");
            self.in_flight.swap_remove(which);
        }
    }

    fn poll(&self, kind: ProviderKind, scope: PollScope) {
        self.note(format!(
            "polled {kind}: {:?}",
            self.service().poll(kind.as_str(), scope, &|_| {}).ok().map(|report| report.found)
        ));
    }

    fn perform(&self, job: Job) -> Finished {
        let (effect, order) = (
            job.effect().to_owned(),
            serde_json::from_str::<Value>(&job.payload).unwrap()["data"]["order"]["id"].clone(),
        );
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
            self.provider(*kind).trouble().lost_replies = usize::from(!self.is_healed && self.below(2) == 0)
        });
        let calls_before = self.receiver.count();

        let finished = self.service().perform(job);
        if takes_effect && let Some(call) = self.receiver.calls().get(calls_before) {
            self.note(format!("{effect} happened for {order}"));
            self.model.borrow_mut().record_call(
                &effect,
                order.as_str().unwrap(),
                call.header("idempotency-key"),
                &call.body,
            );
        }
        finished
    }

    fn work(&self) {
        let looked_up = PROVIDERS.map(|kind| self.service().look_up_due(kind.as_str()).is_ok());
        let ran = self
            .service()
            .raise_alerts()
            .and_then(|()| run_due_intents(self.service(), |job| self.perform(job)))
            .is_ok();
        self.note(format!("worked: {looked_up:?} {ran}"));
    }

    /// Every commit raises the database's progress, so failing that fails each one at its last step.
    fn with_failing_commits(&mut self) {
        let database = rusqlite::Connection::open(&self.config.database).unwrap();
        let fail = "CREATE TRIGGER disk_fault BEFORE UPDATE ON counts WHEN new.name = 'progress' BEGIN SELECT raise(ABORT, 'disk fault'); END";
        database.execute_batch(fail).unwrap();
        self.note("commits fail".to_owned());
        self.deliver_a_webhook();
        self.register();
        self.poll(PROVIDERS[self.below(2)], PollScope::Routine);
        self.work();
        database.execute_batch("DROP TRIGGER disk_fault").unwrap();
    }

    fn crash_in_mid_call(&mut self) {
        let wanted = self.service().due_effects().unwrap().into_iter().map(|(effect, _)| (effect, 2)).collect();
        for job in self.service().exchange(Vec::new(), wanted).unwrap().jobs.into_iter().filter(|_| self.below(2) == 0)
        {
            self.perform(job);
        }
        self.restart();
    }

    fn restart(&mut self) {
        self.note("restarted".to_owned());
        self.service = None;
        self.service =
            Some(Service::open(self.config.clone(), Options { clock: self.clock.clone(), is_test: false }).unwrap());
        self.service().recover().unwrap();
        assert!(!self.service().stats().unwrap().restored);
    }

    fn add_keys(&self, count: usize) {
        let batch = self.trace.borrow().len();
        self.service().import_keys("app", (0..count).map(|number| format!("KEY-{batch}-{number}")).collect()).unwrap();
    }

    fn in_state(state: &str) -> Query {
        Query { state: Some(state.to_owned()), ..Query::default() }
    }

    fn act_as_owner(&self) {
        let service = self.service();
        let held: Vec<String> = service
            .payments(&Self::in_state("review"))
            .unwrap()
            .items
            .into_iter()
            .map(|payment| payment.brief.id)
            .collect();
        let (choice, held) = (self.below(6), self.pick(&held));
        self.note(format!("the owner does {choice}, with {held:?} held"));
        let mut model = self.model.borrow_mut();
        match (choice, held) {
            (0, Some(id)) if service.accept_payment(&id, None).is_ok() => {
                model.payments.iter_mut().for_each(|payment| payment.is_accepted |= payment.id == id)
            }
            (1, Some(id)) => {
                service.dismiss_payment(&id).unwrap();
                model.payments.iter_mut().for_each(|payment| payment.was_dismissed |= payment.id == id);
            }
            (2, _) => self.add_keys(1),
            (3, _) => {
                let (which, key, amount) = (
                    self.below(model.payments.len().max(1)),
                    self.below(2).to_string(),
                    self.pick(&[None, Some("2")]).flatten(),
                );
                if let Some(payment) = model.payments.get_mut(which).filter(|payment| payment.refunded_at_provider == 0)
                    && service.refund_payment(&payment.id, &key, amount).is_ok()
                {
                    self.note(format!("asked to refund {amount:?} of {} as {key}", payment.id));
                    payment.refund_keys.insert(key);
                }
            }
            _ => self.settle_intents(&model),
        }
    }

    /// The owner looks at the other end, and tells the truth.
    fn settle_intents(&self, model: &Model) {
        self.service().retry_failed_intents().unwrap();
        for intent in self.service().intents(&Self::in_state("unknown")).unwrap().items {
            let has_happened = model.has_happened(&intent.effect, intent.order.as_deref().unwrap_or_default());
            let act = |action| self.service().act_on_intent(&intent.id, action, Some(intent.attempts));
            act(if has_happened { IntentAction::Done } else { IntentAction::Retry })
                .or_else(|_| act(IntentAction::Cancel))
                .unwrap();
        }
    }

    /// All faults end. Webhooks that were lost stay lost.
    pub fn heal(&mut self) {
        self.is_healed = true;
        self.note("healed".to_owned());
        PROVIDERS.iter().for_each(|kind| self.provider(*kind).trouble().outage = None);
        while !self.in_flight.is_empty() {
            self.deliver_a_webhook();
        }
        self.add_keys(30);
        // A refund made in one round is claimed and seen in the next, so the last round must start with none waiting.
        let mut was_waiting = true;
        for round in 0..100 {
            if round >= 3 && !was_waiting {
                break;
            }
            let intents = self.service().stats().unwrap().intents;
            was_waiting = ["pending", "failed", "unknown"].iter().any(|state| intents[state] > 0);
            self.clock.advance(2 * HOUR);
            let mut records = self.btcpay.records();
            let unclaimed: Vec<String> = records
                .pull_payments
                .keys()
                .filter(|id| records.payouts.iter().all(|payout| payout["pullPaymentId"] != **id))
                .cloned()
                .collect();
            unclaimed.iter().for_each(|id| _ = records.pay_out(id));
            drop(records);
            PROVIDERS.iter().for_each(|kind| self.poll(*kind, PollScope::Routine));
            self.settle_intents(&self.model.borrow());
            self.work();
        }
    }

    pub fn judge(&self) -> Vec<String> {
        let refunds = |payment: &Payment| {
            self.provider(payment.kind).refunds(&payment.id).iter().map(|amount| amount.to_i64().unwrap()).collect()
        };
        self.model.borrow().judge(self.service(), refunds);
        self.note(
            serde_json::to_string(&(
                self.service().stats().unwrap(),
                self.service().ledger(&Query::default()).unwrap(),
            ))
            .unwrap(),
        );
        self.trace.borrow().clone()
    }
}
