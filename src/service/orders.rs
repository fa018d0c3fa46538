//! Registering orders, and sending one again.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use utoipa::ToSchema;

use super::{
    Error, IntentAction, Pending, Result, Service, Shop, Tx,
    views::{IntentView, OrderView},
};
use crate::{
    config::Effect,
    domain::{
        ids::{check_email, check_order_id, is_plain_id},
        money::Money,
        order::{Item, Order, combine},
        states::{Category, IntentState, OrderState, Trigger},
        text::{one_line, quoted},
    },
    store::{IntentDetails, NewIntent},
};

const MOST_PAYMENTS: usize = 100;
const LONGEST_METADATA: usize = 16 * 1024;
const DEEPEST_METADATA: usize = 32;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrder {
    /// In major units.
    #[schema(pattern = r"^[0-9]+(\.[0-9]+)?$", example = "19.00")]
    pub amount: String,
    #[schema(example = "USD")]
    pub currency: String,
    pub email: Option<String>,
    #[serde(default)]
    pub items: Vec<NewItem>,
    /// Ids of invoices, PaymentIntents or Checkout Sessions that you made for this order.
    #[serde(default)]
    pub payments: Vec<String>,
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Box<RawValue>>,
}

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewItem {
    pub product: String,
    /// 1 if left out.
    #[schema(minimum = 1)]
    pub quantity: Option<i64>,
}

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resend {
    /// By default the emails to the buyer or, failing any, every `order.paid` effect.
    pub effect: Option<String>,
    /// Another address for the emails to the buyer.
    pub to: Option<String>,
}

/// An order that has passed every check that needs no database.
#[derive(Clone)]
pub(super) struct Registration {
    pub order: Order,
    payments: Vec<String>,
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(values) => 1 + values.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub(super) fn check_request_key(key: &str) -> Result<()> {
    match (1..=255).contains(&key.len()) && one_line(key) == key {
        true => Ok(()),
        false => Err(Error::invalid("Idempotency-Key", "is required: 1 to 255 characters that name this request")),
    }
}

impl Shop {
    pub(super) fn validate(&self, id: &str, new: NewOrder) -> Result<Registration> {
        check_order_id(id).map_err(|message| Error::invalid("id", message))?;
        let price =
            Money::price(&new.amount, &new.currency).map_err(|(field, message)| Error::invalid(field, message))?;
        if let Some(unknown) = new.items.iter().find(|item| self.config.catalogue.get(&item.product).is_none()) {
            return Err(Error::invalid(
                "items",
                format!("there is no product {} in the configuration", quoted(&unknown.product)),
            ));
        }
        let items =
            new.items.into_iter().map(|item| Item { product: item.product, quantity: item.quantity.unwrap_or(1) });
        let items = combine(items.collect()).map_err(|message| Error::invalid("items", message))?;
        let email = new.email.map(|email| email.trim().to_owned()).filter(|email| !email.is_empty());
        email.as_deref().map(check_email).transpose().map_err(|message| Error::invalid("email", message))?;

        let mut payments = new.payments;
        if payments.len() > MOST_PAYMENTS || !payments.iter().all(|id| is_plain_id(id)) {
            return Err(Error::invalid("payments", format!("must be up to {MOST_PAYMENTS} of the provider's ids")));
        }
        payments.sort();
        payments.dedup();
        let metadata = new.metadata.map(|raw| raw.get().to_owned());
        let is_fit = |json: &str| {
            serde_json::from_str(json).is_ok_and(|value: Value| value.is_object() && depth(&value) <= DEEPEST_METADATA)
        };
        if metadata.as_ref().is_some_and(|json| json.len() > LONGEST_METADATA || !is_fit(json)) {
            return Err(Error::invalid(
                "metadata",
                format!("must be an object of at most 16 KiB, nested at most {DEEPEST_METADATA} deep"),
            ));
        }
        Ok(Registration { order: Order { email, metadata, ..Order::new(id, true, price, items, 0) }, payments })
    }
}

impl Service {
    /// The flag is true if the order is new, and false if the very same order was there.
    pub fn register_order(&self, id: &str, new: NewOrder) -> Result<Pending<(bool, OrderView), Error>> {
        let (id, registration) = (id.to_owned(), self.shop.validate(id, new)?);
        Ok(self.submit(move |tx| Ok((tx.register(registration)?, tx.order_detail(&tx.find_order(&id)?)?))))
    }

    /// A new operation with its own idempotency key. The same `key` again changes nothing.
    pub fn resend_order(&self, id: &str, key: &str, resend: Resend) -> Result<Vec<IntentView>> {
        check_request_key(key)?;
        resend.to.as_deref().map(check_email).transpose().map_err(|message| Error::invalid("to", message))?;
        let (id, key) = (id.to_owned(), key.to_owned());
        self.write(move |tx| {
            let order = tx.find_order(&id)?;
            // Neither part can hold a line break, so no two resends share a subject.
            let subject = format!("resend\n{id}\n{key}");
            let made = || {
                Ok::<_, Error>(
                    tx.db.intents_of_order(order.seq)?.into_iter().filter(|intent| intent.subject == subject),
                )
            };
            match made()?.next() {
                None => tx.resend(&order, &subject, &resend)?,
                Some(earlier) if earlier.details.to == resend.to => {}
                Some(_) => return Err(Error::Conflict("this Idempotency-Key was used for another address".to_owned())),
            }
            made()?.map(|intent| tx.intent_view(intent)).collect()
        })
    }
}

impl Tx<'_> {
    pub(super) fn find_order(&self, id: &str) -> Result<Order> {
        self.db.order_by_id(id)?.ok_or_else(|| Error::no_such("order", id))
    }

    pub(super) fn order_at(&self, seq: Option<i64>) -> Result<Option<Order>> {
        Ok(seq.map_or(Ok(None), |seq| self.db.order(seq))?)
    }

    pub(super) fn register(&self, Registration { mut order, payments }: Registration) -> Result<bool> {
        order.created_at = self.now;
        if !self.db.insert_order(&mut order)? {
            return self.check_same(&order, &payments).map(|()| false);
        }
        let mut waiting = self.db.unspent_payments_claiming(&order.id)?;
        for id in &payments {
            let known = self.db.payment_known_as(id)?;
            if known.as_ref().is_some_and(|payment| payment.spent) || self.db.order_listing(id)?.is_some() {
                return Err(Error::Conflict(format!("payment {id} already belongs to another order")));
            }
            self.db.list_payment(order.seq, id)?;
            waiting.extend(known.map(|payment| payment.seq));
        }
        for seq in waiting {
            if let Some(payment) = self.db.payment(seq)? {
                self.settle(payment.clone(), Some(payment), None, "its order's registration")?;
            }
        }
        Ok(true)
    }

    fn check_same(&self, new: &Order, payments: &[String]) -> Result<()> {
        let old = self.find_order(&new.id)?;
        let json = |order: &Order| order.metadata.as_deref().and_then(|json| serde_json::from_str::<Value>(json).ok());
        let differences = [
            ("origin (a payment made it, from the catalogue)", !old.registered),
            ("amount or currency", old.price.amount_in(&new.price.currency) != Some(new.price.amount)),
            ("email", !old.forgotten && old.email != new.email),
            ("items", old.items != new.items),
            ("metadata", !old.forgotten && json(&old) != json(new)),
            ("payments", self.db.listed_payments(old.seq)? != payments),
        ];
        match differences.iter().find(|(_, differs)| *differs) {
            Some((what, _)) => {
                Err(Error::Conflict(format!("order {} exists with a different {what}", quoted(&new.id))))
            }
            None => Ok(()),
        }
    }

    fn resend(&self, order: &Order, subject: &str, resend: &Resend) -> Result<()> {
        if order.state != OrderState::Paid {
            return Err(Error::Conflict(format!(
                "order {} is {}; only a paid order can be sent",
                quoted(&order.id),
                order.state
            )));
        }
        let source = self.db.payer_of(order)?.map(|payer| payer.source);
        let deliveries = self
            .shop
            .config
            .effects
            .values()
            .filter(|effect| effect.fires_for(Trigger::OrderPaid, Some(order), source.as_deref()));
        let mut effects: Vec<&Effect> =
            deliveries.filter(|effect| resend.effect.as_ref().is_none_or(|name| effect.name == *name)).collect();
        if resend.to.is_some() || effects.iter().any(|effect| effect.writes_to_buyer()) {
            effects.retain(|effect| effect.writes_to_buyer());
        }
        if effects.is_empty() {
            let named = resend.effect.as_ref().map(|name| format!(" named {}", quoted(name))).unwrap_or_default();
            let kind = if resend.to.is_some() { "email to the buyer" } else { "order.paid effect" };
            return Err(Error::Conflict(format!("no {kind}{named} covers order {}", quoted(&order.id))));
        }
        let details = IntentDetails { to: resend.to.clone(), ..IntentDetails::default() };
        let intent = NewIntent {
            trigger: Trigger::OrderPaid,
            subject: subject.to_owned(),
            order_seq: Some(order.seq),
            payment_seq: None,
            details: &details,
        };
        for earlier in self.db.intents_of_order(order.seq)? {
            // The resend takes the place of a message that had nowhere to go.
            let is_replaced =
                earlier.trigger == Trigger::OrderPaid && effects.iter().any(|effect| effect.name == earlier.effect);
            if is_replaced
                && earlier.state == IntentState::Pending
                && earlier.category == Some(Category::WaitingForAddress)
            {
                self.act_on_intent(earlier, IntentAction::Cancel)?;
            }
        }
        for effect in effects {
            if let Some(seq) = self.db.insert_intent(&effect.name, &intent, self.now)? {
                self.db.record_attempt(seq, Category::Owner.as_str(), "you asked for a resend", self.now)?;
            }
        }
        Ok(())
    }
}
