//! Orders: registering one, fulfilling one with no payment, and sending a paid one again.

pub mod collected;
pub mod register;
pub mod resend;

pub mod recover;
pub mod unpaid_for;

pub mod cancel;
