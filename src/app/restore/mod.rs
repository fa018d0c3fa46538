//! A database that may be an older copy: putting its work in doubt, and ending that doubt.

mod answer;
pub mod apart;
pub mod clear;
pub mod doubt;
pub mod lost_word;
pub mod pools;

pub use answer::{count_payment_as_delivered, resume};
