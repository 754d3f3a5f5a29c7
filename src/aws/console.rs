//! An instance's serial console.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{accounts::Clients, error::call};
use crate::model::{Console, Fallible, Fault, InstanceId};

pub async fn read(clients: &Clients, instance: &InstanceId) -> Fallible<Console> {
    // Only Nitro instances have the latest text. Asking is the only way to tell: EC2 lists every hypervisor as `xen`.
    for is_latest in [true, false] {
        clients.reading_consoles.wait().await;
        let request =
            clients.ec2().get_console_output().instance_id(instance.as_str()).set_latest(is_latest.then_some(true));
        let mut encoded = match call("ec2:GetConsoleOutput", request.send()).await {
            Err(error) if error.is("UnsupportedOperation") => continue,
            reply => reply?.output.unwrap_or_default(),
        };
        encoded.retain(|c| !c.is_whitespace());
        let text = BASE64_STANDARD.decode(encoded);
        let text = text.map_err(|_| Fault::AwsFailed.because("ec2:GetConsoleOutput gave no base64"))?;
        return Ok(match Console::read(&String::from_utf8_lossy(&text), instance) {
            Console::Silent if !is_latest => Console::Delayed,
            console => console,
        });
    }
    Ok(Console::Unsupported)
}
