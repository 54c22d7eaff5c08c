use std::error::Error;

use ilp_stream_tokio::{Asset, Client, link::LinkConfig, runtime};

pub(crate) async fn open_peering(url: &str, token: &str) -> Result<Client, Box<dyn Error>> {
    let link = LinkConfig::new(url)?.token(token).open(runtime()).await?;
    let builder = Client::builder(runtime()).account("test.shop".parse()?, Asset::new("USD", 2));
    Ok(builder.open(link).await?)
}
