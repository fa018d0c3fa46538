//! The tests, as one binary. Most run the real executable, over real HTTP, on a real database file.

mod admin_api;
mod awkward_sequences;
mod backups;
mod bursts;
mod buyers;
mod catalogue;
mod catching_up;
mod commands;
mod configuration;
mod dashboard;
mod effects;
mod goods;
mod harness;
mod imports;
mod kills;
mod limits;
mod manual;
mod matching;
mod networks;
mod owner_refunds;
mod properties;
mod refunds;
mod retention;
mod setup;
mod signatures;
mod simulation;
