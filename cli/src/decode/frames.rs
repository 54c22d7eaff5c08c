//! STREAM frames, under the names of RFC 29 §5.3.

use ilp_stream_tokio::{Receipt, StreamId, doubt_query::Answer, sans_io::wire::Frame};

use super::section::Section;

pub(super) fn explain(frame: &Frame<'_>) -> Section {
    let on = |kind: &str, stream: StreamId| Section::new(kind).text("stream", stream);
    match *frame {
        Frame::ConnectionClose { code, message } => {
            Section::new("ConnectionClose").text("code", code).text("message", message)
        }
        Frame::ConnectionNewAddress { address } => {
            Section::new("ConnectionNewAddress").text("address", address)
        }
        Frame::ConnectionMaxData { max_offset } => {
            Section::new("ConnectionMaxData").text("max_offset", max_offset)
        }
        Frame::ConnectionDataBlocked { max_offset } => {
            Section::new("ConnectionDataBlocked").text("max_offset", max_offset)
        }
        Frame::ConnectionMaxStreamId { max_stream_id } => {
            Section::new("ConnectionMaxStreamId").text("max_stream_id", max_stream_id)
        }
        Frame::ConnectionStreamIdBlocked { max_stream_id } => {
            Section::new("ConnectionStreamIdBlocked").text("max_stream_id", max_stream_id)
        }
        Frame::ConnectionAssetDetails { code, scale } => {
            Section::new("ConnectionAssetDetails").text("asset", code).value("scale", scale)
        }
        Frame::StreamClose { stream, code, message } => {
            on("StreamClose", stream).text("code", code).text("message", message)
        }
        Frame::StreamMoney { stream, shares } => on("StreamMoney", stream).text("shares", shares),
        Frame::StreamMaxMoney { stream, receive_max, total_received } => {
            on("StreamMaxMoney", stream)
                .text("receive_max", receive_max)
                .text("total_received", total_received)
        }
        Frame::StreamMoneyBlocked { stream, send_max, total_sent } => {
            on("StreamMoneyBlocked", stream)
                .text("send_max", send_max)
                .text("total_sent", total_sent)
        }
        Frame::StreamData { stream, offset, data } => {
            on("StreamData", stream).text("offset", offset).bytes("data", data)
        }
        Frame::StreamMaxData { stream, max_offset } => {
            on("StreamMaxData", stream).text("max_offset", max_offset)
        }
        Frame::StreamDataBlocked { stream, max_offset } => {
            on("StreamDataBlocked", stream).text("max_offset", max_offset)
        }
        Frame::ConnectionBooks { books } => Section::new("ConnectionBooks").text("books", books.0),
        Frame::DoubtQuestion { condition, books, expires_at } => Section::new("DoubtQuestion")
            .text("condition", hex::encode(condition))
            .text("books", books.map_or(0, |books| books.0.get()))
            .text("expires_at", expires_at),
        Frame::DoubtAnswer { condition, answer } => {
            let section = Section::new("DoubtAnswer").text("condition", hex::encode(condition));
            match answer {
                Answer::Arrived(amount) => section.text("answer", "arrived").text("amount", amount),
                Answer::Barred => section.text("answer", "barred"),
                Answer::Unknown => section.text("answer", "unknown"),
            }
        }
        Frame::StreamReceipt { stream, receipt } => {
            let section = on("StreamReceipt", stream).bytes("receipt", receipt);
            match Receipt::decode(receipt) {
                Ok(receipt) => section.text("total", receipt.total()),
                Err(error) => section.text("warning", error),
            }
        }
        _ => Section::new("Frame").text("fields", format_args!("{frame:?}")),
    }
}
