//! A download over BTP on loopback: the seller charges before each chunk, and the buyer pays for
//! the next one only once it has read the last.

use std::error::Error;

use ilp::{
    Asset, Client, CredentialOptions, Server, Totals,
    link::{BtpListener, BtpListenerConfig, LinkConfig},
};
use ilp_stream_smol as ilp;
use smol::io::AsyncReadExt;

const FILE_LEN: usize = 70_000;
const CHUNK_LEN: usize = 16_384;
const CHUNK_PRICE: u64 = 25;

fn main() -> Result<(), Box<dyn Error>> {
    smol::block_on(async {
        let config = BtpListenerConfig::new("127.0.0.1:0".parse()?).token("secret");
        let listener = BtpListener::bind(ilp::runtime(), config).await?;
        let url = format!("btp+ws://{}", listener.local_addr());
        let near = LinkConfig::new(&url)?.token("secret").open(ilp::runtime()).await?;
        let (far, _login) = listener.accept().await?;

        let builder =
            |address| Client::builder(ilp::runtime()).account(address, Asset::new("USD", 2));
        let buyer = builder("test.buyer".parse()?).open(near).await?;
        let server = builder("test.seller".parse()?).open(far).await?.server().listen()?;
        let credentials = server.credentials(&CredentialOptions::new())?;

        let file: Vec<u8> = (0..=250).cycle().take(FILE_LEN).collect();
        let seller = smol::spawn(sell(server.clone(), file.clone()));

        let connection = buyer.open_connection(&credentials).await?;
        let mut stream = connection.open_stream().await?;
        let mut download = vec![0; FILE_LEN];
        for chunk in download.chunks_mut(CHUNK_LEN) {
            let paid = stream.pay(CHUNK_PRICE).await?.totals().sent;
            stream.read_exact(chunk).await?;
            println!("paid {paid} for {} bytes", chunk.len());
        }

        assert_eq!(download, file);
        assert_eq!(seller.await?.received, 5 * CHUNK_PRICE);
        assert_eq!(connection.close().await?.sent, 5 * CHUNK_PRICE);
        server.close().await;
        Ok(())
    })
}

/// Sells `file` to one buyer.
async fn sell(server: Server, file: Vec<u8>) -> Result<Totals, ilp::Error> {
    let connection = server.accept().await.ok_or(ilp::StreamError::Closed)?;
    let stream = connection.accept_stream().await.ok_or(ilp::StreamError::Closed)?;
    for chunk in file.chunks(CHUNK_LEN) {
        stream.charge(CHUNK_PRICE).await?;
        stream.write_all(chunk).await?;
    }
    stream.close().await
}
