//! Each statement's depth, kept up to date at a cost that follows what a change moves.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use ahash::AHashMap;

use crate::plan::{Plan, Tally, TypeId};
use crate::stages::per_statement::PerStatement;

#[derive(Default)]
pub struct Depths {
    statements: PerStatement<Statement>,
    types: AHashMap<TypeId, Type>,
    /// Of each statement, the rounds that it needs.
    rounds: Tally<usize>,
    /// What may have another depth than it is known by.
    unsure_statements: BTreeSet<u32>,
    unsure_types: BTreeSet<TypeId>,
}

struct Statement {
    plan: Arc<Plan>,
    depth: usize,
    /// Rows that must fit a declared type go round once more even if nothing reads them, to be checked.
    is_checked: bool,
}

#[derive(Default)]
struct Type {
    readers: BTreeSet<u32>,
    depths_of_writers: Tally<usize>,
    /// The least that a reader can have.
    depth: usize,
}

impl Depths {
    /// Its depth is 0 until the next [`settle`](Self::settle).
    pub fn add(&mut self, plan: &Arc<Plan>, is_checked: bool) {
        plan.reads.iter().for_each(|read| _ = self.types.entry(*read).or_default().readers.insert(plan.index));
        self.unsure_statements.insert(plan.index);
        self.enter(Statement { plan: Arc::clone(plan), depth: 0, is_checked });
    }

    pub fn remove(&mut self, index: u32) {
        for read in self.withdraw(index).iter().flat_map(|statement| &statement.plan.reads) {
            self.types.entry(*read).or_default().readers.remove(&index);
        }
        self.unsure_statements.remove(&index);
    }

    fn enter(&mut self, statement: Statement) {
        self.rounds.add(statement.rounds());
        if let Some((made, _)) = statement.plan.produces {
            self.types.entry(made).or_default().depths_of_writers.add(statement.depth);
            self.unsure_types.insert(made);
        }
        self.statements.set(statement.plan.index, Some(statement));
    }

    fn withdraw(&mut self, index: u32) -> Option<Statement> {
        let statement = self.statements.set(index, None)?;
        self.rounds.remove(&statement.rounds());
        if let Some((made, _)) = statement.plan.produces {
            self.types.entry(made).or_default().depths_of_writers.remove(&statement.depth);
            self.unsure_types.insert(made);
        }
        Some(statement)
    }

    /// Returns the statements that may have moved. There must be no cycle.
    pub fn settle(&mut self) -> BTreeSet<u32> {
        let mut moved = BTreeSet::new();
        loop {
            for index in take(&mut self.unsure_statements) {
                let Some(known) = self.statements.get(index) else { continue };
                let depth = known.plan.reads.iter().map(|read| self.types[read].depth).max().unwrap_or(0);
                if depth != known.depth {
                    self.withdraw(index).into_iter().for_each(|known| self.enter(Statement { depth, ..known }));
                    moved.insert(index);
                }
            }
            if self.unsure_types.is_empty() {
                return moved;
            }
            for id in take(&mut self.unsure_types) {
                let own = self.types.entry(id).or_default();
                let depth = own.depths_of_writers.greatest().map_or(0, |deepest| deepest + 1);
                if std::mem::replace(&mut own.depth, depth) != depth {
                    self.unsure_statements.extend(&own.readers);
                }
            }
        }
    }

    pub fn of(&self, index: u32) -> usize {
        self.statements.get(index).map_or(0, |statement| statement.depth)
    }

    pub fn rounds(&self) -> usize {
        self.rounds.greatest().copied().unwrap_or(0)
    }
}

impl Statement {
    fn rounds(&self) -> usize {
        self.depth + 1 + usize::from(self.is_checked)
    }
}
