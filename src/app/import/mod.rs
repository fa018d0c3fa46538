//! Orders and licence keys from files, as spreadsheets and people save them. All of a file goes in, or none.

mod amount;
mod keys;
mod orders;
mod table;

pub use keys::read_keys;
pub use orders::{OrdersImported, import_orders};

use crate::context::Error;

pub const LARGEST_FILE: usize = 32 << 20;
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

fn decode(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > LARGEST_FILE {
        return Err(refusal(" It is larger than 32 MiB; split it."));
    }
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => {
            Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => Err(refusal(
            " It is not UTF-8 text; in a spreadsheet, save it as \"CSV UTF-8\".",
        )),
    }
}
