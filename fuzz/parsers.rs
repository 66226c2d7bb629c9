//! respite's parsers alone, so that a fuzzer is built without the databases' drivers.

#[path = "../src/engine/field.rs"]
pub mod engine;
#[path = "../src/protocol/mod.rs"]
pub mod protocol;
