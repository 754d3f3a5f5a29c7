//! One login.

use reqwest::{Client, header::HeaderValue};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

pub use super::wire::Answer;
use super::{credentials::Credentials, http, tls, wire};
use crate::model::*;

pub struct Session {
    client: Client,
    url: Url,
    login: wire::Login,
}

impl Session {
    pub async fn open(url: &Url, credentials: Credentials) -> Fallible<Self> {
        let Credentials { username, password, eauth, identity, trusted } = credentials;
        let client = http::client(url, tls::config(trusted, identity)?)?;
        let form = json!({"username": username, "password": password.expose_secret(), "eauth": eauth});
        let reply = http::send(client.post(format!("{url}login")).json(&form)).await?;
        Ok(Self { client, url: url.clone(), login: wire::login(&reply, &username, &eauth)? })
    }

    /// One function for each request: of several, some may have run although the reply is a 401.
    pub async fn call(&self, call: &Value) -> Fallible<Answer> {
        let token = HeaderValue::from_str(self.login.token.expose_secret());
        let mut token = token.map_err(|_| Fault::SaltFailed.because("salt-api's token is not fit for a header"))?;
        token.set_sensitive(true);
        let reply = http::send(self.client.post(self.url.clone()).header("X-Auth-Token", token).json(&[call])).await?;
        wire::answer(&reply, call, &self.login)
    }
}
