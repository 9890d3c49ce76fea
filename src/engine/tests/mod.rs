//! The rules, on a made-up clock.
