//! The seller's products, and reading a payment's goods as an order for them.

use std::{collections::BTreeMap, path::PathBuf};

use rust_decimal::Decimal;

use super::{
    facts::Line,
    money::Money,
    order::{Item, Order, combine},
    payment::Payment,
    states::ProviderKind,
    text::quoted,
    time::Millis,
};

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeySupply {
    Pool,
    Generate,
}

#[derive(Clone, Debug)]
pub struct Product {
    pub id: String,
    pub name: String,
    /// At least one, and one per currency.
    pub prices: Vec<Money>,
    pub btcpay_item: String,
    pub stripe_link: Option<String>,
    pub stripe_price: Option<String>,
    pub download: Option<Download>,
    pub keys: Option<KeySupply>,
    pub track_stock: bool,
}

#[derive(Clone, Debug)]
pub struct Download {
    pub file: PathBuf,
    pub limit: i64,
    pub expiry: Millis,
}

#[derive(Clone, Debug, Default)]
pub struct Catalogue(pub BTreeMap<String, Product>);

impl Catalogue {
    pub fn get(&self, id: &str) -> Option<&Product> {
        self.0.get(id)
    }

    /// A product that was renamed or removed after the order was made.
    pub fn first_unknown<'o>(&self, order: &'o Order) -> Option<&'o str> {
        order.items.iter().map(|item| item.product.as_str()).find(|product| self.get(product).is_none())
    }

    pub fn products(&self) -> impl Iterator<Item = &Product> {
        self.0.values()
    }

    pub fn by_link(&self, link: &str) -> Option<&Product> {
        self.products().find(|product| product.stripe_link.as_deref() == Some(link))
    }

    fn by_line(&self, payment: &Payment, line: &Line) -> Option<&Product> {
        let facts = &payment.facts;
        match payment.provider {
            ProviderKind::Btcpay => self.products().find(|product| product.btcpay_item == line.code),
            ProviderKind::Stripe => {
                let by_price = self.products().find(|product| product.stripe_price.as_ref() == Some(&line.code));
                by_price.or_else(|| self.by_link(facts.link.as_deref()?).filter(|_| facts.lines.len() == 1))
            }
        }
    }

    /// What the payment says it buys, or why that is not something we sell.
    pub fn items(&self, payment: &Payment) -> Result<Vec<Item>, String> {
        let item = |product: &Product, quantity| Item { product: product.id.clone(), quantity };
        let read = |line: &Line| match (self.by_line(payment, line), line.quantity) {
            (Some(product), Some(quantity)) => Ok(item(product, quantity)),
            (Some(_), None) => Err(format!("item {} has no positive whole quantity", quoted(&line.code))),
            (None, _) => Err(format!("item {} is not one of your products", quoted(&line.code))),
        };
        match (payment.facts.lines.as_slice(), &payment.facts.link) {
            ([], None) => Err("it names no product".to_owned()),
            ([], Some(link)) => match self.by_link(link) {
                Some(product) => Ok(vec![item(product, 1)]),
                None => Err(format!("no product has the Payment Link {}", quoted(link))),
            },
            (lines, _) => combine(lines.iter().map(read).collect::<Result<_, _>>()?),
        }
    }

    /// The order that this payment makes, at our prices.
    pub fn order_for(&self, payment: &Payment, now: Millis) -> Result<Order, String> {
        let items = self.items(payment)?;
        let paid_in = payment.facts.subtotal.as_ref().map(|money| &money.currency).or(payment.facts.currency.as_ref());
        let first = items.first().and_then(|item| self.get(&item.product));
        let priced_in = first.iter().flat_map(|product| &product.prices).map(|price| &price.currency);
        // Priced in another currency than it was paid in, the order is held and shows both.
        let price = paid_in.into_iter().chain(priced_in).find_map(|currency| self.total(&items, currency));
        let price = price.ok_or("its products have no currency in common")?;
        Ok(Order::new(&payment.id, false, price, items, now))
    }

    fn total(&self, items: &[Item], currency: &str) -> Option<Money> {
        let line_total = |item: &Item| {
            let each = self.get(&item.product)?.prices.iter().find_map(|price| price.amount_in(currency))?;
            each.checked_mul(item.quantity.into())
        };
        Some(Money::new(items.iter().map(line_total).sum::<Option<Decimal>>()?, currency))
    }

    /// The first thing that the payment buys and the order does not hold.
    pub fn foreign_goods(&self, payment: &Payment, order: &Order) -> Option<String> {
        let facts = &payment.facts;
        let is_ours = |product: Option<&Product>| product.is_some_and(|product| order.has_product(&product.id));
        match (payment.provider, &facts.link) {
            // Without a link, only the merchant's own backend can have chosen the lines.
            (ProviderKind::Stripe, None) => None,
            (_, Some(link)) if facts.lines.is_empty() => {
                (!is_ours(self.by_link(link))).then(|| format!("Payment Link {}", quoted(link)))
            }
            _ => (facts.lines.iter().find(|line| !is_ours(self.by_line(payment, line))))
                .map(|line| format!("item {}", quoted(&line.code))),
        }
    }
}
