//! Orders that a shop registers, and sending a paid one again.

pub mod collected;
pub mod register;
pub mod resend;
