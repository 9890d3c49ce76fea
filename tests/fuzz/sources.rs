#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| unstuck::fuzz_targets::sources(bytes));
