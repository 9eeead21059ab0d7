//! A dashboard session, without a real browser.

use reqwest::Method;

use super::*;

/// Those that the reply sets, if any, replace those that the client had.
pub fn with_cookies(http: &Rest, reply: &Reply) -> Rest {
    let set = reply.headers.get_all("set-cookie");
    let cookies: Vec<_> = set.iter().filter_map(|set| set.to_str().unwrap().split(';').next()).collect();
    if cookies.is_empty() { http.clone() } else { http.with_header("cookie", &cookies.join("; ")) }
}

pub struct Browser {
    /// Carries the cookie.
    pub http: Rest,
    pub form_token: String,
}

impl Browser {
    pub async fn new(http: &Rest) -> Self {
        Self::arriving(http, "/sign-in").await
    }

    /// As the user whose key `client` has.
    pub async fn signed_in(house: &TestHouse, client: &Rest) -> Self {
        let link = text(&client.post("/auth/login-link", "{}").await.expect(201)["url"]);
        let link = link.replacen(&house.url, "", 1);
        let pressed = Self::arriving(&house.anonymous(), &link).await.press(&link).await;
        Self::arriving(&with_cookies(&house.anonymous(), &pressed), "/account").await
    }

    /// At a page that has a form.
    pub async fn arriving(http: &Rest, address: &str) -> Self {
        let page = http.get(&format!("/{address}")).await;
        let form_token = page.body.split_once(r#"name="form_token" value=""#).unwrap().1.split('"').next().unwrap();
        Self { http: with_cookies(http, &page), form_token: form_token.into() }
    }

    /// Sends a form that is only a button.
    pub async fn press(&self, address: &str) -> Reply {
        self.send(Method::POST, address, &format!("form_token={}", self.form_token)).await
    }

    pub async fn send(&self, method: Method, address: &str, form: &str) -> Reply {
        let form = if method == Method::GET { String::new() } else { form.into() };
        let request = self.http.request(method, &format!("/{address}"));
        Reply::to(request.header("content-type", "application/x-www-form-urlencoded").body(form)).await
    }
}

pub fn leads_to_sign_in(reply: &Reply) -> bool {
    reply.header("location").is_some_and(|address| address.starts_with("/sign-in"))
}
