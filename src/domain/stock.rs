//! Stock. The buyer has paid already, so a sale that it cannot cover still goes through.

pub struct Taken {
    /// Negative when oversold.
    pub left: i64,
    /// The units of this sale that were not in stock.
    pub oversold: i64,
}

pub fn take(in_stock: i64, quantity: i64) -> Taken {
    let left = in_stock - quantity;
    Taken {
        left,
        oversold: (-left).clamp(0, quantity),
    }
}
