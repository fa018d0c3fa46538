//! The real use cases and database under a stopped clock and seeded faults, judged by an independent model.
//!
//! `PAIDONCE_SEEDS=0..10000` is the long run, and `PAIDONCE_SEEDS=7..8` replays one seed.

mod healing;
mod model;
mod owner;
mod seats;
mod subscriber;
mod subscribers;
mod time;
mod trade;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};

use world::World;

const MOVES: usize = 80;

/// Returns all that happened, for comparing runs.
fn run(seed: u64) -> Vec<String> {
    let mut world = World::new(seed);
    (0..MOVES).for_each(|_| world.make_a_move());
    world.heal();
    world.judge()
}

#[test]
fn every_seed_keeps_the_promise() {
    let seeds = std::env::var("PAIDONCE_SEEDS").unwrap_or("0..40".to_owned());
    let (first, end) = seeds
        .split_once("..")
        .map(|(first, end)| (first.parse::<u64>().unwrap(), end.parse().unwrap()))
        .unwrap();
    let (next, deliveries) = (AtomicU64::new(first), AtomicU64::new(0));
    let work = || {
        while let seed = next.fetch_add(1, Ordering::SeqCst)
            && seed < end
        {
            let delivered = run(seed)
                .iter()
                .filter(|line| line.starts_with("ship happened"))
                .count();
            deliveries.fetch_add(delivered as u64, Ordering::SeqCst);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
    let deliveries = deliveries.into_inner();
    assert!(
        end - first < 10 || deliveries > end - first,
        "the runs must really deliver orders"
    );
    println!("{} seeds, {deliveries} orders delivered", end - first);
}

#[test]
fn a_seed_replays_exactly() {
    // A buy page's order ids come from each database's own secret.
    let replay = |seed| -> Vec<String> {
        run(seed)
            .iter()
            .map(|line| line.split("buy-").next().unwrap().to_owned())
            .collect()
    };
    assert_eq!(replay(3), replay(3));
    assert_ne!(replay(3), replay(4));
}
