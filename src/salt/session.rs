//! One login.

use reqwest::{Client, RequestBuilder, header::HeaderValue};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

pub use super::wire::Answer;
use super::{credentials::Credentials, http, tls, wire};
use crate::model::{Fallible, Fault};

pub struct Session {
    client: Client,
    url: Url,
    login: wire::Login,
}

/// A login that the server answered. Its certificate is known even if it refused the login.
pub struct Attempt {
    pub certificate: Option<Vec<u8>>,
    pub session: Fallible<Session>,
}

impl Session {
    pub async fn attempt(url: &Url, credentials: Credentials) -> Fallible<Attempt> {
        let Credentials { parameter, username, password, eauth, identity, trusted } = credentials;
        let client = http::client(url, tls::config(trusted, identity)?)?;
        let form = json!({"username": username, "password": password.expose_secret(), "eauth": eauth});
        let reply = http::send(client.post(format!("{url}login")).json(&form)).await?;
        let session =
            wire::login(&reply, &username, &eauth, &parameter).map(|login| Self { client, url: url.clone(), login });
        Ok(Attempt { certificate: reply.certificate, session })
    }

    pub fn perms(&self) -> &Value {
        &self.login.perms
    }

    /// One function for each request: of several, some may have run although the reply is a 401.
    pub async fn call(&self, call: &Value) -> Fallible<Answer> {
        let reply = http::send(self.with_token(self.client.post(self.url.clone()))?.json(&[call])).await?;
        wire::answer(&reply, call, &self.login)
    }

    pub async fn status_of(&self, path: &str) -> Fallible<u16> {
        http::status_of(self.with_token(self.client.get(format!("{}{path}", self.url)))?).await
    }

    fn with_token(&self, request: RequestBuilder) -> Fallible<RequestBuilder> {
        let token = HeaderValue::from_str(self.login.token.expose_secret());
        let mut token = token.map_err(|_| Fault::SaltFailed.because("salt-api's token is not fit for a header"))?;
        token.set_sensitive(true);
        Ok(request.header("X-Auth-Token", token))
    }
}
