//! The guided `init`. Each group of questions is asked again until its answers check out.

use std::{io, path::Path};

use anyhow::Result;
use dialoguer::{Confirm, Input, Password, Select};
use toml::Table;

use super::{answers::Answers, check};
use crate::providers::{Prompt, Registry};

/// Keeps each answer in a table, and offers the last one again when a question is repeated.
struct Terminal<'a>(&'a mut Table);

impl Terminal<'_> {
    fn keep(&mut self, key: &str, typed: &str) -> Option<String> {
        let answer = typed.trim();
        if answer.is_empty() {
            self.0.remove(key);
            return None;
        }
        self.0.insert(key.to_owned(), answer.into());
        Some(answer.to_owned())
    }
}

impl Prompt for Terminal<'_> {
    fn ask(&mut self, key: &str, question: &str, suggestion: &str) -> io::Result<Option<String>> {
        let last = self
            .0
            .get(key)
            .and_then(toml::Value::as_str)
            .unwrap_or(suggestion);
        let typed = ask_line(question, last)?;
        Ok(self.keep(key, &typed))
    }

    fn ask_hidden(&mut self, key: &str, question: &str) -> io::Result<Option<String>> {
        let typed = Password::new()
            .with_prompt(format!("{question} (hidden)"))
            .allow_empty_password(true)
            .interact()?;
        Ok(self.keep(key, &typed))
    }
}

fn ask_line(question: &str, initial: &str) -> io::Result<String> {
    Ok(Input::<String>::new()
        .with_prompt(question)
        .with_initial_text(initial)
        .allow_empty(true)
        .interact_text()?)
}

/// Fills in the answers, and returns whether to create the webhook.
pub fn ask(answers: &mut Answers, path: &Path, basics: &str) -> Result<bool> {
    // A mail server from the environment waits for its turn, as it does not check out without an address.
    let smtp = std::mem::take(&mut answers.smtp);
    ask_until_right(answers, path, basics, true, ask_source)?;
    ask_until_right(answers, path, basics, false, ask_address)?;
    ask_until_right(answers, path, basics, false, ask_product)?;
    answers.smtp = smtp;
    ask_until_right(answers, path, basics, false, ask_mail)?;

    let can_connect =
        answers.top.contains_key("public_url") && answers.source.contains_key("api_key");
    if !can_connect || answers.source.contains_key("secret") {
        return Ok(false);
    }
    Ok(Confirm::new()
        .with_prompt("Create the webhook at the provider now?")
        .default(true)
        .interact()?)
}

fn ask_until_right(
    answers: &mut Answers,
    path: &Path,
    basics: &str,
    asks_provider: bool,
    group: fn(&mut Answers) -> Result<()>,
) -> Result<()> {
    group(answers)?;
    while let Err(error) = check(answers, path, basics, asks_provider) {
        eprintln!("That will not work: {error}\n");
        group(answers)?;
    }
    eprintln!();
    Ok(())
}

fn ask_source(answers: &mut Answers) -> Result<()> {
    let providers: Vec<_> = Registry::default()
        .all()
        .filter(|provider| provider.guide().is_some())
        .collect();
    let last = providers.iter().position(|provider| {
        answers
            .provider
            .is_some_and(|last| last.name() == provider.name())
    });
    let choice = Select::new()
        .with_prompt("Where do payments come from?")
        .items(providers.iter().map(|provider| provider.title()))
        .default(last.unwrap_or(0))
        .interact()?;
    if last != Some(choice) {
        answers.source.clear();
    }
    // These are asked for only after certain other answers, which may now change.
    answers
        .source
        .retain(|key, _| key != "secret" && key != "proxy");
    answers.provider = Some(providers[choice]);
    Ok(answers
        .guide()?
        .ask_about_source(&mut Terminal(&mut answers.source))?)
}

fn ask_address(answers: &mut Answers) -> Result<()> {
    let question =
        "This server's public address, such as https://pay.example.com, or nothing if it has none";
    let mut top = Terminal(&mut answers.top);
    top.ask("public_url", question, "")?;
    top.ask("shop_name", "Your shop's name, for buyers", "")?;
    top.ask(
        "support_email",
        "The email address that buyers write to with questions",
        "",
    )?;
    Ok(())
}

fn ask_product(answers: &mut Answers) -> Result<()> {
    let guide = answers.guide()?;
    let id = ask_line(
        guide.product_question(),
        &answers.product_id.take().unwrap_or_default(),
    )?;
    if id.trim().is_empty() {
        return Ok(());
    }
    answers.product_id = Some(id.trim().to_owned());
    let mut product = Terminal(&mut answers.product);
    product.ask("name", "Its name for buyers", "")?;
    product.ask("price", "Its price, such as 25.00 USD", "")?;
    guide.ask_about_product(&mut product)?;
    let has_keys = Confirm::new()
        .with_prompt("Give each buyer a licence key?")
        .default(true)
        .interact()?;
    product.keep("keys", if has_keys { "generate" } else { "" });
    // A download is reached by a link, which needs the public address.
    if answers.top.contains_key("public_url") {
        product.ask("file", "A file for buyers to download, or nothing", "")?;
        let has_page = answers.source.contains_key("api_key")
            && Confirm::new()
                .with_prompt("Give it a buy page, to link to from your site?")
                .default(true)
                .interact()?;
        product.keep("buy", if has_page { super::SOURCE } else { "" });
    }
    Ok(())
}

fn ask_mail(answers: &mut Answers) -> Result<()> {
    let is_from_environment =
        answers.smtp.contains_key("url") && !answers.smtp.contains_key("from");
    let mut smtp = Terminal(&mut answers.smtp);
    let question = "A mail server for receipts, as smtps://user:password@host, or nothing to skip";
    if is_from_environment || smtp.ask_hidden("url", question)?.is_some() {
        smtp.ask(
            "from",
            "Your address: receipts come from it, and alerts go to it",
            "",
        )?;
    }
    Ok(())
}
