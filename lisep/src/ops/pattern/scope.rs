//! Context instances (RTE-CEP's semantic spaces), and the matches that rules hold back.

use super::Pool;

use super::partition::{DeferredRow, Scope};

use super::timer::{Timer, Turn};
use crate::data::{Event, Outbox};
use crate::time::NEVER;
use crate::value::Value;

impl Pool {
    pub(super) fn open(&mut self, key: &[Value], event: &Event, out: &mut Outbox) {
        let lasts = self.scoping.context.as_ref().and_then(|context| context.lasts);
        let (slots, _) = self.kept(event.item.event_type);

        let id = self.scopes.find_or_insert(key, || Scope {
            opened: out.serial,
            initiator: event.slots[..slots].to_vec(),
            closes: lasts.map_or(NEVER, |lasts| out.now + lasts),
            ..Scope::default()
        });
        self.scopes.touch(id, out.serial);
        let scope = &mut self.scopes[id];
        self.scope_timers.set(&mut scope.alarm, id, scope.closes);
    }

    pub(super) fn close(&mut self, id: u32, out: &mut Outbox) {
        let partitions: Vec<u32> = self.scopes[id].partitions.iter().copied().collect();
        let discards = self.scoping.context.as_ref().is_some_and(|context| context.discards);
        if !discards {
            self.release(&[id], |_| true, out);
            self.settle_absences(&partitions, None, out);
            self.release(&[id], |_| true, out);
        }
        partitions.into_iter().for_each(|partition| self.remove_partition(partition));
        for held in self.scopes.remove(id).deferred {
            self.rules[held.rule].iter_mut().for_each(|rule| rule.dropped += 1);
        }
        self.scope_timers.tidy(&self.scopes, |scope| scope.alarm);
    }

    /// Reports the absences that have no deadline but the end of their period or context instance.
    pub(super) fn settle_absences(&mut self, partitions: &[u32], turn: Option<Turn>, out: &mut Outbox) {
        let mut timers = Vec::new();
        for (node, group) in self.graph.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.group()?))) {
            let Some(pending) = group.pending.filter(|_| group.spec.longest_wait().is_none()) else { continue };
            for &partition in partitions {
                let waiting = self.partitions.buffers[partition][pending].iter();
                let timer = |number| Timer::new(out.now, false, number, node, partition);
                timers.extend(waiting.map(|entry| timer(entry.number)));
            }
        }
        self.ring_in_order(&timers, turn, out);
    }

    /// Emits the chosen held matches of these scopes.
    pub(super) fn release(&mut self, scopes: &[u32], is_chosen: impl Fn(&DeferredRow) -> bool, out: &mut Outbox) {
        let mut due = Vec::new();
        for &id in scopes {
            let before = due.len();
            due.extend(self.scopes[id].deferred.extract_if(.., |held| is_chosen(held)));
            if due.len() > before {
                self.scopes.note_change(id);
            }
        }
        due.sort_by_key(|held| held.number);
        for DeferredRow { rule, begin, row, .. } in due {
            if let Some(rule) = &self.rules[rule] {
                out.emit(rule.plan.index, begin, None, row);
            }
        }
    }

    pub(super) fn remove_partition(&mut self, id: u32) {
        self.expire_buffers(id);
        let scope = self.partitions.remove(id).scope();
        self.scopes[scope].partitions.remove(&id);
    }

    pub(super) fn expire_buffers(&mut self, id: u32) {
        for (buffer, counts) in self.partitions.buffers[id].iter().zip(&mut self.workspace.counts) {
            counts.expired += buffer.len() as u64;
        }
        self.partitions.clear_buffers(id, &mut self.workspace.arena);
    }
}
