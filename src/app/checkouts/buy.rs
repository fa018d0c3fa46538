//! The buy page: what it offers, and the order that it makes at our price.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    create::{self, Begun},
    offers,
};
use crate::{
    app::{
        goods::stock,
        orders::unpaid_for::{self, Gift},
    },
    context::{App, Error, LiveSource, Result, Tx},
    domain::{
        catalogue::Product,
        checkout::{self, Offer},
        ids::{BUY_PAGE_ORDER, check_email},
        money::Money,
        order::{Basis, Item, Order, OrderState},
        payment::facts::Buyer,
        source::SourceId,
        text::{clip, one_line},
    },
    settings::Secret,
    store,
};

#[derive(Serialize)]
pub struct BuyPage {
    product: String,
    name: String,
    choices: Vec<Choice>,
    is_free: bool,
    /// None unless stock is tracked.
    left: Option<i64>,
    /// Others hold some, and may yet give them up.
    is_reserved: bool,
    most_units: i64,
    asks_email: bool,
    /// Empty unless the page must ask for an address.
    ship_to: Vec<String>,
    /// Names this showing of the page, so that a double click makes one order.
    token: String,
}

#[derive(Serialize)]
struct Choice {
    /// The form's `source`.
    value: String,
    way: &'static str,
    price: String,
    every: Option<String>,
}

/// Nothing in it bears on the price. Other fields are ignored.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct BuyForm {
    /// A source's name, with `/1` for its second offer.
    source: String,
    email: String,
    quantity: String,
    token: String,
    name: String,
    line1: String,
    line2: String,
    city: String,
    state: String,
    postal_code: String,
    country: String,
}

pub enum Bought {
    Checkout(String),
    /// It costs nothing, and is sent to the address.
    Mailed,
}

fn find<'a>(app: &'a App, id: &str) -> Result<(&'a Product, Vec<&'a LiveSource>)> {
    let product = app.config().catalogue.for_sale.get(id);
    let (product, names) = product
        .and_then(|product| Some((product, product.buy.as_ref()?)))
        .ok_or_else(|| Error::no_such("product", id))?;
    Ok((
        product,
        names
            .iter()
            .map(|name| app.shop.source(name))
            .collect::<Result<_>>()?,
    ))
}

/// A source whose prices cannot be fetched is left out.
pub fn page(app: &App, id: &str) -> Result<BuyPage> {
    let (product, sources) = find(app, id)?;
    let mut choices = Vec::new();
    for source in sources.iter().filter(|_| !product.is_free()) {
        for (position, offer) in offers::of(app, source, product)
            .unwrap_or_default()
            .into_iter()
            .enumerate()
        {
            let value = if position == 0 {
                source.name().to_owned()
            } else {
                format!("{}/{position}", source.name())
            };
            choices.push(Choice {
                value,
                way: source.config.provider.way_to_pay(),
                price: offer.price.to_string(),
                every: offer.every,
            });
        }
    }
    let (left, in_stock) =
        app.read(|tx| Ok((stock::available(tx, product)?, stock::tracked(tx, product)?)))?;
    let asks = product.is_free()
        || sources
            .iter()
            .any(|source| !source.config.provider.asks_for_buyer_details());
    // A second pass would run beside the first, and with no key or seat of its own would add nothing.
    let is_bare_pass = product.term.is_some() && product.keys.is_none() && !product.track_stock;
    let is_one_each =
        product.is_free() || is_bare_pass || choices.iter().any(|choice| choice.every.is_some());
    Ok(BuyPage {
        product: product.id.clone(),
        name: product.name.clone(),
        is_free: product.is_free(),
        left: left.map(|left| left.max(0)),
        is_reserved: left < in_stock,
        most_units: if is_one_each {
            1
        } else {
            checkout::most_units_for_a_visitor(in_stock).min(left.unwrap_or(i64::MAX))
        },
        asks_email: asks,
        ship_to: if asks {
            product.ship_to.clone()
        } else {
            Vec::new()
        },
        token: Secret::random().expose().to_owned(),
        choices,
    })
}

/// `visitor` tells clients apart, for their limits.
pub fn buy(app: &App, id: &str, form: &BuyForm, visitor: &str) -> Result<Bought> {
    let (product, sources) = find(app, id)?;
    if product.is_free() {
        return send_free(app, product, form);
    }
    let (name, position) = form.source.split_once('/').unwrap_or((&form.source, "0"));
    let unoffered = || Error::invalid("source", "Choose one of the ways to pay.");
    let source = *sources
        .iter()
        .find(|source| source.name() == name || (name.is_empty() && sources.len() == 1))
        .ok_or_else(unoffered)?;
    let offers = offers::of(app, source, product)?;
    let offer = position
        .parse()
        .ok()
        .and_then(|position: usize| offers.get(position))
        .ok_or_else(unoffered)?;
    let order = form.order(
        product,
        offer,
        !source.config.provider.asks_for_buyer_details(),
    )?;
    if offer.every.is_some()
        && !offers::capability(source)?.can_subscribe(offer, order.email.as_deref())?
    {
        return Err(Error::invalid(
            "email",
            "That address cannot start a new subscription. If you have had one, renew it from \
             your order's page.",
        ));
    }
    let token = if form.token.is_empty() {
        Secret::random().expose().to_owned()
    } else {
        form.token.clone()
    };
    let purchase = Purchase {
        name: serde_json::to_string(&BuyForm {
            token,
            ..form.clone()
        })
        .unwrap_or_default(),
        visitor: app.shop.installation.credential_fingerprint(visitor),
        source: source.id,
        is_subscription: offer.every.is_some(),
        order,
    };
    let begun = app.write(move |tx| purchase.begin(tx))?;
    create::complete(
        app,
        source,
        begun,
        Some(offer).filter(|offer| offer.code.is_some()),
        None,
    )
    .map(Bought::Checkout)
}

/// The same address gets it once.
fn send_free(app: &App, product: &Product, form: &BuyForm) -> Result<Bought> {
    let gift = Gift {
        product: product.id.clone(),
        email: form.email(true)?.unwrap_or_default(),
        id: None,
    };
    let (product, buyer) = (product.clone(), form.buyer(product, true)?);
    app.write(move |tx| {
        stock::check_can_be_sold(tx, &product, 1)?;
        if let (order, true) = unpaid_for::give(tx, &gift, Basis::Free)? {
            store::orders::set_buyer(tx.db, &Order { buyer, ..order })?;
        }
        Ok(Bought::Mailed)
    })
}

struct Purchase {
    /// The same for a form that is sent twice.
    name: String,
    visitor: String,
    source: SourceId,
    is_subscription: bool,
    order: Order,
}

impl Purchase {
    fn begin(mut self, tx: &Tx) -> Result<Begun> {
        // A form that is sent again after its order has ended makes a new one.
        for round in 0.. {
            self.order.id = tx.shop.installation.order_id(
                BUY_PAGE_ORDER,
                &[&self.order.items[0].product, &round.to_string(), &self.name],
            );
            match store::orders::by_id(tx.db, &self.order.id)? {
                None => break,
                Some(order)
                    if order.state == OrderState::Open
                        && store::checkouts::of_order(tx.db, order.seq)?.is_some() =>
                {
                    return Ok(Begun::Known {
                        order_seq: order.seq,
                    });
                }
                Some(_) => {}
            }
        }
        self.check_limits(tx)?;
        let order = unpaid_for::insert(
            tx,
            Order {
                created_at: tx.now,
                ..self.order
            },
        )?;
        store::orders::set_buyer(tx.db, &order)?;
        create::begin(
            tx,
            order,
            self.source,
            self.is_subscription,
            Some(&self.visitor),
        )
    }

    fn check_limits(&self, tx: &Tx) -> Result<()> {
        let Item { product, quantity } = &self.order.items[0];
        let product = tx
            .shop
            .config
            .catalogue
            .for_sale
            .get(product)
            .ok_or_else(|| Error::no_such("product", product))?;
        stock::check_available(tx, product, *quantity)?;
        let most = checkout::most_units_for_a_visitor(stock::tracked(tx, product)?);
        if *quantity > most {
            return Err(Error::invalid(
                "quantity",
                format!("You can buy up to {most} at a time."),
            ));
        }
        if store::checkouts::count_open(tx.db, Some(&self.visitor))?
            >= checkout::MOST_OPEN_FOR_A_VISITOR
            || store::checkouts::reserved_by(tx.db, &product.id, &self.visitor)? + quantity > most
            || store::checkouts::count_open(tx.db, None)? >= checkout::MOST_OPEN
        {
            return Err(Error::TooMany(
                "Too many checkouts are open. Finish one that you have begun, or try again in \
                 half an hour."
                    .to_owned(),
            ));
        }
        Ok(())
    }
}

impl BuyForm {
    /// It has no id yet. With `must_ask`, the provider collects nothing, so the form must have it all.
    fn order(&self, product: &Product, offer: &Offer, must_ask: bool) -> Result<Order> {
        let quantity = match self.quantity.trim() {
            "" => 1,
            text => text
                .parse::<u16>()
                .ok()
                .filter(|quantity| *quantity > 0)
                .ok_or_else(|| {
                    Error::invalid(
                        "quantity",
                        "The quantity must be a whole number of 1 or more.",
                    )
                })?
                .into(),
        };
        if quantity > 1 && offer.every.is_some() {
            return Err(Error::invalid(
                "quantity",
                "A subscription is bought one at a time.",
            ));
        }
        let price = Money::new(
            offer.price.amount * rust_decimal::Decimal::from(quantity),
            &offer.price.currency,
        );
        Ok(Order {
            is_from_buy_page: true,
            email: self.email(must_ask)?,
            buyer: self.buyer(product, must_ask)?,
            ..Order::new(
                "",
                true,
                price,
                vec![Item {
                    product: product.id.clone(),
                    quantity,
                }],
                0,
            )
        })
    }

    fn email(&self, is_required: bool) -> Result<Option<String>> {
        match self.email.trim() {
            "" if !is_required => Ok(None),
            email if check_email(email).is_ok() => Ok(Some(email.to_owned())),
            _ => Err(Error::invalid(
                "email",
                "Please give the email address that your order should go to.",
            )),
        }
    }

    fn buyer(&self, product: &Product, must_ask: bool) -> Result<Option<Buyer>> {
        if product.ship_to.is_empty() || !must_ask {
            return Ok(None);
        }
        let clean = |text: &str| one_line(&clip(text.trim(), 200));
        let country = self.country.trim().to_ascii_uppercase();
        let parts = [
            ("line1", &self.line1),
            ("line2", &self.line2),
            ("city", &self.city),
            ("state", &self.state),
            ("postal_code", &self.postal_code),
            ("country", &country),
        ];
        let address: BTreeMap<String, String> = parts
            .into_iter()
            .map(|(part, text)| (part.to_owned(), clean(text)))
            .filter(|(_, text)| !text.is_empty())
            .collect();
        if clean(&self.name).is_empty()
            || !address.contains_key("line1")
            || !address.contains_key("city")
        {
            return Err(Error::invalid(
                "address",
                "Please give the name, street and city that it should be sent to.",
            ));
        }
        if !product.ship_to.contains(&country) {
            return Err(Error::invalid(
                "country",
                format!("It can be sent only to: {}.", product.ship_to.join(", ")),
            ));
        }
        Ok(Some(Buyer {
            name: Some(clean(&self.name)),
            address,
            ..Buyer::default()
        }))
    }
}
