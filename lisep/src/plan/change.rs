//! A script on its way into the catalog: as it is asked for, as it is planned, and as From learns of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;

use super::{ContextPlan, Layout, Needs, Plan, Role, TypeId};
use crate::expr::Hierarchy;
use crate::model::{Listener, StatementId, StatementInfo};
use crate::value::Record;

/// What the From stage must know before a change's statements.
pub struct Schema {
    pub layouts: Vec<Arc<Layout>>,
    pub needs: Needs,
    /// New statements see the events from this one on.
    pub first_arrival: u64,
}

/// A script to plan.
#[derive(Clone)]
pub struct Request {
    pub text: Arc<str>,
    /// If set, the text must hold exactly one statement beside declarations, which takes this id if one is given.
    pub single: Option<Option<StatementId>>,
    pub listeners: Vec<Listener>,
    /// A statement may take the place of the one of its name.
    pub replaces: bool,
    /// It does even if it is the same.
    pub is_forced: bool,
    /// By default it goes by whether the statement is given a name.
    pub role: Option<Role>,
    /// For a statement that is older than some fields: its [`Plan::fields_known`].
    pub fields_known: Vec<(TypeId, usize)>,
    /// It is a `SELECT` that runs once over tables, in an engine of its own.
    pub is_question: bool,
}

impl Request {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.into(),
            single: None,
            listeners: Vec::new(),
            replaces: false,
            is_forced: false,
            role: None,
            fields_known: Vec::new(),
            is_question: false,
        }
    }

    pub fn is_internal(&self) -> bool {
        self.role == Some(Role::Internal)
    }
}

/// A script, planned and checked. It takes effect whole, between two events.
#[derive(Default)]
pub struct Change {
    pub layouts: BTreeMap<TypeId, Layout>,
    pub contexts: AHashMap<String, Arc<ContextPlan>>,
    pub hierarchies: AHashMap<String, (Arc<Hierarchy>, String)>,
    pub rows: Vec<(TypeId, Record)>,
    /// Each replaces the statement of its name, if there is one.
    pub plans: Vec<Plan>,
    /// The script's statements in order, unchanged ones too.
    pub infos: Vec<StatementInfo>,
    pub numbered: u64,
}
