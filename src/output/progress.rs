//! One line that shows on a terminal that work goes on. In a pipe it shows nothing.

use std::{
    io::{self, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

#[derive(Clone)]
pub struct Progress(ProgressBar);

/// Where a line of the log goes.
pub(super) enum Place {
    /// On standard error, above the progress.
    Above,
    /// In the progress line, until the next one comes.
    Within,
}

pub(super) struct Writer(ProgressBar, Place);

impl Progress {
    pub fn start(message: String) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = ProgressBar::new_spinner().with_style(style).with_message(message);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self(bar)
    }

    pub fn end(&self) {
        self.0.finish_and_clear();
    }

    pub(super) fn writer(&self, place: Place) -> Writer {
        Writer(self.0.clone(), place)
    }
}

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match self.1 {
            Place::Above => self.0.suspend(|| io::stderr().write_all(line))?,
            Place::Within => self.0.set_message(String::from_utf8_lossy(line).trim().to_owned()),
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
