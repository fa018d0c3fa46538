//! One source's lookups. Several run at once, but never two about the same subject.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use super::{Shift, pool::Pool};
use crate::domain::retry::LOOKUPS_AT_ONCE;

pub fn run(shift: &Arc<Shift>, source: &str) {
    let (report, reports) = crossbeam_channel::unbounded();
    let (own_shift, own_source) = (Arc::clone(shift), source.to_owned());
    let mut pool = Pool::new(LOOKUPS_AT_ONCE, move |subject: String| {
        own_shift.survive(&own_source, own_shift.service.look_up(&own_source, &subject));
        let _ = report.send(subject);
        own_shift.service.bells().events.ring();
    });
    let (mut busy, mut queue, mut next_due, mut heard) = (HashSet::new(), VecDeque::new(), None, 0);
    while !shift.is_over() {
        reports.try_iter().for_each(|subject| _ = busy.remove(&subject));
        if queue.is_empty() && busy.len() < LOOKUPS_AT_ONCE {
            let (due, later) = shift.survive(source, shift.service.due_lookups(source)).unwrap_or_default();
            (queue, next_due) = (due.into_iter().filter(|subject| !busy.contains(subject)).collect(), later);
        }
        while busy.len() < LOOKUPS_AT_ONCE
            && let Some(subject) = queue.pop_front()
        {
            busy.insert(subject.clone());
            pool.give(subject, busy.len());
        }
        heard = shift.service.bells().events.wait(heard, shift.wait_until(next_due.take()));
    }
}
