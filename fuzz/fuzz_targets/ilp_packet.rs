#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ilp_stream_checks::ilp_packet(input));
