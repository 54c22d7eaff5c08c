//! A payee's SPSP endpoint, which gives each attempt fresh credentials.
//!
//! SPSP needs TLS beyond loopback, and TLS would keep a seed from replaying. So the endpoint runs on
//! the payer's own host, where the faults of its sockets still strike.

use std::{net::Ipv4Addr, sync::Arc};

use ilp_stream_io::{
    Credentials, Error,
    spsp::{Query, SpspListener, SpspListenerConfig},
};

use super::{payee::Payee, process::Life, stage::Incident};

/// Other credentials with the tag of `first`. What is paid under them is audited as paid to it.
pub(super) async fn fetch(
    life: &Life,
    payee: &Arc<Payee>,
    first: &Credentials,
) -> Result<Credentials, Error> {
    let (config, issuer) =
        (SpspListenerConfig::new((Ipv4Addr::LOCALHOST, 0).into()), payee.clone());
    let listener = SpspListener::bind(life.runtime.clone(), config, move |request| {
        Ok(issuer.issue(&request.options()))
    });
    let listener = listener.await?;
    let pointer = format!("{}/{}", listener.url(), payee.tag_of(first)).parse()?;
    let fresh =
        Query::new(pointer).allow_loopback().send(life.runtime.clone()).await?.into_credentials();
    life.stage.alias(fresh.address().clone(), first.address().clone());
    life.stage.count(Incident::SpspQuery);
    Ok(fresh)
}
