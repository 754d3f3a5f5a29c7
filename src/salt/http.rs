//! One HTTP exchange, bounded in time and size.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode, header::ACCEPT, redirect, tls::TlsInfo};
use rustls::ClientConfig;
use tokio::time::timeout;
use url::Url;

use super::{
    limits::{self, Excess},
    tls,
};
use crate::model::{Failure, Fallible, Fault, causes};

/// A master with many keys is slow.
const CALL_LIMIT: Duration = Duration::from_secs(60);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// A proxy that buffers an endless stream never passes its status on.
const STATUS_LIMIT: Duration = Duration::from_secs(15);
/// Below CherryPy's 10 s, so that no write is sent down a connection that it is closing.
const IDLE_LIMIT: Duration = Duration::from_secs(5);

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// Set when the body must not be parsed.
    pub excess: Option<Excess>,
    /// The server's own, in DER.
    pub certificate: Option<Vec<u8>>,
}

pub fn client(url: &Url, tls: ClientConfig) -> Fallible<Client> {
    // A redirect would carry the password or the token to wherever it points.
    let builder = Client::builder().redirect(redirect::Policy::none()).tls_backend_preconfigured(tls);
    // So would a proxy from the environment, without TLS.
    let builder = if url.scheme() == "http" { builder.no_proxy() } else { builder };
    builder
        .user_agent(concat!("saltgate/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_LIMIT)
        .pool_idle_timeout(IDLE_LIMIT)
        .tls_info(true)
        .build()
        .map_err(unreachable)
}

pub async fn send(request: RequestBuilder) -> Fallible<Reply> {
    let exchange = async {
        let mut response = request.header(ACCEPT, "application/json").send().await.map_err(unreachable)?;
        let (mut body, mut is_cut) = (Vec::new(), false);
        while !is_cut && let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            let room = limits::REPLY_BYTES - body.len();
            is_cut = chunk.len() > room;
            body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        }
        let certificate = response.extensions().get().and_then(TlsInfo::peer_certificate).map(Vec::from);
        Ok(Reply { status: response.status(), excess: limits::of_reply(&body, is_cut), body, certificate })
    };
    timeout(CALL_LIMIT, exchange).await.unwrap_or_else(|_| Err(no_answer(CALL_LIMIT)))
}

/// Leaves the body unread.
pub async fn status_of(request: RequestBuilder) -> Fallible<u16> {
    let response = timeout(STATUS_LIMIT, request.send()).await.map_err(|_| no_answer(STATUS_LIMIT))?;
    Ok(response.map_err(unreachable)?.status().as_u16())
}

pub fn no_answer(limit: Duration) -> Failure {
    Fault::SaltUnreachable.because(format!(
        "salt-api gave no answer in {:.0} s; it hangs when salt-master is down or overloaded, so check that service",
        limit.as_secs_f32()
    ))
}

fn unreachable(error: reqwest::Error) -> Failure {
    if let Some(tls) = causes(&error).find_map(|cause| cause.downcast_ref()) {
        return tls::explain(tls);
    }
    let cause = causes(&error).last().map(ToString::to_string).unwrap_or_default();
    Fault::SaltUnreachable.because(if error.is_connect() {
        format!("cannot connect to salt-api ({cause}); check SaltApiUrls, that salt-api runs, and the network between")
    } else {
        format!(
            "the connection to salt-api broke ({cause}); check salt-api's log, the scheme in SaltApiUrls, \
             and whether it asks for a client certificate"
        )
    })
}
