//! An instance's serial console.

use aws_sdk_ec2::Client;
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{error::call, throttle::Throttle};
use crate::model::{Console, Fallible, Fault, InstanceId};

pub async fn read(ec2: &Client, throttle: &Throttle, instance: &InstanceId) -> Fallible<Console> {
    // Only Nitro has the latest text. Nothing else tells Xen apart: EC2 gives both the hypervisor `xen`.
    for is_latest in [true, false] {
        throttle.turn().await;
        let request = ec2.get_console_output().instance_id(instance.as_str()).set_latest(is_latest.then_some(true));
        let mut encoded = match call("ec2:GetConsoleOutput", request.send()).await {
            Err(refusal) if refusal.is("UnsupportedOperation") => continue,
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
