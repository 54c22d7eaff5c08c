//! The codecs against RFC 15, 23, 27, 30 and 31, and against what real peers send.

mod address;
mod btp;
mod ildcp;
mod oer;
mod packet;
mod strategies;
mod timestamp;
mod vectors;
