//! saltgate keeps a Salt master's minion keys in step with an EC2 fleet.
//!
//! Imports run one way. `lambda` and `cli` build an `app`, which has `run` make passes. A pass has `observe` read,
//! `plan` decide and `apply` write, and they reach `salt` and `aws` through `ports`. All of them speak `model`.
//! Beside the passes stand `doctor`, which probes `salt` and `aws` directly, and `init`, which prepares an account.

mod app;
mod apply;
mod aws;
mod background;
mod cli;
mod clock;
mod doctor;
mod groups;
mod init;
mod lambda;
mod model;
mod observe;
mod output;
mod payload;
mod plan;
mod ports;
mod run;
mod salt;
mod settings;
#[cfg(test)]
mod sim;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    if std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some_and(|address| !address.is_empty()) {
        lambda::serve().await
    } else {
        cli::run().await
    }
}
