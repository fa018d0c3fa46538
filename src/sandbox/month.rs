//! The demo's shop, and a believable month of trade sent to it as webhooks.

use std::{io, net::SocketAddr, path::Path, time::Duration};

use rust_decimal::Decimal;

use super::{SECRET, Sale, StandIn, Step, deliver, receiver::Receiver, smtp::Smtp, wire::Response};
use crate::{
    config::Secret,
    domain::{
        money::Money,
        states::ProviderKind,
        time::{DAY, HOUR, MINUTE, Millis},
    },
    service::{Clock, PollScope, Result, Service},
};

const DAYS: Millis = 30;
const NAMES: [&str; 12] =
    ["Ada", "Bruno", "Chen", "Dara", "Emeka", "Freya", "Gita", "Hugo", "Inès", "Jonas", "Kenji", "Zoë"];
/// Each product with its price in cents.
const PRODUCTS: [(&str, i64); 3] = [("guide", 2500), ("app", 4900), ("poster", 1800)];

/// Everything outside the demo's server.
pub struct World {
    pub clock: Clock,
    pub btcpay: Box<dyn StandIn>,
    stripe: Box<dyn StandIn>,
    pub receiver: Receiver,
    smtp: Smtp,
}

impl World {
    /// With `has_past`, its clock starts a month ago, and `trade` brings it to the present.
    pub fn start(has_past: bool) -> io::Result<Self> {
        let clock = Clock::default();
        clock.advance(if has_past { -DAYS * DAY } else { 0 });
        let [btcpay, stripe] = [ProviderKind::Btcpay, ProviderKind::Stripe].map(|kind| super::start(kind, &clock, 0));
        Ok(Self { btcpay: btcpay?, stripe: stripe?, receiver: Receiver::start()?, smtp: Smtp::start()?, clock })
    }

    /// Writes the shop's files into `dir`, and returns its configuration.
    pub fn furnish(&self, dir: &Path, listen: SocketAddr, admin_listen: SocketAddr) -> io::Result<String> {
        std::fs::write(dir.join("field-guide.txt"), "A field guide to being paid once.\n")?;
        let places = [
            ("PUBLIC_ADDRESS", listen.to_string()),
            ("ADMIN_ADDRESS", admin_listen.to_string()),
            ("ADMIN_TOKEN", Secret::random().expose().to_owned()),
            ("BTCPAY_LINES", self.btcpay.source_lines()),
            ("STRIPE_LINES", self.stripe.source_lines()),
            ("SIGNING_SECRET", SECRET.to_owned()),
            ("SMTP_URL", self.smtp.url()),
            ("RECEIVER_URL", self.receiver.url()),
        ];
        Ok(places.iter().fold(include_str!("demo.toml").to_owned(), |text, (place, value)| text.replace(place, value)))
    }

    pub fn trade(&self, service: &Service) -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(21);
        let mut till = Till { world: self, service, sold: 0 };
        service.import_keys(
            "app",
            (0..60).map(|_| format!("APP-{:04X}-{:04X}-{:04X}", rng.u16(..), rng.u16(..), rng.u16(..))).collect(),
        )?;
        service.set_stock("poster", 40)?;
        let mut left = DAYS * DAY - HOUR;
        while left > 0 {
            let gap = rng.i64(20 * MINUTE..14 * HOUR).min(left);
            self.clock.advance(gap);
            left -= gap;
            let (provider, product) =
                (if rng.bool() { &*self.stripe } else { &*self.btcpay }, [0, 0, 1, 2][rng.usize(..4)]);
            let sale = till.sale(provider, product);
            match rng.u8(..20) {
                0 => till.tell(provider, &sale, &[Step::Settle, Step::Refund(sale.price.amount)], 1)?,
                1 | 2 => till.tell(provider, &sale, &[Step::Fail], 1)?,
                3..8 => till.tell(provider, &sale, &[Step::Settle, Step::Echo], 2)?,
                _ => till.tell(provider, &sale, &[Step::Settle], 1)?,
            }
        }
        till.make_trouble()?;
        service
            .config()
            .sources
            .keys()
            .try_for_each(|source| service.poll(source, PollScope::Routine, &|_| {}).map(drop))
    }
}

struct Till<'a> {
    world: &'a World,
    service: &'a Service,
    sold: usize,
}

impl Till<'_> {
    fn sale(&mut self, provider: &dyn StandIn, product: usize) -> Sale {
        self.sold += 1;
        let ((id, cents), name) = (PRODUCTS[product], NAMES[self.sold % NAMES.len()]);
        let is_card = provider.kind() == ProviderKind::Stripe;
        let mailbox: String = name.to_lowercase().chars().map(|c| if c.is_ascii() { c } else { 'e' }).collect();
        Sale {
            link: is_card.then(|| format!("plink_{id}")),
            email: Some(format!("{mailbox}{}@example.com", self.sold)),
            name: Some(name.to_owned()),
            ..Sale::of(Money::new(Decimal::new(cents, 2), if is_card { "EUR" } else { "USD" })).with_item(id, 1)
        }
    }

    fn tell(&self, provider: &dyn StandIn, sale: &Sale, steps: &[Step], times: usize) -> Result<()> {
        let url =
            self.service.config().webhook_url(if provider.kind() == ProviderKind::Stripe { "cards" } else { "shop" });
        let payment = provider.open(sale);
        for step in steps {
            let event = provider.step(&payment, *step);
            (0..times).try_for_each(|_| deliver(&url, &provider.sign(&event, SECRET)).map(drop))?;
            wait_until_idle(self.service)?;
        }
        Ok(())
    }

    /// The last hour holds one of each thing that needs an owner.
    fn make_trouble(&mut self) -> Result<()> {
        let (world, btcpay, stripe) = (self.world, &*self.world.btcpay, &*self.world.stripe);
        let cheap = Money::new(Decimal::new(490, 2), "USD");
        let troubles = [
            (btcpay, self.sale(btcpay, 0), &[Step::Fail, Step::Late][..], None),
            (btcpay, Sale { price: cheap, ..self.sale(btcpay, 1) }, &[Step::Settle], None),
            (stripe, Sale { link: None, ..self.sale(stripe, 0) }, &[Step::Settle], None),
            (
                stripe,
                self.sale(stripe, 2),
                &[Step::Settle],
                Some(Response::json(422, &"the address has no postcode".into())),
            ),
            (btcpay, self.sale(btcpay, 2), &[Step::Settle], Some(Response::cut())),
            (btcpay, self.sale(btcpay, 0), &[Step::Settle], None),
        ];
        for (provider, sale, steps, answer) in troubles {
            world.clock.advance(10 * MINUTE);
            world.receiver.answer_with(answer);
            self.tell(provider, &sale, steps, 1)?;
        }
        Ok(())
    }
}

/// Waits until every event and intent has been dealt with, or five seconds have passed.
pub fn wait_until_idle(service: &Service) -> Result<()> {
    for _ in 0..5000 {
        let stats = service.stats()?;
        if stats.event_states["pending"] + stats.intents["pending"] + stats.intents["running"] == 0 {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
