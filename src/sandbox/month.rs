//! The demo's shop, and a believable month of trade sent to it as webhooks.

use std::{io, net::SocketAddr, path::Path, time::Duration};

use rust_decimal::Decimal;

use super::{
    SECRET, Sale, StandIn, Step, btcpay, deliver, receiver::Receiver, smtp::Smtp, stripe,
    wire::Response,
};
use crate::{
    app::{
        goods::{keys, stock},
        inbox::polling::{PollScope, poll},
    },
    clock::Clock,
    context::{App, Result},
    domain::{
        money::Money,
        time::{DAY, HOUR, MINUTE, Millis},
    },
    settings::Secret,
    views,
};

const NO_PAGES: &str =
    "The demo's providers have no pages. To pay with pretend money, run <code>paidonce try</code>.";
/// Less than Stripe's list of events reaches, or the poll at the end would report days as missed.
const DAYS: Millis = 29;
const NAMES: [&str; 12] = [
    "Ada", "Bruno", "Chen", "Dara", "Emeka", "Freya", "Gita", "Hugo", "Inès", "Jonas", "Kenji",
    "Zoë",
];
/// Each product with its price in cents.
const PRODUCTS: [(&str, i64); 3] = [("guide", 2500), ("app", 4900), ("poster", 1800)];

/// One of the demo's two sources.
pub struct Counter {
    pub source: &'static str,
    currency: &'static str,
    sells_by_link: bool,
    pub provider: Box<dyn StandIn>,
}

/// Everything outside the demo's server.
pub struct World {
    pub clock: Clock,
    pub coins: Counter,
    cards: Counter,
    pub receiver: Receiver,
    smtp: Smtp,
}

impl World {
    /// With `has_past`, its clock starts a month ago, and `trade` brings it to the present.
    pub fn start(has_past: bool) -> io::Result<Self> {
        let clock = Clock::default();
        clock.advance(if has_past { -DAYS * DAY } else { 0 });
        let start = |name| {
            let provider = super::start(name, &toml::Table::new(), &clock, 0)?;
            provider.api().intercept(|request, usual| {
                if request.is_for_an_api() {
                    usual()
                } else {
                    Response::html(NO_PAGES)
                }
            });
            io::Result::Ok(provider)
        };
        Ok(Self {
            coins: Counter {
                source: "shop",
                currency: "USD",
                sells_by_link: false,
                provider: start(btcpay::NAME)?,
            },
            cards: Counter {
                source: "cards",
                currency: "EUR",
                sells_by_link: true,
                provider: start(stripe::NAME)?,
            },
            receiver: Receiver::start()?,
            smtp: Smtp::start()?,
            clock,
        })
    }

    /// Writes the shop's files into `dir`, and returns its configuration.
    pub fn write_files(
        &self,
        dir: &Path,
        listen: SocketAddr,
        admin_listen: SocketAddr,
    ) -> io::Result<String> {
        std::fs::write(
            dir.join("field-guide.txt"),
            "A field guide to being paid once.\n",
        )?;
        let places = [
            ("PUBLIC_ADDRESS", listen.to_string()),
            ("ADMIN_ADDRESS", admin_listen.to_string()),
            ("ADMIN_TOKEN", Secret::random().expose().to_owned()),
            ("BTCPAY_LINES", self.coins.provider.source_lines()),
            ("STRIPE_LINES", self.cards.provider.source_lines()),
            ("SIGNING_SECRET", SECRET.to_owned()),
            ("SMTP_URL", self.smtp.url()),
            ("RECEIVER_URL", self.receiver.url()),
        ];
        Ok(places.iter().fold(
            include_str!("demo.toml").to_owned(),
            |text, (place, value)| text.replace(place, value),
        ))
    }

    pub fn trade(&self, app: &App) -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(21);
        let mut trader = Trader {
            world: self,
            app,
            sold: 0,
        };
        let pool: Vec<_> = (0..60)
            .map(|_| {
                format!(
                    "APP-{:04X}-{:04X}-{:04X}",
                    rng.u16(..),
                    rng.u16(..),
                    rng.u16(..)
                )
            })
            .collect();
        app.write(move |tx| {
            keys::add_to_pool(tx, "app", &pool)?;
            stock::set(tx, "poster", 40).map(drop)
        })?;
        for product in app.config().catalogue.for_sale.values() {
            self.cards.provider.put_on_sale(product);
            self.coins.provider.put_on_sale(product);
        }
        let mut left = DAYS * DAY - HOUR;
        while left > 0 {
            let gap = rng.i64(20 * MINUTE..14 * HOUR).min(left);
            self.clock.advance(gap);
            left -= gap;
            let counter = if rng.bool() { &self.cards } else { &self.coins };
            let product = [0, 0, 1, 2][rng.usize(..4)];
            if trader.sold % 11 == 5 {
                trader.subscribe([&self.cards, &self.coins][trader.sold / 11 % 2])?;
            }
            let sale = trader.sale(counter, product);
            match rng.u8(..20) {
                0 => trader.tell(
                    counter,
                    &sale,
                    &[Step::Settle, Step::Refund(sale.price.amount)],
                    1,
                )?,
                1 | 2 => trader.tell(counter, &sale, &[Step::Fail], 1)?,
                3..8 => trader.tell(counter, &sale, &[Step::Settle, Step::Echo], 2)?,
                _ => trader.tell(counter, &sale, &[Step::Settle], 1)?,
            }
        }
        trader.make_trouble()?;
        for source in &app.shop.sources {
            poll(app, source, PollScope::Routine, &|_| {})?;
        }
        Ok(())
    }
}

struct Trader<'a> {
    world: &'a World,
    app: &'a App,
    sold: usize,
}

impl Trader<'_> {
    fn sale(&mut self, counter: &Counter, product: usize) -> Sale {
        self.sold += 1;
        let ((id, cents), name) = (PRODUCTS[product], NAMES[self.sold % NAMES.len()]);

        let mailbox: String = name
            .to_lowercase()
            .chars()
            .map(|c| if c.is_ascii() { c } else { 'e' })
            .collect();
        Sale {
            link: if counter.sells_by_link {
                Some(format!("plink_{id}"))
            } else {
                None
            },
            email: Some(format!("{mailbox}{}@example.com", self.sold)),
            name: Some(name.to_owned()),
            ..Sale::of(Money::new(Decimal::new(cents, 2), counter.currency)).with_item(id, 1)
        }
    }

    fn tell(&self, counter: &Counter, sale: &Sale, steps: &[Step], times: usize) -> Result<()> {
        let (provider, url) = (
            &counter.provider,
            self.app.config().webhook_url(counter.source),
        );
        let payment = provider.open(sale);
        for step in steps {
            let event = provider.step(&payment, *step);
            (0..times).try_for_each(|_| deliver(&url, &provider.sign(&event, SECRET)).map(drop))?;
            wait_until_idle(self.app)?;
        }
        Ok(())
    }

    /// The first ones cancel, and so are about to end.
    fn subscribe(&mut self, counter: &Counter) -> Result<()> {
        let sale = Sale {
            price: Money::new(8.into(), counter.currency),
            link: None,
            ..self.sale(counter, 0).with_item("club", 1)
        };
        let (id, mut events) = counter.provider.subscribe(&sale, self.sold > 80);
        if self.sold < 20 {
            events.extend(counter.provider.cycle(&id, super::Cycle::CancelAtEnd));
        }
        for event in events {
            deliver(
                &self.app.config().webhook_url(counter.source),
                &counter.provider.sign(&event, SECRET),
            )?;
        }
        wait_until_idle(self.app)
    }

    /// The last hour holds one of each thing that needs an owner.
    fn make_trouble(&mut self) -> Result<()> {
        let world = self.world;
        let (coins, cards) = (&world.coins, &world.cards);
        let cheap = Money::new(Decimal::new(490, 2), "USD");
        let troubles = [
            (
                coins,
                self.sale(coins, 0),
                &[Step::Fail, Step::Late][..],
                None,
            ),
            (
                coins,
                Sale {
                    price: cheap,
                    ..self.sale(coins, 1)
                },
                &[Step::Settle],
                None,
            ),
            (
                cards,
                Sale {
                    link: None,
                    ..self.sale(cards, 0).with_item("gift-card", 1)
                },
                &[Step::Settle],
                None,
            ),
            (
                cards,
                self.sale(cards, 2),
                &[Step::Settle],
                Some(Response::json(422, &"the address has no postcode".into())),
            ),
            (
                coins,
                self.sale(coins, 2),
                &[Step::Settle],
                Some(Response::cut()),
            ),
            (coins, self.sale(coins, 0), &[Step::Settle], None),
        ];
        for (counter, sale, steps, answer) in troubles {
            world.clock.advance(10 * MINUTE);
            world.receiver.answer_with(answer);
            self.tell(counter, &sale, steps, 1)?;
        }
        Ok(())
    }
}

/// Waits until every event and intent has been dealt with, or five seconds have passed.
pub fn wait_until_idle(app: &App) -> Result<()> {
    for _ in 0..5000 {
        let stats = app.read(views::stats::get)?;
        if stats.event_states["pending"] + stats.intents["pending"] + stats.intents["running"] == 0
        {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
