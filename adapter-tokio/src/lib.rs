//! Interledger STREAM.
