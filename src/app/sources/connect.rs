//! Creating or repairing a source's webhook at its provider.

use super::refused;
use crate::{
    app::notices,
    context::{App, Error, Result},
    domain::notice::NoticeKind,
};

/// Says what it did.
pub fn connect(app: &App, name: &str) -> Result<String> {
    let (source, config) = (app.shop.source(name)?, app.config());
    let Some(setup) = source.provider.setup() else {
        return Err(Error::Conflict(format!(
            "paidonce cannot set up webhooks at {}",
            source.config.provider.title()
        )));
    };
    if config.public_url.is_none()
        && !source
            .config
            .connection
            .url
            .as_deref()
            .is_some_and(is_loopback)
    {
        let fix = "is missing; set it to the address at which the provider reaches paidonce";
        return Err(config.file.error("public_url", fix).into());
    }
    let url = config.webhook_url(source.name());
    let found = setup.find_webhook(&url)?;
    // If its webhooks are being refused, the secret that we hold is no longer the provider's.
    let is_refused = app
        .read(|tx| refused::reported(tx, source.name()))?
        .is_some();
    let known_secret = source.secrets.preferred().filter(|_| !is_refused);
    let secret = setup.set_webhook(&url, found.as_ref(), known_secret.as_ref())?;
    let mut report = match found.as_ref().map(|webhook| webhook.defects.as_slice()) {
        None => format!("Created the webhook to {url}."),
        Some(_) if is_refused => {
            format!("The webhook to {url} was being refused, and has a new secret.")
        }
        Some([]) => format!("The webhook to {url} is in order."),
        Some(defects) => format!(
            "Repaired the webhook to {url}: it no longer {}.",
            defects.join(" or ")
        ),
    };
    if let Some(path) = source.secrets.keep(&secret)? {
        report += &format!(
            " Its signing secret is in {}, which the source now uses.",
            path.display()
        );
    }
    let name = source.name().to_owned();
    app.write(move |tx| notices::close(tx, NoticeKind::WebhooksRefused, &name))?;
    Ok(report)
}

fn is_loopback(url: &str) -> bool {
    url::Url::parse(url)
        .is_ok_and(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
}
