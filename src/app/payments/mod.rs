//! Payments: deciding on them, the owner's review, and refunds.

mod matching;
pub mod refunds;
pub mod review;
pub mod settle;
