//! Payments: deciding on them, the owner's review, and refunds.

pub mod apply;
pub mod books;
pub mod matching;
pub mod refunds;
pub mod review;
pub mod watch;
