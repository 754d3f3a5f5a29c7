//! SSM Parameter Store.

use aws_sdk_ssm::Client;
use secrecy::SecretString;

use super::error::call;
use crate::{
    model::{Fallible, Fault},
    ports::SecretStore,
};

pub struct Parameters(pub(super) Client);

impl SecretStore for Parameters {
    async fn secret(&self, name: &str) -> Fallible<SecretString> {
        let request = self.0.get_parameter().name(name).with_decryption(true);
        let value = match call(&format!("ssm:GetParameter on {name}"), request.send()).await {
            Ok(output) => output.parameter.and_then(|parameter| parameter.value),
            Err(error) if error.is("ParameterNotFound") => None,
            Err(error) => return Err(error.into()),
        };
        value.map(Into::into).ok_or_else(|| {
            let message =
                format!("the parameter {name} does not exist; create it in saltgate's own account and region");
            Fault::BadParameter.because(message)
        })
    }
}
