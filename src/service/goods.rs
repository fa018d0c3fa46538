//! Licence keys and stock. They are set aside in the transaction that pays the order, so exactly once.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Error, Result, Service, Tx, views::ProductView};
use crate::domain::{
    catalogue::{KeySupply, Product},
    order::Order,
    states::{Category, NoticeKind},
    text::{count, quoted},
};

const MOST_STOCK: i64 = 1_000_000_000;

#[derive(Serialize, ToSchema)]
pub struct KeysImported {
    pub added: usize,
    /// Already in a pool or an order.
    pub known: usize,
    /// Paid orders that had been waiting for these keys.
    pub orders_completed: usize,
    pub keys_left: i64,
}

impl std::fmt::Display for KeysImported {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (added, completed) = (count(self.added, "key"), count(self.orders_completed, "waiting order"));
        write!(
            out,
            "Added {added} ({} known already) and completed {completed}. Left in the pool: {}.",
            self.known, self.keys_left
        )
    }
}

impl Service {
    pub fn products(&self) -> Result<Vec<ProductView>> {
        self.read(|tx| tx.shop.config.catalogue.products().map(|product| tx.product_view(product)).collect())
    }

    pub fn import_keys(&self, product: &str, keys: Vec<String>) -> Result<KeysImported> {
        if keys.is_empty() {
            return Err(Error::invalid("file", "it holds no key"));
        }
        let (product, keys) = (product.to_owned(), std::sync::Arc::new(keys));
        self.write(move |tx| {
            let product = tx.pool(&product)?;
            let mut added = 0;
            for key in keys.iter() {
                added += usize::from(tx.db.add_pool_key(&product.id, key)?);
            }
            let orders_completed = tx.serve_key_debts(product)?;
            Ok(KeysImported {
                added,
                known: keys.len() - added,
                orders_completed,
                keys_left: tx.db.keys_left(&product.id)?,
            })
        })
    }

    /// Thaws a pool after a restore. `used` are the keys that went out after the backup, which leave the pool.
    pub fn confirm_pool(&self, product: &str, used: Vec<String>) -> Result<ProductView> {
        let product = product.to_owned();
        self.write(move |tx| {
            let product = tx.pool(&product)?;
            for (number, key) in (1..).zip(&used) {
                // A key that was copied wrongly would leave the real one in the pool, to be sold again.
                if tx.db.licence_key(key)?.is_none_or(|known| known.product != product.id) {
                    let mend = "check its spelling or, if it was added after the backup, import it first";
                    return Err(Error::invalid(
                        "file",
                        format!("key number {number} is not one of this product's; {mend}"),
                    ));
                }
                tx.db.retire_key(&product.id, key)?;
            }
            tx.db.thaw_pool(&product.id)?;
            tx.serve_key_debts(product)?;
            tx.product_view(product)
        })
    }

    pub fn set_stock(&self, product: &str, quantity: i64) -> Result<ProductView> {
        let product = product.to_owned();
        self.write(move |tx| {
            let product = tx.product(&product)?;
            if !product.track_stock {
                return Err(Error::Conflict(format!("product {} needs track_stock = true", product.id)));
            }
            if !(0..=MOST_STOCK).contains(&quantity) {
                return Err(Error::invalid("quantity", format!("must be 0 to {MOST_STOCK}")));
            }
            tx.db.set_stock(&product.id, quantity)?;
            tx.product_view(product)
        })
    }
}

impl Tx<'_> {
    fn product(&self, id: &str) -> Result<&Product> {
        self.shop.config.catalogue.get(id).ok_or_else(|| Error::no_such("product", id))
    }

    fn pool(&self, id: &str) -> Result<&Product> {
        let product = Some(self.product(id)?).filter(|product| product.keys == Some(KeySupply::Pool));
        product.ok_or_else(|| Error::Conflict(format!("product {id} needs keys = \"pool\"")))
    }

    fn lines<'o>(&'o self, order: &'o Order) -> impl Iterator<Item = (&'o Product, i64)> {
        order.items.iter().filter_map(|item| Some((self.shop.config.catalogue.get(&item.product)?, item.quantity)))
    }

    /// Returns whether the order's own page has something to hand over.
    pub(super) fn set_goods_aside(&self, order: &Order) -> Result<bool> {
        for (product, quantity) in self.lines(order) {
            if product.keys.is_some() {
                self.give_keys(order, product, quantity)?;
            }
            if product.track_stock {
                let left = self.db.stock(&product.id)? - quantity;
                self.db.set_stock(&product.id, left)?;
                if left < 0 {
                    let short = quantity.min(-left);
                    let message = format!(
                        "Order {} is paid, but its {} is oversold by {short}.",
                        quoted(&order.id),
                        product.name
                    );
                    self.open_notice(
                        NoticeKind::Oversale,
                        &format!("{}/{}", product.id, order.id),
                        message,
                        Some(order.seq),
                    )?;
                }
            }
        }
        if let Some(product) = self.shop.config.catalogue.first_unknown(order) {
            let (id, product) = (quoted(&order.id), quoted(product));
            let message =
                format!("Order {id} is paid, but got no key or file for {product}, which has left the configuration.");
            self.open_notice(NoticeKind::NothingToDeliver, &order.id, message, Some(order.seq))?;
        }
        Ok(self.lines(order).any(|(product, _)| product.keys.is_some() || product.download.is_some()))
    }

    /// For an order that was revoked while it waited for keys, and is paid again.
    pub(super) fn assign_keys(&self, order: &Order) -> Result<()> {
        if self.db.is_owed_keys(order.seq)? {
            self.lines(order).try_for_each(|(product, _)| self.serve_key_debts(product).map(drop))?;
        }
        Ok(())
    }

    /// For an order that a lost database delivered. It took the oldest keys, but which of those we cannot know,
    /// so they leave the pool and show on no order's page.
    pub(super) fn write_off_pool_keys(&self, order: &Order) -> Result<()> {
        for (product, quantity) in self.lines(order).filter(|(product, _)| product.keys == Some(KeySupply::Pool)) {
            for unit in self.db.units_with_keys(order.seq, &product.id)? + 1..=quantity {
                self.db.take_pool_key(order.seq, &product.id, unit)?;
            }
            self.db.retire_keys_of(order.seq, &product.id)?;
            self.db.set_key_debt(order.seq, &product.id, false)?;
            self.serve_key_debts(product)?;
        }
        Ok(())
    }

    /// Gives each unit that lacks one a key. False if the pool ran out.
    fn give_keys(&self, order: &Order, product: &Product, quantity: i64) -> Result<bool> {
        let is_frozen = product.keys == Some(KeySupply::Pool) && self.db.is_pool_frozen(&product.id)?;
        for unit in self.db.units_with_keys(order.seq, &product.id)? + 1..=quantity {
            if product.keys == Some(KeySupply::Generate) {
                let key = self.shop.installation.licence_key(&order.id, &product.id, unit);
                self.db.add_generated_key(order.seq, &product.id, unit, &key)?;
            } else if is_frozen || !self.db.take_pool_key(order.seq, &product.id, unit)? {
                self.db.set_key_debt(order.seq, &product.id, true)?;
                let cause = if is_frozen { "frozen since the restore" } else { "empty" };
                let message = format!("Paid orders are waiting for keys: the pool of {} is {cause}.", product.name);
                self.open_notice(NoticeKind::EmptyPool, &product.id, message, None)?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Completes waiting orders, longest-waiting first, and returns how many.
    pub(super) fn serve_key_debts(&self, product: &Product) -> Result<usize> {
        let mut served = 0;
        for seq in self.db.orders_owed_keys(&product.id)? {
            let Some(order) = self.db.order(seq)? else { continue };
            let quantity = order.items.iter().find(|item| item.product == product.id).map_or(0, |item| item.quantity);
            if product.keys.is_some() && !self.give_keys(&order, product, quantity)? {
                return Ok(served);
            }
            self.db.set_key_debt(seq, &product.id, false)?;
            self.wake_waiting(self.db.intents_of_order(seq)?, Category::WaitingForKeys)?;
            served += 1;
        }
        if served > 0 {
            self.db
                .log(log::Level::Info, || format!("{}: keys went to {}", product.id, count(served, "waiting order")));
        }
        self.close_notice(NoticeKind::EmptyPool, &product.id)?;
        Ok(served)
    }
}
