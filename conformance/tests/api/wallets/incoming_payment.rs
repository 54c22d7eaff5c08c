use std::error::Error;

use ilp_stream_tokio::{Asset, Client, Credentials, Order, RateFloor, Ratio, Report};
use serde_json::Value;

/// Pays what `payment` still lacks. `price` is what one whole unit of ours is worth in its asset.
pub(crate) async fn pay_incoming_payment(
    client: &Client,
    payment: &Value,
    price: Ratio,
) -> Result<Report, Box<dyn Error>> {
    let mut methods = payment["methods"].as_array().into_iter().flatten();
    let ilp = methods.find(|method| method["type"] == "ilp").ok_or("it takes no ILP payment")?;
    let address = text(ilp, "ilpAddress")?.parse()?;
    let credentials = Credentials::new(address, text(ilp, "sharedSecret")?.parse()?);

    let asked = payment.get("incomingAmount").ok_or("it asks for no amount")?;
    let scale = asked["assetScale"].as_u64().ok_or("it has no assetScale")?;
    let asset = Asset::new(text(asked, "assetCode")?, scale.try_into()?);
    let total: u64 = text(asked, "value")?.parse()?;
    let received: u64 = text(&payment["receivedAmount"], "value")?.parse()?;
    if payment["completed"] == true || received >= total {
        return Err("it is complete".into());
    }

    let order = Order::deliver(total - received).receiver_asset(asset);
    Ok(client.pay(&credentials, order.rate_floor(RateFloor::Price(price))).await?)
}

fn text<'a>(object: &'a Value, field: &str) -> Result<&'a str, String> {
    object[field].as_str().ok_or_else(|| format!("it has no {field}"))
}
