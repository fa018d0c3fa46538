//! Payments: deciding on them, the owner's review, and refunds.

pub mod apply;
mod matching;
pub mod refunds;
pub mod review;
