//! The published vectors of `ilp-packet`, which are not part of this repository.

use base64::{Engine, engine::general_purpose::STANDARD};
use ilpv4_packet::{Bytes, Packet, Reply};
use serde_json::{Value, json};

fn check(file: &str) {
    let folder = std::env::var_os("ILP_VECTORS").expect("ILP_VECTORS names the folder of vectors");
    let text = std::fs::read(std::path::Path::new(&folder).join(file)).unwrap();
    let case: Value = serde_json::from_slice(&text).unwrap();
    let wire = Bytes::from(hex::decode(case["binary"].as_str().unwrap()).unwrap());
    let packet = Packet::decode(wire.clone()).unwrap();
    assert_eq!(describe(&packet), case["json"]);
    assert_eq!(packet.to_bytes(), wire);
}

fn describe(packet: &Packet) -> Value {
    match packet {
        Packet::Prepare(prepare) => json!({
            "amount": prepare.amount.to_string(),
            "executionCondition": STANDARD.encode(prepare.condition.as_bytes()),
            "expiresAt": prepare.expires_at.to_string(),
            "destination": prepare.destination.as_str(),
            "data": STANDARD.encode(&prepare.data),
        }),
        Packet::Reply(Reply::Fulfill(fulfill)) => json!({
            "fulfillment": STANDARD.encode(fulfill.fulfillment.as_bytes()),
            "data": STANDARD.encode(&fulfill.data),
        }),
        Packet::Reply(Reply::Reject(reject)) => json!({
            "code": reject.code().as_str(),
            "triggeredBy": reject.triggered_by().unwrap().as_str(),
            "message": reject.message(),
            "data": STANDARD.encode(reject.data()),
        }),
    }
}

#[test]
#[ignore = "needs the published vectors in the folder that ILP_VECTORS names"]
fn the_published_prepare_fulfill_and_reject() {
    ["ilp-prepare.json", "ilp-fulfill.json", "ilp-reject.json"].into_iter().for_each(check);
}
