//! What tests assert of a whole shop.

use super::*;

impl Shop {
    /// The shop's only paid order got one of every effect, one key and one unit of stock.
    #[track_caller]
    pub fn assert_delivered_once(&self, id: &str) {
        self.settle();
        let order = self.order(id);
        assert_eq!(order["state"], "paid", "{order:#}");
        assert_eq!(order["keys"].as_array().unwrap().len(), 1);
        let shipped: Vec<Value> = self
            .receiver
            .calls()
            .iter()
            .map(|call| call.json()["data"]["order"]["id"].clone())
            .collect();
        assert_eq!(shipped, [id]);
        assert_eq!(self.smtp.mailbox().mail.len(), 1);
        assert_eq!(self.list("products")[0]["stock"], 99_999);
    }

    /// As `assert_delivered_once`, with one sale in the ledger.
    #[track_caller]
    pub fn assert_once(&self, id: &str) {
        self.assert_delivered_once(id);
        assert_eq!(self.list("ledger?state=sale").len(), 1);
    }

    #[track_caller]
    pub fn assert_nothing_delivered(&self) {
        self.settle();
        assert_eq!(
            (self.receiver.count(), self.smtp.mailbox().mail.len()),
            (0, 0)
        );
        assert_eq!(self.stats()["orders"]["paid"], 0);
    }
}

/// Every test ends by checking the database's invariants, and that the log holds no id that opens an order.
impl Drop for Shop {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.server.iter().for_each(|server| {
                eprintln!(
                    "the server's log ends:\n{}",
                    server
                        .log()
                        .lines()
                        .rev()
                        .take(30)
                        .collect::<Vec<_>>()
                        .join("\n")
                )
            });
        } else if let Some(log) = self.server.take().map(|server| server.log()) {
            let database = self.database();
            let sql = "SELECT coalesce(checkout_id, id) FROM payments WHERE spent AND (provider = 'btcpay' OR checkout_id IS NOT NULL)";
            let logged: HashSet<&str> = log
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .collect();
            for id in database
                .prepare(sql)
                .unwrap()
                .query_map([], |row| row.get::<_, String>(0))
                .unwrap()
            {
                assert!(
                    !logged.contains(id.unwrap().as_str()),
                    "the log holds an id that opens an order"
                );
            }
            for (rule, query) in include_str!("../../../sql/invariants.sql")
                .split("\n\n-- ")
                .skip(1)
                .filter_map(|block| block.split_once('\n'))
            {
                assert_eq!(
                    database
                        .query_row(query, [], |row| row.get::<_, i64>(0))
                        .unwrap(),
                    0,
                    "broken: {rule}"
                );
            }
        }
    }
}
