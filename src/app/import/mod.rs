//! Orders, customers and licence keys from files, as spreadsheets and people save them. A file with a mistake changes nothing.

mod amount;
mod customers;
mod keys;
mod orders;
mod pool_checks;
mod table;

pub use customers::{CustomersImported, import_customers};
pub use keys::{import_keys, read_keys, remove_keys};
pub use orders::{OrdersImported, import_orders};

use std::borrow::Cow;

use crate::context::Error;

pub const LARGEST_FILE: usize = 32 << 20;
/// Rows to a transaction, so that webhooks never wait long behind an import.
const BATCH: usize = 500;
const ERRORS_SHOWN: usize = 20;

/// What is wrong with a file, line by line.
#[derive(Default)]
struct Errors {
    shown: Vec<String>,
    total: usize,
}

impl Errors {
    fn add(&mut self, line: u64, message: impl std::fmt::Display) {
        self.total += 1;
        if self.shown.len() < ERRORS_SHOWN {
            self.shown.push(format!("line {line}: {message}"));
        }
    }

    fn finish(mut self) -> Result<(), Error> {
        if self.total > self.shown.len() {
            self.shown
                .push(format!("and {} more", self.total - self.shown.len()));
        }
        if self.total == 0 {
            Ok(())
        } else {
            Err(refusal(&format!("\n{}", self.shown.join("\n"))))
        }
    }
}

fn refusal(cause: &str) -> Error {
    Error::invalid("file", format!("nothing was imported.{cause}"))
}

fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    if bytes.len() > LARGEST_FILE {
        return Err(refusal(" It is larger than 32 MiB; split it."));
    }
    match encoding_rs::UTF_8.decode(bytes) {
        (mut text, _, false) if !text.contains('\0') => {
            for line_end in ["\r\n", "\r"] {
                if text.contains(line_end) {
                    text = text.replace(line_end, "\n").into();
                }
            }
            Ok(text)
        }
        _ => Err(refusal(
            " It is not UTF-8 text; in a spreadsheet, save it as \"CSV UTF-8\".",
        )),
    }
}
