//! What `init` has been told, and the configuration that it makes of that.

use anyhow::{Context as _, Result, anyhow};
use toml::{Table, Value};

use super::SOURCE;
use crate::providers::{Guide, ProviderType};

#[derive(Default)]
pub struct Answers {
    pub provider: Option<&'static dyn ProviderType>,
    /// The keys at the top of the file.
    pub top: Table,
    pub source: Table,
    /// As it was typed.
    pub product_id: Option<String>,
    pub product: Table,
    pub smtp: Table,
}

/// A table of those of the keys that have a value.
pub fn table<const N: usize>(entries: [(&str, Option<String>); N]) -> Table {
    entries
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), Value::from(value?))))
        .collect()
}

fn section(name: &str, values: &Table) -> String {
    format!("\n[{name}]\n{values}")
}

impl Answers {
    pub fn guide(&self) -> Result<&'static dyn Guide> {
        self.provider
            .and_then(ProviderType::guide)
            .context("that provider is set up by editing the configuration")
    }

    pub fn to_toml(&self, basics: &str) -> Result<String> {
        let mut file = format!(
            "# Paths are relative to this file. After a change, reload it from the dashboard.\n\
             {basics}{}",
            self.top
        );
        let mut source = self.source.clone();
        self.guide()?.complete_source(&mut source);
        let provider = self.provider.map_or("", ProviderType::name);
        file += &format!("\n[sources.{SOURCE}]\nprovider = \"{provider}\"\n{source}");

        if let Some(typed_id) = &self.product_id {
            let id = typed_id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
            let mut product = self.product.clone();
            product.entry("name").or_insert(typed_id.as_str().into());
            self.guide()?
                .complete_product(&mut product, &id, typed_id)
                .map_err(|missing| anyhow!(missing))?;
            file += &section(&format!("products.{id}"), &product);
        }
        if self.smtp.contains_key("url") {
            file += &section("smtp", &self.smtp);
            file += "\n[effects.receipt]\non = \"order.paid\"\ntype = \"email\"\n";
            file += "\n\
                 [effects.alerts]\n\
                 on = [\"payment.needs_review\", \"intent.failed\", \"attention\"]\n\
                 type = \"email\"\n";
            if let Some(owner) = self.smtp.get("from") {
                file += &format!("to = {owner}\n");
            }
        }
        Ok(file)
    }
}
