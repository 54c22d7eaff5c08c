//! The stored forms of [`Credentials`], [`Receipt`], [`Doubt`] and [`Ratio`], which later releases must
//! still read. A binary format finds fields by their position, so their order is fixed too.

use alloc::string::{String, ToString};

use base64::{Engine, engine::general_purpose::STANDARD};
use ilpv4_packet::{Address, Condition};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use zeroize::Zeroize;

use crate::{Credentials, Doubt, PrepareId, Ratio, Receipt, SharedSecret};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Credentials", expecting = "a destination_account and a shared_secret")]
struct StoredCredentials {
    destination_account: Address,
    shared_secret: String,
}

/// The fields of an SPSP reply (RFC 9): `destination_account`, and `shared_secret` in base64.
///
/// **The output holds the secret in the clear.** Store and send it as you would a password.
impl Serialize for Credentials {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let destination_account = self.address().clone();
        let shared_secret = self.secret().to_base64();
        StoredCredentials { destination_account, shared_secret }.serialize(out)
    }
}

/// Other fields are ignored, so this reads a whole SPSP reply.
impl<'de> Deserialize<'de> for Credentials {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let stored = StoredCredentials::deserialize(input)?;
        let secret: SharedSecret = stored.shared_secret.parse().map_err(D::Error::custom)?;
        Ok(Self::new(stored.destination_account.clone(), secret))
    }
}

impl Drop for StoredCredentials {
    fn drop(&mut self) {
        core::mem::take(&mut self.shared_secret).into_bytes().as_mut_slice().zeroize();
    }
}

/// A string of padded standard base64.
impl Serialize for Receipt {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&STANDARD.encode(self.as_bytes()))
    }
}

/// Reading a receipt does not verify it.
impl<'de> Deserialize<'de> for Receipt {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(input)?);
        let bytes = bytes.map_err(|_| D::Error::custom("the receipt is not base64"))?;
        Self::decode(&bytes).map_err(D::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Doubt", expecting = "the fields of a doubt")]
struct StoredDoubt {
    #[serde(with = "decimal")]
    id: u64,
    #[serde(with = "decimal")]
    amount: u64,
    #[serde(with = "decimal")]
    min_delivery: u64,
    condition: String,
}

/// Its fields by their names, with the numbers as decimal strings and the condition in hex. The
/// `id` means something only to the connection or payment that gave it.
impl Serialize for Doubt {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self { id: PrepareId(id), amount, min_delivery, condition, .. } = *self;
        StoredDoubt { id, amount, min_delivery, condition: condition.to_string() }.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Doubt {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let StoredDoubt { id, amount, min_delivery, condition } = StoredDoubt::deserialize(input)?;
        let mut bytes = [0; 32];
        hex::decode_to_slice(condition, &mut bytes)
            .map_err(|_| D::Error::custom("the condition is not 64 hex digits"))?;
        let (id, condition) = (PrepareId(id), Condition::new(bytes));
        Ok(Self { id, amount, min_delivery, condition, receiver_says: None })
    }
}

/// The exact fraction, as a string such as `199/200`. A decimal is read too.
impl Serialize for Ratio {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&format_args!("{self:#}"))
    }
}

impl<'de> Deserialize<'de> for Ratio {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(D::Error::custom)
    }
}

/// Amounts are stored as strings, because JSON readers commonly round integers above 2^53.
pub(crate) mod decimal {
    use alloc::string::String;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(crate) fn serialize<S: Serializer>(amount: &u64, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(amount)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
        String::deserialize(input)?.parse().map_err(D::Error::custom)
    }
}
