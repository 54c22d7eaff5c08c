//! Ctrl-C and Ctrl-Break.

use std::io;

use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

use super::Kind;

#[derive(Debug)]
pub(super) struct Sources(CtrlC, CtrlBreak);

impl Sources {
    pub(super) fn register() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    pub(super) async fn next(&mut self) -> Kind {
        tokio::select! {
            _ = self.0.recv() => Kind::Other,
            _ = self.1.recv() => Kind::Other,
        }
    }
}
