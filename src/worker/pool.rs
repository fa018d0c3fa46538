//! A bounded pool whose threads start only when there is work for them.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

pub struct Pool<Task> {
    queue: Sender<Task>,
    tasks: Receiver<Task>,
    work: Arc<dyn Fn(Task) + Send + Sync>,
    threads: usize,
    most_threads: usize,
}

impl<Task: Send + 'static> Pool<Task> {
    pub fn new(most_threads: usize, work: impl Fn(Task) + Send + Sync + 'static) -> Self {
        let (queue, tasks) = crossbeam_channel::unbounded();
        Self {
            queue,
            tasks,
            work: Arc::new(work),
            threads: 0,
            most_threads,
        }
    }

    /// `unfinished` counts the tasks that are queued or under way, this one included.
    pub fn give(&mut self, task: Task, unfinished: usize) {
        if self.threads < unfinished.min(self.most_threads) {
            let (tasks, work) = (self.tasks.clone(), Arc::clone(&self.work));
            std::thread::spawn(move || tasks.iter().for_each(|task| work(task)));
            self.threads += 1;
        }
        // The pool holds a receiver itself, so this cannot fail.
        let _ = self.queue.send(task);
    }

    /// Takes back the tasks that no thread has begun.
    pub fn take_back(&self) -> impl Iterator<Item = Task> {
        self.tasks.try_iter()
    }
}
