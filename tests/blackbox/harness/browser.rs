//! A signed-in owner, as far as plain HTTP can play one.

use super::*;

pub struct Browser<'a> {
    shop: &'a Shop,
    cookie: String,
}

pub fn form(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields)
        .finish()
}

pub fn try_token(shop: &Shop, token: &str) -> Answer {
    let headers = [("content-type", "application/x-www-form-urlencoded")];
    request(
        "POST",
        &format!("{}/sign-in", shop.server().admin),
        &headers,
        Some(form(&[("token", token)]).as_bytes()),
    )
}

impl<'a> Browser<'a> {
    pub fn sign_in(shop: &'a Shop) -> Self {
        let cookie = try_token(shop, TOKEN).header("set-cookie").to_owned();
        ["HttpOnly", "SameSite=Strict"]
            .iter()
            .for_each(|flag| assert_has(&cookie, flag));
        Self {
            shop,
            cookie: cookie.split(';').next().unwrap().to_owned(),
        }
    }

    pub fn get(&self, path: &str) -> Answer {
        request(
            "GET",
            &format!("{}{path}", self.shop.server().admin),
            &[("cookie", &self.cookie)],
            None,
        )
    }

    pub fn csrf(&self) -> String {
        self.get("/")
            .text
            .split("name=\"csrf\" value=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .to_owned()
    }

    pub fn post(&self, origin: &str, fields: &[(&str, &str)]) -> Answer {
        request(
            "POST",
            &format!("{}/act", self.shop.server().admin),
            &[("cookie", &self.cookie), ("origin", origin)],
            Some(form(fields).as_bytes()),
        )
    }

    /// Returns the page that follows.
    pub fn click(&self, fields: &[(&str, &str)]) -> String {
        let answer = self.post(
            &self.shop.server().admin,
            &[fields, &[("csrf", &self.csrf())]].concat(),
        );
        self.get(answer.header("location")).text
    }
}
