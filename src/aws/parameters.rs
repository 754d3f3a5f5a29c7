//! SSM Parameter Store.

use aws_sdk_ssm::Client;
use secrecy::SecretString;

use super::error::{CALL_LIMIT, Login, call_as, unless};
use crate::{
    model::{Fallible, Fault},
    ports::SecretStore,
};

pub struct Parameters(pub(super) Client);

impl SecretStore for Parameters {
    async fn secret(&self, name: &str) -> Fallible<SecretString> {
        read(&self.0, Login::Role, name).await?.map(Into::into).ok_or_else(|| {
            let fix = "create it in saltgate's own account and region";
            Fault::BadParameter.because(format!("the parameter {name} does not exist; {fix}"))
        })
    }
}

/// `None` if there is none.
pub async fn read(ssm: &Client, login: Login, name: &str) -> Fallible<Option<String>> {
    let request = ssm.get_parameter().name(name).with_decryption(true);
    let reply = call_as(login, CALL_LIMIT, &format!("ssm:GetParameter on {name}"), request.send()).await;
    Ok(unless(&["ParameterNotFound"], reply)?.and_then(|output| output.parameter?.value))
}
