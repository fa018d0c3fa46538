//! The guided `init`. Each group of questions is asked again until its answers check out.

use std::path::Path;

use anyhow::Result;
use dialoguer::{Confirm, Input, Password, Select};

use super::Init;
use crate::domain::states::ProviderKind;

/// Offers the last answer again, for mending. An empty answer is none.
fn ask(question: &str, answer: &mut Option<String>) -> Result<bool> {
    let input = Input::<String>::new().with_prompt(question).with_initial_text(answer.take().unwrap_or_default());
    *answer = Some(input.allow_empty(true).interact_text()?.trim().to_owned()).filter(|text| !text.is_empty());
    Ok(answer.is_some())
}

fn ask_secret(question: &str, answer: &mut Option<String>) -> Result<bool> {
    let typed = Password::new().with_prompt(format!("{question} (hidden)")).allow_empty_password(true).interact()?;
    *answer = Some(typed.trim().to_owned()).filter(|text| !text.is_empty());
    Ok(answer.is_some())
}

impl Init {
    pub(super) fn ask(&mut self, path: &Path, token: &str) -> Result<()> {
        let groups: [fn(&mut Self) -> Result<()>; 4] =
            [Self::ask_source, Self::ask_address, Self::ask_product, Self::ask_mail];
        // One from the environment waits for its turn, as it does not check out without an address.
        let mail_server = self.smtp_url.take();
        for (number, group) in groups.into_iter().enumerate() {
            self.smtp_url = mail_server.clone().filter(|_| number == groups.len() - 1);
            group(self)?;
            while let Err(error) = self.check(path, token, number == 0) {
                eprintln!("That will not work: {error}\n");
                group(self)?;
            }
            eprintln!();
        }
        if self.public_url.is_some() && self.api_key.is_some() && self.secret.is_none() {
            self.connect =
                Confirm::new().with_prompt("Create the webhook at the provider now?").default(true).interact()?;
        }
        Ok(())
    }

    fn ask_source(&mut self) -> Result<()> {
        let is_stripe = self.provider == Some(ProviderKind::Stripe);
        let choice = Select::new()
            .with_prompt("Where do payments come from?")
            .items(["BTCPay Server", "Stripe"])
            .default(is_stripe.into())
            .interact()?;
        self.provider = Some(ProviderKind::ALL[choice]);
        (self.secret, self.proxy) = (None, None);
        if self.provider == Some(ProviderKind::Stripe) {
            (self.url, self.store_id) = (None, None);
            if !ask_secret("A restricted API key, rk_…, or nothing to use a webhook alone", &mut self.api_key)? {
                ask_secret("The webhook's signing secret, whsec_…", &mut self.secret)?;
            }
            return Ok(());
        }
        ask("BTCPay's address, such as https://btcpay.example.com", &mut self.url)?;
        if self.url.as_ref().is_some_and(|url| url.contains(".onion")) {
            self.proxy = Some("socks5h://127.0.0.1:9050".to_owned());
            ask("Tor's SOCKS proxy", &mut self.proxy)?;
        }
        ask("The Store Id (Settings > General)", &mut self.store_id)?;
        ask_secret("An API key that can view invoices (Account > API Keys)", &mut self.api_key).map(drop)
    }

    fn ask_address(&mut self) -> Result<()> {
        ask(
            "This server's public address, such as https://pay.example.com, or nothing if it has none",
            &mut self.public_url,
        )
        .map(drop)
    }

    fn ask_product(&mut self) -> Result<()> {
        let is_stripe = self.provider == Some(ProviderKind::Stripe);
        let question = if is_stripe {
            "A short id for your first product, or nothing to skip"
        } else {
            "Your first product's item id at the Point of Sale, or nothing to skip"
        };
        if ask(question, &mut self.product)? {
            ask("Its name for buyers", &mut self.name)?;
            ask("Its price, such as 25.00 USD", &mut self.price)?;
            is_stripe.then(|| ask("Its Payment Link's id, plink_…", &mut self.stripe_link)).transpose()?;
            self.keys = Confirm::new().with_prompt("Give each buyer a licence key?").default(true).interact()?;
            // A download is reached by a link, which needs the public address.
            self.public_url
                .is_some()
                .then(|| ask("A file for buyers to download, or nothing", &mut self.file))
                .transpose()?;
        }
        Ok(())
    }

    fn ask_mail(&mut self) -> Result<()> {
        let is_given = self.smtp_url.is_some() && self.from.is_none();
        if is_given
            || ask_secret(
                "A mail server for receipts, as smtps://user:password@host, or nothing to skip",
                &mut self.smtp_url,
            )?
        {
            ask("Your address: receipts come from it, and alerts go to it", &mut self.from)?;
        }
        Ok(())
    }
}
