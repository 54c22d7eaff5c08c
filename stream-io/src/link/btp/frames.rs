//! The login's WebSocket frames. `tungstenite` logs every frame that it writes or reads, in full, at
//! `trace` level, so the one message with the token in it goes around that library's socket.

use std::io::{self, Cursor};

use async_tungstenite::tungstenite::{
    Message,
    protocol::frame::{
        Frame, FrameHeader,
        coding::{Control, Data, OpCode},
    },
};
use bytes::Bytes;
use futures_util::{AsyncReadExt, AsyncWriteExt};

use super::messages::{MAX_MESSAGE_LEN, WebSocket};
use crate::random;

/// Writes a client's first message.
pub(super) async fn write_login(socket: &mut WebSocket, login: Bytes) -> io::Result<()> {
    let (mut frame, mut bytes) = (Frame::message(login, OpCode::Data(Data::Binary), true), vec![]);
    frame.header_mut().mask = Some(random::bytes());
    frame.format(&mut bytes).map_err(io::Error::other)?;
    socket.get_mut().write_all(&bytes).await?;
    socket.get_mut().flush().await
}

/// Reads a client's first message, and not a byte more. Pings may come first, and are answered.
pub(super) async fn read_login(socket: &mut WebSocket) -> io::Result<Bytes> {
    let mut login = Vec::new();
    loop {
        let (header, payload) = read_frame(socket, MAX_MESSAGE_LEN - login.len()).await?;
        match header.opcode {
            OpCode::Data(Data::Binary | Data::Continue) => {
                login.extend(payload);
                if header.is_final {
                    return Ok(login.into());
                }
            }
            OpCode::Control(Control::Ping) => {
                socket.send(Message::Pong(payload.into())).await.map_err(io::Error::other)?;
            }
            OpCode::Control(Control::Close) => return Err(io::Error::other("the client left")),
            _ => {}
        }
    }
}

async fn read_frame(socket: &mut WebSocket, max_len: usize) -> io::Result<(FrameHeader, Vec<u8>)> {
    let (socket, mut head, mut byte) = (socket.get_mut(), Vec::new(), [0]);
    let (header, len) = loop {
        socket.read_exact(&mut byte).await?;
        head.extend(byte);
        if let Some(parsed) =
            FrameHeader::parse(&mut Cursor::new(&head)).map_err(io::Error::other)?
        {
            break parsed;
        }
    };
    let mask = header.mask.ok_or_else(|| io::Error::other("a client's frame has no mask"))?;
    if len > max_len as u64 {
        return Err(io::Error::other("the login is too long"));
    }
    let mut payload = vec![0; len as usize];
    socket.read_exact(&mut payload).await?;
    payload.iter_mut().zip(mask.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
    Ok((header, payload))
}
